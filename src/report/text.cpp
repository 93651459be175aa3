#include "report/text.h"

#include <fmt/core.h>

#include "report/words.h"

namespace verbena::report {
namespace {

constexpr std::string_view columns = "{:>5}  {:>10}  {}  {:>7}  {:>7}  {:>8}  {:4}  {}\n";

std::string padded_outcome(std::string_view outcome) { return fmt::format("{:12}", outcome); }

}  // namespace

std::string text_heading() {
  return fmt::format(columns, "#", "START", padded_outcome("OUTCOME"), "SET-UP", "RETRIES", "DATA",
                     "TYPE", "CLIENT -> SERVER");
}

std::string text_entry(const Connection& connection, const Verdict& verdict,
                       const Highlight& highlight) {
  std::string text = fmt::format(
      columns, connection.number, as_timestamp(connection.start),
      highlight(verdict.health, padded_outcome(name(verdict.outcome))),
      verdict.setup_time ? in_words(*verdict.setup_time) : "-", verdict.retries,
      as_size(verdict.bytes), service_of(connection),
      address_of(connection, Side::client) + " -> " + address_of(connection, Side::server));
  for (const std::string& finding : verdict.findings) text += fmt::format("{:7}{}\n", "", finding);
  return text;
}

std::string text_summary(const Summary& summary, const Census& census) {
  std::string text = summary.outcomes() + "\n";
  if (!summary.setup_times().empty()) text += "Set-up time: " + summary.setup_time() + "\n";
  return text + "Capture: " + in_words(census) + "\n";
}

}  // namespace verbena::report
