#include "cli/acm_output.h"

#include <nlohmann/json.hpp>

#include "base/printable.h"
#include "wire/rates.h"

namespace verbena::cli {
namespace {

using Json = nlohmann::ordered_json;

std::string dump(const Json& json) {
  return json.dump(2, ' ', true, Json::error_handler_t::replace) + "\n";
}

template <class Figures>
std::string figure_lines(const Figures& figures, std::span<const paths::Metric<Figures>> metrics) {
  std::string text;
  for (const auto& metric : metrics) {
    text +=
        fmt::format("  {:<22} {:>10}  {}\n", metric.name, figures.*metric.value, metric.meaning);
  }
  return text;
}

/// Appends the metric's comments, and returns its name.
template <class Figures>
std::string announce(const paths::Metric<Figures>& metric, std::string& text) {
  const bool is_counter = metric.kind == metric.counter;
  std::string name = fmt::format("verbena_acm_{}{}", metric.name, is_counter ? "_total" : "");
  text += fmt::format("# HELP {0} {1}.\n# TYPE {0} {2}\n", name, metric.meaning,
                      is_counter ? "counter" : "gauge");
  return name;
}

unsigned mtu_bytes(const wire::PathRecord& path) { return 128U << (path.mtu & 7); }

/// 0 for a code that is newer than this program.
double gigabits(const wire::PathRecord& path) {
  const unsigned whole =
      path.rate < wire::rate_gigabits.size() ? wire::rate_gigabits[path.rate] : 0;
  return whole == 2 ? 2.5 : whole;
}

}  // namespace

std::string statistics_as_text(const paths::Statistics& statistics) {
  std::string text = "daemon\n" + figure_lines(statistics.daemon, paths::daemon_metrics());
  for (const auto& port : statistics.ports) {
    text += fmt::format("\n{} port {}\n", printable(port.device.data()), port.number) +
            figure_lines(port.figures, paths::port_metrics());
  }
  return text;
}

std::string statistics_as_json(const paths::Statistics& statistics) {
  Json json;
  for (const auto& metric : paths::daemon_metrics())
    json[metric.name] = statistics.daemon.*metric.value;
  json["ports"] = Json::array();
  for (const auto& port : statistics.ports) {
    Json entry{{"device", port.device.data()}, {"port", port.number}};
    for (const auto& metric : paths::port_metrics())
      entry[metric.name] = port.figures.*metric.value;
    json["ports"].push_back(entry);
  }
  return dump(json);
}

std::string statistics_for_prometheus(const paths::Statistics& statistics) {
  std::string text;
  for (const auto& metric : paths::daemon_metrics()) {
    const std::string name = announce(metric, text);
    text += fmt::format("{} {}\n", name, statistics.daemon.*metric.value);
  }
  for (const auto& metric : paths::port_metrics()) {
    const std::string name = announce(metric, text);
    for (const auto& port : statistics.ports) {
      // Printable text is quoted as in JSON.
      text += fmt::format("{}{{device={},port=\"{}\"}} {}\n", name,
                          Json(printable(port.device.data())).dump(), port.number,
                          port.figures.*metric.value);
    }
  }
  return text;
}

std::string resolved_as_text(const Resolved& resolved) {
  const sa::Paths& paths = resolved.answer->paths;
  std::string text = fmt::format("{}: {} -> {}, from the {}\n", printable(resolved.destination),
                                 to_string(paths.front().sgid), to_string(paths.front().dgid),
                                 describe(resolved.answer->origin));
  for (const wire::PathRecord& path : paths) {
    text += fmt::format(
        "  {:<9}  LID {} -> {}  P_Key {:#06x}  SL {}  MTU {}  {} Gb/s  lifetime {}\n",
        &path == &paths.front() ? "primary" : "alternate", raw(path.slid), raw(path.dlid),
        raw(path.pkey), path.sl, mtu_bytes(path), gigabits(path), path.packet_lifetime);
  }
  return text;
}

std::string resolved_as_json(const std::vector<Resolved>& all) {
  Json json = Json::array();
  for (const auto& [destination, answer] : all) {
    if (!answer) {
      json.push_back({{"destination", destination}, {"error", answer.error().why}});
      continue;
    }
    Json paths = Json::array();
    for (const wire::PathRecord& path : answer->paths) {
      paths.push_back({{"sgid", to_string(path.sgid)},
                       {"dgid", to_string(path.dgid)},
                       {"slid", raw(path.slid)},
                       {"dlid", raw(path.dlid)},
                       {"pkey", raw(path.pkey)},
                       {"sl", path.sl},
                       {"mtu", mtu_bytes(path)},
                       {"gigabits", gigabits(path)},
                       {"packet_lifetime", path.packet_lifetime}});
    }
    json.push_back(
        {{"destination", destination}, {"origin", describe(answer->origin)}, {"paths", paths}});
  }
  return dump(json);
}

}  // namespace verbena::cli
