#pragma once

// The daemon's log. Any thread may write to it.

#include "base/result.h"

namespace verbena::acm {

/// The values of the option `log_level`.
enum class Level { notice, detail, request };

/// `file` may be "stdout" or "stderr". Until this is called, the log is standard error.
Result<void> open_log(const std::string& file, int level);
bool log_is_stderr();
bool is_logged(Level level);
void write_log(std::string_view line);

template <class... Args>
void log(Level level, fmt::format_string<Args...> text, Args&&... args) {
  if (is_logged(level)) write_log(fmt::format(text, std::forward<Args>(args)...));
}

}  // namespace verbena::acm
