#include "acm/log.h"

#include <strings.h>

#include <array>
#include <cstdio>
#include <ctime>

#include "base/printable.h"

namespace verbena::acm {
namespace {
std::FILE* log_stream = stderr;
int log_level = 0;
}  // namespace

Result<void> open_log(const std::string& file, int level) {
  log_level = level;
  if (strcasecmp(file.c_str(), "stderr") == 0) return {};
  std::FILE* stream =
      strcasecmp(file.c_str(), "stdout") == 0 ? stdout : std::fopen(file.c_str(), "ae");
  if (stream == nullptr) return fail_errno(file);
  log_stream = stream;
  return {};
}

bool log_is_stderr() { return log_stream == stderr; }

bool is_logged(Level level) { return static_cast<int>(level) <= log_level; }

void write_log(std::string_view line) {
  timespec time{};
  clock_gettime(CLOCK_REALTIME, &time);
  std::tm local{};
  std::array<char, 32> stamp{};
  std::strftime(stamp.data(), stamp.size(), "%FT%T", localtime_r(&time.tv_sec, &local));
  // Names come from clients and from other hosts.
  std::fprintf(log_stream, "%s.%03ld: %s\n", stamp.data(), time.tv_nsec / 1'000'000,
               printable(line).c_str());
  std::fflush(log_stream);
}

}  // namespace verbena::acm
