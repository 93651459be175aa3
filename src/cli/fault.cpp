#include <charconv>

#include "base/printable.h"
#include "base/settings.h"
#include "cli/commands.h"
#include "cli/fault_options.h"
#include "cli/terminal.h"
#include "fault/spec.h"
#include "node/requests.h"

namespace verbena::cli {
namespace {

/// 0 for all.
Result<pid_t> process_named(const std::string& word) {
  if (word == "all") return 0;
  pid_t process = 0;
  const auto [rest, error] = std::from_chars(word.data(), word.data() + word.size(), process);
  if (error == std::errc{} && *rest == '\0' && process > 0) return process;
  return fail(EINVAL,
              "\"{}\" is not a process ID or \"all\"; for example, verbena fault 4711 break", word);
}

Result<node::Request> fault_request(const Arguments& arguments) {
  if (!arguments.has("SPEC")) return node::Request{"fault"};
  const std::string specs = joined(arguments.all("SPEC"), ",");
  TRY(fault::parse_plan(specs));
  const auto seed = arguments.get("seed");
  if (const auto checked = fault::parse_seed(seed.value_or("0")); !checked)
    return fail(EINVAL, "--seed: {}", checked.error().why);
  return node::Request{"fault", specs, seed ? *seed : choose_seed(specs).value_or("0")};
}

std::string tally_lines(pid_t process, std::string_view tally) {
  if (tally.empty()) return fmt::format("{} has no faults\n", process);
  std::string lines;
  for (std::size_t end = 0; (end = tally.find('\n')) != std::string_view::npos;
       tally.remove_prefix(end + 1))
    lines += fmt::format("{} {}\n", process, printable(tally.substr(0, end)));
  return lines;
}

Result<int> set_faults(const Arguments& arguments) {
  const pid_t process = TRY(process_named(*arguments.get("PROCESS")));
  const node::Request request = TRY(fault_request(arguments));
  const std::string node =
      arguments.get("node").value_or(std::string{setting(Setting::node).value_or("")});
  const auto answers = TRY(node::ask(node, request, process));
  if (answers.empty())
    return fail(ESRCH, "{} the software device{}; `verbena ls` lists those that do",
                process == 0 ? "no process of yours uses"
                             : fmt::format("{} is no process of yours that uses", process),
                node.empty() ? "" : " on the node " + node);
  int status = 0;
  for (const auto& [answerer, text] : answers) {
    if (text) {
      TRY(print(tally_lines(answerer, *text)));
    } else {
      print_error(fmt::format("process {}: {}", answerer, text.error().why));
      status = 1;
    }
  }
  return status;
}

}  // namespace

Command fault_command() {
  return {
      .name = "fault",
      .summary = "Make a running program's RDMA fail on purpose",
      .description =
          // NOLINTNEXTLINE(bugprone-suspicious-missing-comma)
      {"Replaces the faults of a process that runs under verbena, at once. Then, or without a "
       "SPEC, it shows how often each fault has acted, of how many chances. `verbena run "
       "--fault` takes the same specs.",
       "drop:PACKETS, duplicate:PACKETS, reorder:PACKETS and delay:PACKETS:TIME act on what "
       "the process sends and receives, or with :in or :out on one of the two. PACKETS is REQ, "
       "MRA, REJ, REP, RTU, DREQ, DREP, SIDR_REQ, SIDR_REP, LAP or APR, or cm for all of "
       "these; send, write, read, atomic or ack, or data for all of these; or all.",
       "reject:REASON refuses connection requests. REASON is a number, consumer, no-listener, "
       "no-qp, no-resources, stale or timeout.",
       "fail:FUNCTION[:ERRNO] makes a call of libibverbs or librdmacm fail. fail:wr[:STATUS] "
       "completes a send work request with an error.",
       "break:TIME ends each connection when it is that old, and break ends all that exist. "
       "port-down loses every packet. remove-device is final. none ends all faults.",
       "A fault acts every time, unless it is followed by :first, :N for the Nth time, :N-M, "
       ":N-, :every=N or a chance such as :1%. With :after=TIME it starts later, and with "
       ":for=TIME it ends."},
      .options = {{.name = "node", .value = "NAME", .help = "The node that the process is on."},
                  seed_option()},
      .operands = {{.name = "PROCESS", .help = "A process ID, or all for every one on the node."},
                   {.name = "SPEC", .help = "A fault.", .required = false, .repeatable = true}},
      .examples = {{"End a server's connections", "verbena fault 4711 break"},
                   {"Pull its cable for five seconds", "verbena fault 4711 port-down:for=5s"},
                   {"Give a test run a bad network",
                    "verbena fault --node ci all drop:all:1% reorder:data:1%"},
                   {"See what has happened", "verbena fault all"},
                   {"Stop", "verbena fault all none"}},
      .run = set_faults,
  };
}

}  // namespace verbena::cli
