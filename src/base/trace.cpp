#include "base/trace.h"

#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <string>

#include "base/settings.h"

namespace verbena::trace {
namespace {

// One write per line, so that the lines of several threads and processes do not mix.
void print(const std::string& line) {
  const int saved = errno;
  [[maybe_unused]] const auto written = ::write(STDERR_FILENO, line.data(), line.size());
  errno = saved;
}

}  // namespace

bool enabled() {
  static const bool on = setting(Setting::trace).has_value();
  return on;
}

void write(Topic /*topic*/, std::string_view text) {
  print(fmt::format("verbena[{}]: {}\n", getpid(), text));
}

void tell_user(std::string_view text) {
  static std::atomic<std::size_t> last;
  const std::size_t hash = std::hash<std::string_view>{}(text);
  if (last.exchange(hash) != hash) print(fmt::format("verbena: {}\n", text));
}

}  // namespace verbena::trace
