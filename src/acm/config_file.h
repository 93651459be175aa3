#pragma once

// The one reader of the daemon's text files.

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "base/result.h"

namespace verbena::acm {

/// Views into one line.
using Words = std::span<const std::string_view>;

/// Gets "FILE:LINE: what is wrong".
using Complain = std::function<void(const std::string&)>;

/// "FILE:LINE: what"
std::string at_line(std::string_view file, std::size_t line, std::string_view what);

/// Calls `take` with the words and number of each line that has any before its `#` comment. A line
/// that `take` refuses is complained of and skipped. Fails only if the file cannot be read as text.
Result<void> read_lines(const std::string& file, const Complain& complain,
                        const std::function<Result<void>(Words, std::size_t)>& take,
                        std::string_view separators = " \t");

bool same_word(std::string_view a, std::string_view b);

/// Decimal, unless it starts with 0x or `base` is 16.
Result<std::uint64_t> parse_number(std::string_view word, std::uint64_t least, std::uint64_t most,
                                   int base = 10);

/// The position of `word` among `choices`.
Result<std::size_t> parse_choice(std::string_view word,
                                 std::initializer_list<std::string_view> choices);

}  // namespace verbena::acm
