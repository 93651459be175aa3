#pragma once

#include <bit>
#include <boost/container_hash/hash.hpp>

#include "mad/address.h"

namespace verbena::cm {

/// Who sent a message: a process of this node, or another host's address. A peer's communication
/// IDs and QP numbers count only within its origin, so no one can speak for another's connection.
class Origin {
 public:
  explicit Origin(const mad::Address& address)
      : words_(std::bit_cast<Words>(address.remote_gid.bytes)) {
    if (address.is_local()) {
      // All ones starts a multicast GID, which is never a sender's.
      const std::uint64_t peer = raw(address.peer);
      words_ = {~0U, ~0U, static_cast<std::uint32_t>(peer >> 32), static_cast<std::uint32_t>(peer)};
    } else if (address.remote_gid.is_link_local()) {
      words_[1] ^= address.device;
    }
  }

  bool operator==(const Origin&) const = default;
  friend std::size_t hash_value(const Origin& origin) {
    return boost::hash_value(std::bit_cast<std::array<std::uint64_t, 2>>(origin.words_));
  }

 private:
  using Words = std::array<std::uint32_t, 4>;
  Words words_;
};

/// A peer's communication ID or QP number.
template <class Number>
struct Remote {
  Origin origin;
  Number number;

  bool operator==(const Remote&) const = default;
  friend std::size_t hash_value(const Remote& remote) {
    return hash_value(remote.origin) + raw(remote.number);
  }
};

}  // namespace verbena::cm
