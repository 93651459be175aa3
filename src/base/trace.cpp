#include "base/trace.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <string>

#include "base/clock.h"
#include "base/fd.h"
#include "base/printable.h"
#include "base/settings.h"

namespace verbena::trace {
namespace {

enum class Format { off, text, json };

Format chosen_format() {
  static const Format format = [] {
    const std::string_view name =
        setting(Setting::trace).value_or(setting(Setting::trace_file) ? "text" : "off");
    if (name == "off" || name == "0") return Format::off;
    return name == "json" ? Format::json : Format::text;
  }();
  return format;
}

// One write per line, so that lines do not mix, and not libc's, which is a cancellation point.
bool print(int descriptor, std::string_view line) {
  return syscall(SYS_write, descriptor, line.data(), line.size()) > 0;
}

// Opened for each line, since a program may close or reuse any descriptor that it did not open.
bool append_to_file(const std::string& line) {
  const auto path = setting(Setting::trace_file);
  if (!path) return false;
  const Fd file{static_cast<int>(syscall(SYS_openat, AT_FDCWD, std::string{*path}.c_str(),
                                         O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666))};
  return file && print(file.get(), line);
}

// In UTC, which lines up across hosts, and because localtime takes a lock that fork can strand.
struct Moment {
  Moment() {
    using namespace std::chrono;
    const auto time = floor<microseconds>(system_clock::now());
    const year_month_day day{floor<days>(time)};
    const hh_mm_ss clock{time - floor<days>(time)};
    date =
        fmt::format("{}-{:02}-{:02}", int{day.year()}, unsigned{day.month()}, unsigned{day.day()});
    time_of_day =
        fmt::format("{:02}:{:02}:{:02}.{:06}", clock.hours().count(), clock.minutes().count(),
                    clock.seconds().count(), clock.subseconds().count());
  }
  std::string date, time_of_day;
};

const char* name_of(Topic topic) {
  switch (topic) {
    case Topic::call: return "call";
    case Topic::completion: return "completion";
    case Topic::connection_failure:
    case Topic::connection: return "connection";
    case Topic::qp: return "qp";
    case Topic::network: return "network";
    case Topic::node: return "node";
    case Topic::path: return "path";
    case Topic::fault: return "fault";
  }
  return "";
}

std::string json_string(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : printable(text)) {
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += c;
  }
  return quoted + '"';
}

std::string json_line(const char* topic, bool failure, std::string_view text, std::uint64_t count) {
  constexpr std::string_view separator = "; ";
  const std::size_t end = text.find(separator);
  const Moment moment;
  std::string line = fmt::format(
      R"({{"time":"{}T{}Z","pid":{},"topic":"{}","failure":{},"message":{})", moment.date,
      moment.time_of_day, getpid(), topic, failure, json_string(text.substr(0, end)));
  if (end != std::string_view::npos)
    line += R"(,"advice":)" + json_string(text.substr(end + separator.size()));
  if (count != 1) line += fmt::format(R"(,"count":{})", count);
  return line + "}\n";
}

void emit(const char* topic, bool failure, std::string_view text, std::uint64_t count = 1) {
  const std::string line =
      chosen_format() == Format::json
          ? json_line(topic, failure, text, count)
          : fmt::format("verbena[{}] {}: {}{}\n", getpid(), Moment{}.time_of_day, printable(text),
                        count != 1 ? fmt::format(" ({} times)", count) : "");
  if (!append_to_file(line)) print(STDERR_FILENO, line);
}

// A program that spins on a full queue is refused millions of times a second. So of a thread's run
// of equal lines, ten are shown, and then the 100th, the 1,000th and so on. Returns how many lines
// to report, which is 0 for one that is left out.
std::uint64_t thin_out(std::string_view text) {
  constexpr std::uint64_t shown = 10;
  constexpr Duration pause_that_ends_a_run = 100ms;
  static thread_local struct {
    std::size_t hash;
    Time last;
    std::uint64_t length, next_shown;
  } run{};
  const std::size_t hash = std::hash<std::string_view>{}(text);
  const Time time = now();
  if (hash != run.hash || time - run.last > pause_that_ends_a_run)
    run = {hash, time, 0, 10 * shown};
  run.last = time;
  if (++run.length <= shown) return 1;
  if (run.length != run.next_shown) return 0;
  run.next_shown *= 10;
  return run.length;
}

}  // namespace

bool enabled() { return chosen_format() != Format::off; }

void write(Topic topic, std::string_view text) {
  const int saved = errno;
  const bool can_flood = topic == Topic::call || topic == Topic::completion || topic == Topic::qp;
  if (const std::uint64_t count = can_flood ? thin_out(text) : 1)
    emit(name_of(topic), topic <= Topic::connection_failure, text, count);
  errno = saved;
}

void tell_user(std::string_view text) try {
  static std::atomic<std::size_t> last;
  const std::size_t hash = std::hash<std::string_view>{}(text);
  if (last.exchange(hash) == hash) return;
  const int saved = errno;
  const bool to_file = setting(Setting::trace_file).has_value();
  const bool as_json = chosen_format() == Format::json;
  if (enabled() && (to_file || as_json)) emit("setup", true, text);
  if (to_file || !as_json) print(STDERR_FILENO, fmt::format("verbena: {}\n", printable(text)));
  errno = saved;
} catch (const std::bad_alloc&) {
  print(STDERR_FILENO, "verbena: out of memory\n");
}

}  // namespace verbena::trace
