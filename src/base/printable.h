#pragma once

#include <string>
#include <string_view>

namespace verbena {

/// Someone else's text, made safe for a terminal: control characters, direction overrides and
/// bytes that are not UTF-8 become `\xNN`.
std::string printable(std::string_view text);

}  // namespace verbena
