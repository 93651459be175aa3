#include "base/duration.h"

#include <charconv>

namespace verbena {

Result<Duration> parse_duration(std::string_view text) {
  double count = 0;
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  const std::string_view name = text.substr(rest - text.data());
  Duration unit{};
  if (name == "ms") unit = 1ms;
  if (name == "s" || name.empty()) unit = 1s;
  if (name == "m" || name == "min") unit = 1min;
  if (name == "h") unit = 1h;
  // Written so that NaN fails too.
  const bool in_range = count * unit > 999us && count * unit <= 24h;
  if (error != std::errc{} || !in_range)
    return fail(EINVAL, "give a time from 1ms to 24h, such as 500ms or 2s");
  return std::chrono::duration_cast<Duration>(count * unit);
}

Result<std::optional<Duration>> duration_setting(Setting which) {
  const std::optional<std::string_view> text = setting(which);
  if (!text) return std::nullopt;
  const Result<Duration> duration = parse_duration(*text);
  if (!duration) return fail_setup(EINVAL, "{}: {}", which.name, duration.error().why);
  return *duration;
}

}  // namespace verbena
