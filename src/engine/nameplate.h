#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <optional>
#include <span>

#include "node/node.h"
#include "wire/smp.h"
#include "wire/subnet.h"

namespace verbena::engine {

/// The entry of a P_Key table for a partition. A full membership goes before a limited one.
inline std::optional<std::uint16_t> index_of_partition(std::span<const Pkey> table, Pkey wanted) {
  std::optional<std::uint16_t> found;
  for (std::size_t index = 0; index < table.size(); ++index) {
    if (!wire::names_partition(table[index]) || !wire::same_partition(table[index], wanted))
      continue;
    if (wire::is_full_member(table[index])) return index;
    found = index;
  }
  return found;
}

/// Which simulated port a process is. The others read it, in place of the subnet's switches, to
/// tell whether an address leads to that process.
class Nameplate {
 public:
  /// Null until the member has hung it up, which it does before it has a QP or a listener.
  static const Nameplate* of(const node::Node& node, node::Member member) {
    const Nameplate& plate = on(node, member);
    return member && plate.hung_.load(std::memory_order_acquire) ? &plate : nullptr;
  }

  static void hang(const node::Node& node, const Gid& gid, wire::LidRange lids,
                   std::span<const Pkey> pkeys) {
    Nameplate& plate = on(node, node.self());
    plate.gid = gid;
    plate.lids = lids;
    std::copy_n(pkeys.begin(), std::min(pkeys.size(), plate.pkeys.size()), plate.pkeys.begin());
    plate.hung_.store(true, std::memory_order_release);
  }

  Gid gid;
  wire::LidRange lids;
  std::array<Pkey, wire::pkeys_per_block> pkeys;

 private:
  static Nameplate& on(const node::Node& node, node::Member member) {
    static_assert(sizeof(Nameplate) <= sizeof(node::Noticeboard::nameplate));
    return *reinterpret_cast<Nameplate*>(node.noticeboard(member.slot()).nameplate);
  }

  std::atomic<bool> hung_;
};

}  // namespace verbena::engine
