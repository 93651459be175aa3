#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/printable.h"
#include "cli/checks.h"
#include "cli/commands.h"
#include "cli/launch.h"
#include "cli/terminal.h"

namespace verbena::cli {
namespace {

const char* name_of(Finding::Grade grade) {
  return grade == Finding::Grade::ok ? "ok" : grade == Finding::Grade::note ? "note" : "problem";
}

std::string findings_as_text(const std::vector<Finding>& findings) {
  constexpr int grade_width = 9, subject_width = 15;
  constexpr std::array styles{Style::green, Style::yellow, Style::red};
  std::string text;
  const auto add_below = [&](const std::string& line) {
    text += fmt::format("{:{}}{}\n", "", grade_width + subject_width, printable(line));
  };
  for (const Finding& finding : findings) {
    text += styled(stdout, styles[static_cast<int>(finding.grade)],
                   fmt::format("{:{}}", name_of(finding.grade), grade_width));
    text += fmt::format("{:{}}{}\n", finding.subject, subject_width, printable(finding.text));
    std::ranges::for_each(finding.details, add_below);
    if (!finding.fix.empty()) add_below("Fix: " + finding.fix);
  }
  return text;
}

std::string findings_as_json(const std::vector<Finding>& findings) {
  nlohmann::ordered_json json;
  for (const Finding& finding : findings) {
    auto& each = json.emplace_back();
    each["check"] = finding.subject;
    each["result"] = name_of(finding.grade);
    each["message"] = finding.text;
    for (const std::string& detail : finding.details) each["details"].push_back(detail);
    if (!finding.fix.empty()) each["fix"] = finding.fix;
  }
  return json.dump(2, ' ', true, nlohmann::ordered_json::error_handler_t::replace) + "\n";
}

Result<int> run_doctor(const Arguments& arguments) {
  const std::vector<Finding> findings = examine_host(arguments);
  TRY(print(arguments.has("json") ? findings_as_json(findings) : findings_as_text(findings)));
  return std::ranges::count(findings, Finding::Grade::problem, &Finding::grade) != 0 ? 1 : 0;
}

}  // namespace

Command doctor_command() {
  std::vector<Option> options = launch_options();
  std::erase_if(options, [](const Option& option) {
    return option.name != "device" && option.name != "network" && option.name != "node" &&
           option.name != "trace";
  });
  options.push_back({.name = "json", .help = "Print the findings as JSON."});
  return {
      .name = "doctor",
      .summary = "Check that RDMA programs can run here, and say how to fix what is wrong",
      .description =
          {"Says which back end `verbena run` would choose with these options, and why. It checks "
           "the addresses, the UDP port, direct writes and the path daemon, and then connects two "
           "processes and moves data between them. It sends nothing to other hosts.",
           "The status is 1 if it finds a problem. A note is about something that is slower, or "
           "that these options do not need."},
      .options = options,
      .examples = {{"Check this host", "verbena doctor"},
                   {"Check that other hosts could be served", "verbena doctor --network eth0"},
                   {"Test the kernel's devices, step by step",
                    "verbena doctor --device kernel --trace"}},
      .run = run_doctor,
  };
}

}  // namespace verbena::cli
