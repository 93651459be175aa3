#pragma once

#include <cstdio>
#include <string>
#include <string_view>

#include "base/result.h"

namespace verbena::cli {

/// Whether the stream is a terminal that can show colour, and NO_COLOR is not set.
bool shows_colour(std::FILE* stream);

enum class Style { bold = 1, red = 31, green = 32, yellow = 33 };
std::string styled(std::FILE* stream, Style style, std::string_view text);

/// Writes to standard output. Fails if, say, the disk is full.
Result<> print(std::string_view text);

/// One line on standard error, with any control characters escaped.
void print_error(std::string_view text);
void print_warning(std::string_view text);

}  // namespace verbena::cli
