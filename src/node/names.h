#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "node/member.h"

namespace verbena::node {

/// Refuses a node name that would not fit into a socket's name.
Result<> check_node_name(std::string_view name);

/// The names of this user's nodes that have a process, in this network namespace.
std::vector<std::string> nodes_in_use();

/// The abstract socket names of one node. The kernel keeps them per network namespace, and frees
/// them with their last descriptor, so a node leaves nothing behind.
class Names {
 public:
  explicit Names(std::string_view node);

  /// The same in every release, so that different versions meet and can refuse each other.
  std::string door() const { return prefix_ + "door"; }
  std::string watcher() const { return prefix_ + "watcher"; }
  bool has_watcher() const;
  std::string member(std::uint64_t registry, Member member) const;

  /// Where a process answers `verbena ls` and the like. `tag` keeps the processes apart.
  std::string control(std::uint64_t tag) const;
  std::vector<std::string> controls_in_use() const;

  /// The registries that the names of listening members mention, from /proc/net/unix.
  std::vector<std::uint64_t> registries_in_use() const;

 private:
  std::string prefix_;
};

}  // namespace verbena::node
