#pragma once

// A node's listeners, connections and QPs, as `verbena ls` gathers and prints them.

#include <sys/types.h>

#include <string>
#include <vector>

#include "base/result.h"
#include "node/census.h"

namespace verbena::cli {

struct ListedProcess {
  /// 0 if it is outside our PID namespace.
  pid_t pid = 0;
  std::string program;
  Result<std::vector<node::CensusEntry>> entries;

  /// "rping[1234]".
  std::string name() const;
};
using Listing = std::vector<ListedProcess>;

Result<Listing> list_node(std::string_view node);

/// "the default node" or "the node ci-7".
std::string node_in_words(std::string_view node);
/// A sentence on this user's other nodes, or nothing if there is none.
std::string mention_other_nodes(std::string_view node);

std::string listing_as_text(const Listing& listing);
/// One line.
std::string listing_as_json(std::string_view node, const Listing& listing);

}  // namespace verbena::cli
