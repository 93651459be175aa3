#include "base/printable.h"

#include <fmt/core.h>

#include <array>
#include <bit>
#include <cstdint>

namespace verbena {
namespace {

bool is_printable(char32_t c) {
  const auto in = [c](char32_t first, char32_t last) { return c >= first && c <= last; };
  return in(0x20, 0x10'ffff) && !in(0x7f, 0x9f) && !in(0xd800, 0xdfff) && !in(0x2028, 0x202e) &&
         !in(0x2066, 0x2069);
}

/// The length of the printable character that `text` starts with, or 0.
std::size_t printable_prefix(std::string_view text) {
  const auto lead = static_cast<std::uint8_t>(text[0]);
  const std::size_t length = std::countl_one(lead);
  if (length == 0) return is_printable(lead) ? 1 : 0;
  if (length == 1 || length > 4 || length > text.size()) return 0;
  char32_t character = lead & 0x7f >> length;
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) return 0;
    character = character << 6 | (next & 0x3f);
  }
  constexpr std::array<char32_t, 3> smallest{0x80, 0x800, 0x1'0000};
  return character >= smallest[length - 2] && is_printable(character) ? length : 0;
}

}  // namespace

std::string printable(std::string_view text) {
  std::string safe;
  while (!text.empty()) {
    const std::size_t length = printable_prefix(text);
    if (length == 0) safe += fmt::format("\\x{:02x}", static_cast<std::uint8_t>(text[0]));
    safe += text.substr(0, length);
    text.remove_prefix(length == 0 ? 1 : length);
  }
  return safe;
}

}  // namespace verbena
