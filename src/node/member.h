#pragma once

#include <boost/container/small_vector.hpp>
#include <cstdint>

#include "wire/ids.h"

namespace verbena::node {

/// A node's slots and its blocks of QP numbers are the same thing: slot i is block i. The first
/// holds the management QPs and the last the multicast QPN, so neither is given out.
inline constexpr unsigned slot_count = 1024;
inline constexpr unsigned first_slot = 1;
inline constexpr unsigned last_slot = slot_count - 2;
inline constexpr unsigned qpns_per_block = 1U << 14;

constexpr unsigned block_of(Qpn qpn) { return raw(qpn) / qpns_per_block % slot_count; }

/// One process's time in a node. Slots are reused; incarnations never are.
class Member {
 public:
  /// Nobody.
  Member() = default;
  constexpr Member(unsigned slot, std::uint64_t incarnation)
      : handle_(incarnation * slot_count + slot) {}
  static constexpr Member from_handle(std::uint64_t handle) {
    return {static_cast<unsigned>(handle % slot_count), handle / slot_count};
  }

  constexpr unsigned slot() const { return handle_ % slot_count; }
  constexpr std::uint64_t incarnation() const { return handle_ / slot_count; }
  /// Zero only for nobody.
  constexpr std::uint64_t handle() const { return handle_; }

  constexpr explicit operator bool() const { return handle_ != 0; }
  auto operator<=>(const Member&) const = default;

 private:
  std::uint64_t handle_ = 0;
};

using Members = boost::container::small_vector<Member, 8>;

/// What a process does to its packets, so that its peers can follow.
struct TapNotice {
  enum class Mode : std::uint32_t { off, from_start, late };
  /// Equal in processes that share a capture file, or have the same faults. 0 for none.
  std::uint64_t capture, faults;
  Mode mode;
};

/// Memory that every member can read and write, one for each slot. Zeroed when a member joins.
struct alignas(64) Noticeboard {
  std::uint8_t bytes[128];
  /// Which port of a simulated subnet the member is.
  std::uint8_t nameplate[128];
  TapNotice tap;
};

}  // namespace verbena::node
