#include "base/trace.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <string>

#include "base/settings.h"

namespace verbena::trace {
namespace {

// One write per line, so that lines do not mix, and not libc's, which is a cancellation point.
void print(const std::string& line) {
  const int saved = errno;
  syscall(SYS_write, STDERR_FILENO, line.data(), line.size());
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
