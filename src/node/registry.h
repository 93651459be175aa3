#pragma once

#include <vector>

#include "net/interfaces.h"
#include "node/groups.h"
#include "node/port_table.h"
#include "node/roster.h"
#include "node/shared_memory.h"

namespace verbena::node {

/// Everything that the members of a node share. It is valid when all zeros, and mostly untouched.
struct Registry {
  /// First, in every release.
  std::array<char, 64> version;
  Roster::Shared roster;
  net::GidIndexes gid_indexes;
  std::array<Noticeboard, slot_count> noticeboards;
  Groups::Shared groups;
  PortTable::Shared ports;
};

/// The inode number of a registry's memfd.
using RegistryId = std::uint64_t;

Result<SharedMemory> create_registry();
/// Refuses the registry of another version of verbena, in words for the user.
Result<SharedMemory> adopt_registry(Fd file);
RegistryId id_of(const SharedMemory& registry);

/// Opens one of these registries through /proc/PID/fd of this user's processes, which works even
/// if they are all stopped. It prefers one that is vouched for.
Fd open_registry_of_a_member(const std::vector<RegistryId>& candidates);

}  // namespace verbena::node
