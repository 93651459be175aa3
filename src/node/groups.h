#pragma once

#include <vector>

#include "node/roster.h"

namespace verbena::node {

/// Which members are in which multicast groups. Each member writes only its own list, and its own
/// bit of an index that says whose lists are worth reading.
class Groups {
 public:
  static constexpr unsigned groups_per_member = 1024;

  struct Shared {
    using SlotBits = std::array<std::atomic<std::uint64_t>, slot_count / 64>;
    struct List {
      std::atomic<std::uint32_t> length;
      /// 64-bit digests of the groups' addresses, with zeros in the gaps.
      std::array<std::atomic<std::uint64_t>, groups_per_member> digests;
    };
    std::array<SlotBits, 1024> index;
    std::array<List, slot_count> lists;
  };

  /// Drops what the slot's last holder left.
  Groups(Shared& shared, const Roster& roster);

  Result<> join(const Gid& group);
  void leave(const Gid& group);
  Members members_of(const Gid& group) const;

 private:
  Shared::SlotBits& bits_for(std::uint64_t digest) const {
    return shared_.index[digest % shared_.index.size()];
  }

  Shared& shared_;
  const Roster& roster_;
  const unsigned slot_;
  /// How often we have joined the group at each place in our list.
  std::vector<std::uint32_t> joins_;
};

}  // namespace verbena::node
