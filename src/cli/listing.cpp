#include "cli/listing.h"

#include <algorithm>
#include <cstring>

#include "cli/command.h"
#include "cli/files.h"
#include "node/names.h"
#include "node/requests.h"

namespace verbena::cli {
namespace {

using node::CensusEntry;

Result<std::vector<CensusEntry>> entries_in(const std::string& answer) {
  if (answer.size() % sizeof(CensusEntry) != 0) return fail(EPROTO, "its answer cannot be read");
  std::vector<CensusEntry> entries(answer.size() / sizeof(CensusEntry));
  std::ranges::copy(answer, reinterpret_cast<char*>(entries.data()));
  std::stable_partition(entries.begin(), entries.end(), [](const CensusEntry& each) {
    return each.stage == CensusEntry::Stage::listening;
  });
  return entries;
}

// The owner of memory that a peer reaches directly sees none of it, so the peer's count is used.
void credit_direct_access(Listing& listing) {
  std::map<Qpn, CensusEntry*> local_qps;
  for (ListedProcess& process : listing) {
    if (!process.entries) continue;
    for (CensusEntry& entry : *process.entries)
      if (entry.link == CensusEntry::Link::shared_memory) local_qps[entry.qpn] = &entry;
  }
  for (const auto& [number, entry] : local_qps) {
    const auto peer = local_qps.find(entry->peer_qpn);
    if (peer == local_qps.end() || peer->second->peer_qpn != number) continue;
    entry->traffic.received += peer->second->traffic.sent_directly;
    entry->traffic.sent += peer->second->traffic.received_directly;
  }
}

}  // namespace

std::string ListedProcess::name() const {
  return pid == 0 ? "(another PID namespace)" : fmt::format("{}[{}]", program, pid);
}

Result<Listing> list_node(std::string_view node) {
  Listing listing;
  for (const node::Answer& answer : TRY(node::ask(node, {node::census_request}))) {
    listing.push_back({answer.process, first_line_of(fmt::format("/proc/{}/comm", answer.process)),
                       answer.text.and_then(entries_in)});
  }
  credit_direct_access(listing);
  return listing;
}

std::string node_in_words(std::string_view node) {
  return node.empty() ? "the default node" : fmt::format("the node {}", node);
}

std::string mention_other_nodes(std::string_view node) {
  std::vector<std::string> others;
  for (const std::string& name : node::nodes_in_use())
    if (name != node) others.push_back(fmt::format("--node '{}'", name));
  return others.empty() ? "" : "Your other programs run with " + joined(others, ", ") + ".";
}

}  // namespace verbena::cli
