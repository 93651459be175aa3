#include <array>
#include <nlohmann/json.hpp>

#include "base/printable.h"
#include "cli/listing.h"
#include "cli/terminal.h"
#include "report/words.h"
#include "verbs/names.h"

namespace verbena::cli {
namespace {

using Stage = node::CensusEntry::Stage;

const char* name_of(Stage stage) {
  switch (stage) {
    case Stage::no_id: break;
    case Stage::bound: return "bound";
    case Stage::listening: return "listening";
    case Stage::resolving: return "resolving";
    case Stage::resolved: return "resolved";
    case Stage::connecting: return "connecting";
    case Stage::requested: return "requested";
    case Stage::accepted: return "accepted";
    case Stage::established: return "established";
    case Stage::disconnecting: return "disconnecting";
    case Stage::peer_closed: return "peer-closed";
    case Stage::closed: return "closed";
    case Stage::device_removed: return "removed";
  }
  return "";
}

/// An entry's parts in words. One that it does not have is empty.
struct EntryWords {
  explicit EntryWords(const node::CensusEntry& entry) : state(name_of(entry.stage)) {
    const bool has_id = entry.stage != Stage::no_id;
    const auto address = [&](const cma::Address& end) -> std::string {
      if (end.family == cma::Family::none) return {};
      return has_id ? to_string(end) : to_string(end.host);
    };
    local = address(entry.local);
    if (!entry.peer.is_wildcard()) peer = address(entry.peer);
    if (has_id) space = to_string(entry.space);
    if (entry.type != ibv_qp_type{}) type = verbs::name_of(entry.type);
    if (entry.qpn != Qpn{}) qp_state = verbs::name_of(entry.qp_state);
    if (entry.link != node::CensusEntry::Link::none)
      link = entry.link == node::CensusEntry::Link::network ? "udp" : "shm";
    if (entry.traffic.errors != 0) last_error = verbs::name_of(entry.traffic.last_error);
  }

  std::string state, local, peer, space, type, qp_state, link, last_error;
};

using TableRow = std::array<std::string, 12>;

TableRow row_of(const ListedProcess& process, const node::CensusEntry& entry) {
  const EntryWords words{entry};
  const auto of_qp = [&](const std::string& text) { return entry.qpn != Qpn{} ? text : ""; };
  const auto hex = [](Qpn qpn) { return qpn != Qpn{} ? fmt::format("{:#x}", raw(qpn)) : ""; };
  const verbs::Traffic& traffic = entry.traffic;
  return {
      printable(process.name()),
      entry.waiting != 0 ? fmt::format("{} ({} waiting)", words.state, entry.waiting) : words.state,
      words.type,
      words.local,
      words.peer,
      of_qp(hex(entry.qpn) + " " + words.qp_state),
      hex(entry.peer_qpn),
      words.link,
      of_qp(report::as_size(traffic.sent)),
      of_qp(report::as_size(traffic.received)),
      of_qp(std::to_string(traffic.retries)),
      traffic.errors != 0 ? fmt::format("{} {}", traffic.errors, words.last_error) : of_qp("0")};
}

nlohmann::ordered_json json_of(const node::CensusEntry& entry) {
  const EntryWords words{entry};
  nlohmann::ordered_json json;
  const auto add = [&](const char* key, const std::string& text) {
    if (!text.empty()) json[key] = text;
  };
  add("state", words.state);
  add("port_space", words.space);
  add("type", words.type);
  add("local", words.local);
  add("peer", words.peer);
  if (entry.stage == Stage::listening) json["waiting"] = entry.waiting;
  if (entry.qpn == Qpn{}) return json;
  json["qp"] = raw(entry.qpn);
  add("qp_state", words.qp_state);
  if (entry.peer_qpn != Qpn{}) json["peer_qp"] = raw(entry.peer_qpn);
  add("link", words.link);
  json["bytes_sent"] = entry.traffic.sent;
  json["bytes_received"] = entry.traffic.received;
  json["retries"] = entry.traffic.retries;
  json["errors"] = entry.traffic.errors;
  add("last_error", words.last_error);
  return json;
}

}  // namespace

std::string listing_as_text(const Listing& listing) {
  std::vector<TableRow> rows{{"PROCESS", "STATE", "TYPE", "LOCAL", "PEER", "QP", "PEER-QP", "LINK",
                              "SENT", "RECEIVED", "RETRIES", "ERRORS"}};
  for (const ListedProcess& process : listing) {
    if (!process.entries) continue;
    if (process.entries->empty()) rows.push_back({printable(process.name())});
    for (const node::CensusEntry& entry : *process.entries) rows.push_back(row_of(process, entry));
  }
  std::array<std::size_t, std::tuple_size_v<TableRow>> widths{};
  for (const TableRow& row : rows)
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());

  std::string text;
  for (const TableRow& row : rows) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i)
      line += fmt::format("{:{}}", row[i].empty() ? "-" : row[i], widths[i] + 2);
    line.erase(line.find_last_not_of(' ') + 1);
    text += (text.empty() ? styled(stdout, Style::bold, line) : line) + "\n";
  }
  return text;
}

std::string listing_as_json(std::string_view node, const Listing& listing) {
  nlohmann::ordered_json json{{"node", node}, {"processes", nlohmann::ordered_json::array()}};
  for (const ListedProcess& process : listing) {
    auto& each = json["processes"].emplace_back();
    each["pid"] = process.pid;
    each["program"] = process.program;
    each["entries"] = nlohmann::ordered_json::array();
    if (!process.entries) {
      each["error"] = process.entries.error().why;
      continue;
    }
    for (const node::CensusEntry& entry : *process.entries)
      each["entries"].push_back(json_of(entry));
  }
  return json.dump(-1, ' ', true, nlohmann::ordered_json::error_handler_t::replace) + "\n";
}

}  // namespace verbena::cli
