#include <unistd.h>

#include "base/clock.h"
#include "cli/commands.h"
#include "cli/files.h"
#include "cli/terminal.h"
#include "report/capture.h"
#include "report/page.h"
#include "report/text.h"

namespace verbena::cli {
namespace {

/// Shown on a terminal, once the work has taken long enough to need it.
class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ~ProgressBar() { clear(); }

  void show(std::optional<double> done) {
    if (!done || !wanted_ || now() < next_) return;
    constexpr int width = 40;
    const std::string filled(static_cast<std::size_t>(*done * width), '#');
    std::fputs(fmt::format("\r[{:{}}] {:3.0f}%", filled, width, *done * 100).c_str(), stderr);
    next_ = now() + 100ms;
    is_shown_ = true;
  }
  void clear() {
    if (std::exchange(is_shown_, false)) std::fputs(fmt::format("\r{:48}\r", "").c_str(), stderr);
  }

 private:
  bool wanted_ = isatty(STDERR_FILENO) != 0;
  bool is_shown_ = false;
  Time next_ = now() + 200ms;
};

std::string highlighted(report::Health health, std::string_view text) {
  if (health == report::Health::good) return std::string{text};
  return styled(stdout, health == report::Health::failed ? Style::red : Style::yellow, text);
}

Result<> check_page_path(const std::string& page, const std::string& capture) {
  if (page == "-") return {};
  if (is_same_file(page, capture) || report::looks_like_capture(page))
    return fail(EINVAL, "the page would overwrite the capture {}; -o names the HTML file", page);
  return check_writable(page);
}

Result<> read_frames(report::Capture& capture, report::Tracker& tracker, ProgressBar& bar) {
  while (const auto frame = TRY(capture.next())) {
    tracker.add(*frame);
    if (tracker.census().frames % 4096 == 0) bar.show(capture.progress());
  }
  return {};
}

Result<int> report_on_capture(const Arguments& arguments) {
  const std::string path = *arguments.get("CAPTURE");
  const auto page_path = arguments.get("output");
  const bool problems_only = arguments.has("problems");
  report::Capture capture = TRY(report::Capture::open(path));
  if (page_path) TRY(check_page_path(*page_path, path));

  report::Summary summary;
  report::Page page;
  ProgressBar bar;
  bool has_listed = false;
  const bool shares_terminal = isatty(STDOUT_FILENO) != 0;
  report::Tracker tracker{[&](const report::Connection& connection, Duration reached) {
    const report::Verdict verdict = judge(connection, reached);
    summary.add(verdict);
    if (problems_only && verdict.health == report::Health::good) return;
    if (page_path) return page.add(connection, verdict);
    if (shares_terminal) bar.clear();
    if (!std::exchange(has_listed, true)) std::fputs(report::text_heading().c_str(), stdout);
    std::fputs(text_entry(connection, verdict, highlighted).c_str(), stdout);
  }};
  const Result<> read = read_frames(capture, tracker, bar);
  bar.clear();
  tracker.finish();

  const report::Census& census = tracker.census();
  const auto notes = caveats(census, capture.ends_abruptly(), read ? "" : read.error().why);
  const bool prints_page = page_path == "-";
  if (!prints_page) TRY(print((has_listed ? "\n" : "") + text_summary(summary, census)));
  for (const std::string& note : notes) print_warning(note);
  if (page_path) {
    const std::string html = page.html(path.substr(path.rfind('/') + 1), summary, census, notes);
    TRY(prints_page ? print(html) : write_file(*page_path, html));
  }
  return read ? 0 : 1;
}

}  // namespace

Command report_command() {
  return {
      .name = "report",
      .summary = "Explain the RDMA connections in a packet capture",
      .description = {"Lists each RoCEv2 connection with its set-up time, its retries, its outcome "
                      "and the cause of any failure. The capture may be of any RDMA stack, and of "
                      "any size.",
                      "The exit status is 0 if the whole file could be read, whatever became of "
                      "the connections in it."},
      .options = {{.name = "output",
                   .value = "PAGE",
                   .help = "Write one self-contained HTML page in place of the list. It has a "
                           "ladder diagram for each connection and a histogram of set-up times. - "
                           "is standard output.",
                   .letter = 'o',
                   .completes = Completes::file},
                  {.name = "problems",
                   .help = "List only the connections that failed or met trouble."}},
      .operands = {{.name = "CAPTURE",
                    .help = "A pcap or pcapng file, or - for standard input.",
                    .completes = Completes::file}},
      .examples = {{"Take a capture", "tcpdump -i eth0 -s 400 -w rdma.pcap udp port 4791"},
                   {"See what went wrong", "verbena report --problems rdma.pcap"},
                   {"Draw it", "verbena report rdma.pcap -o rdma.html"}},
      .run = report_on_capture,
  };
}

}  // namespace verbena::cli
