#include <unistd.h>

#include <thread>

#include "base/clock.h"
#include "base/duration.h"
#include "cli/commands.h"
#include "cli/listing.h"
#include "cli/terminal.h"

namespace verbena::cli {
namespace {

Result<> show_listing(const std::string& node, bool as_json, std::string_view lead_in) {
  const Listing listing = TRY(list_node(node));
  if (as_json) return print(listing_as_json(node, listing));
  TRY(print(std::string{lead_in} + listing_as_text(listing)));
  for (const ListedProcess& process : listing)
    if (!process.entries) print_warning(process.name() + ": " + process.entries.error().why);
  if (listing.empty()) {
    const std::string others = mention_other_nodes(node);
    print_warning(fmt::format("no program uses the software device in {}.{}", node_in_words(node),
                              others.empty() ? "" : " " + others));
  }
  return {};
}

Result<int> run_ls(const Arguments& arguments) {
  const std::string node =
      arguments.get("node").value_or(std::string{setting(Setting::node).value_or("")});
  const bool as_json = arguments.has("json");
  const auto watch = arguments.get("watch");
  if (!watch) return show_listing(node, as_json, "").transform([] { return 0; });

  const Result<Duration> interval = parse_duration(*watch);
  if (!interval) return fail(EINVAL, "--watch \"{}\": {}", *watch, interval.error().why);
  constexpr std::string_view clear_screen = "\033[H\033[2J";
  const bool redraws = isatty(STDOUT_FILENO) && setting({"TERM"}).value_or("dumb") != "dumb";
  for (bool first = true;; first = false) {
    const Time next = now() + *interval;
    TRY(show_listing(node, as_json, redraws ? clear_screen : first ? "" : "\n"));
    std::this_thread::sleep_until(next);
  }
}

}  // namespace

Command ls_command() {
  return {
      .name = "ls",
      .summary = "List this node's listeners, connections and queue pairs",
      .description = {"Shows each rdma_cm ID and each queue pair of the programs that use the "
                      "software device, with its state, its peer, the bytes that it has moved, the "
                      "packets that it has sent again, and its errors. A queue pair that is "
                      "connected without rdma_cm has no STATE.",
                      "For the kernel's devices, use `rdma resource show`."},
      .options = {{.name = "node",
                   .value = "NAME",
                   .help = "The node to list. The default is $VERBENA_NODE."},
                  {.name = "json", .help = "Print one line of JSON, with exact counts."},
                  {.name = "watch",
                   .value = "TIME",
                   .help = "List again and again until interrupted, by default every 1s.",
                   .implied = "1s"}},
      .examples = {{"See who listens and who is connected", "verbena ls"},
                   {"Follow a test run", "verbena ls --node ci-7 --watch"},
                   {"Record a line of JSON every five seconds",
                    "verbena ls --json --watch=5s > traffic.jsonl"}},
      .run = run_ls,
  };
}

}  // namespace verbena::cli
