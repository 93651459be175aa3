// What users hand over: the path daemon's files, fault specs and captures.

#include <sys/mman.h>
#include <unistd.h>

#include "acm/configuration.h"
#include "acm/route_file.h"
#include "base/fd.h"
#include "fault/injector.h"
#include "fuzz/targets.h"
#include "report/capture.h"
#include "report/page.h"
#include "report/text.h"

namespace verbena::fuzz {
namespace {

struct MemoryFile {
  explicit MemoryFile(Bytes content) {
    require(write(fd.get(), content.data(), content.size()) == std::ssize(content), "no file");
  }
  Fd fd{memfd_create("input", 0)};
  std::string path = fmt::format("/proc/self/fd/{}", fd.get());
};

bool has_control_character(std::string_view text) {
  return std::ranges::any_of(text,
                             [](unsigned char c) { return (c < ' ' && c != '\n') || c == 127; });
}

}  // namespace

void fuzz_files(Input& input) {
  const MemoryFile file{input.rest()};
  const acm::Complain complain = [&](const std::string& problem) {
    require(problem.starts_with(file.path + ":"), "a complaint does not name its file");
  };
  if (const auto options = acm::read_options(file.path, complain)) {
    require(options->sa_depth != 0 && options->max_paths != 0 && options->timeout > 0ms &&
                options->route_timeout >= 0s && options->addr_timeout >= 0s,
            "an option has a value that cannot work");
  }
  std::ignore = acm::read_assignments(file.path, true, complain);
  std::ignore = acm::read_hosts(file.path, complain);
  acm::check_routes(file.path, [&](const std::string& problem) {
    require(problem.contains(file.path), "a complaint does not name its file");
  });
  const wire::PathRecord from{.sgid = wire::make_gid(0, Guid{1}), .slid = Lid{1}};
  const auto routes = acm::read_routes(file.path, from, complain);
  for (const sa::Paths& paths : routes.value_or(std::vector<sa::Paths>{})) {
    require(!paths.empty() && paths.size() <= sa::max_paths, "a port has {} paths", paths.size());
  }
}

void fuzz_faults(Input& input) {
  const Bytes bytes = input.rest();
  const std::string_view text{reinterpret_cast<const char*>(bytes.data()), bytes.size()};
  std::ignore = fault::parse_seed(text);
  Time now{1s};
  auto injector = fault::Injector::from_specs(text, 1, now);
  if (!injector) return require(!injector.error().why.empty(), "a spec is refused without a word");
  for (std::uint32_t step = 0; step < 8; ++step) {
    injector->on_connected(Qpn{step}, now);
    const fault::Traffic traffic{~fault::Kinds{}, fault::Direction(step % 2), false, step / 2};
    require(injector->judge(traffic, now).delay >= 0s, "a delay is negative");
    std::ignore = injector->judge_call("ibv_reg_mr", now);
    std::ignore = injector->judge_work(now);
    now = std::clamp(injector->deadline(), now, now + 48h);
    std::ignore = injector->advance(now);
    require(injector->deadline() > now, "a deadline stays due");
  }
  std::ignore = injector->tally();
}

void fuzz_captures(Input& input) {
  const MemoryFile file{input.rest()};
  auto capture = report::Capture::open(file.path);
  if (!capture) return;
  report::Summary summary;
  report::Page page;
  const auto plain = [](report::Health, std::string_view text) { return std::string{text}; };
  const auto take = [&](const report::Connection& connection, Duration reached) {
    const report::Verdict verdict = judge(connection, reached);
    summary.add(verdict);
    page.add(connection, verdict);
    require(!has_control_character(text_entry(connection, verdict, plain)),
            "a capture's bytes reach the terminal");
  };
  report::Tracker tracker{take, {.ended = 2, .all = 4}};
  while (auto frame = capture->next().value_or(std::nullopt)) {
    const Buffer copy{frame->bytes.begin(), frame->bytes.end()};
    frame->bytes = copy;
    tracker.add(*frame);
  }
  tracker.finish();
  const report::Census& census = tracker.census();
  const std::string html =
      page.html("", summary, census, caveats(census, capture->ends_abruptly()));
  require(!has_control_character(html + text_summary(summary, census)),
          "a capture's bytes reach the page");
}

}  // namespace verbena::fuzz
