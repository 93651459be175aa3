#pragma once

#include <optional>
#include <string_view>

#include "base/result.h"
#include "base/settings.h"
#include "base/time.h"

namespace verbena {

/// Reads a time as users type it: "500ms", "2s", "1.5m", or "2" for seconds. From 1 ms to a day.
Result<Duration> parse_duration(std::string_view text);

/// Empty if the setting is unset.
Result<std::optional<Duration>> duration_setting(Setting which);

}  // namespace verbena
