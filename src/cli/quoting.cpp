#include "cli/quoting.h"

#include "base/printable.h"

namespace verbena::cli {

std::string escaped(std::string_view text, std::string_view special, char escape) {
  std::string result;
  for (const char c : text) {
    if (special.contains(c)) result += escape;
    result += c;
  }
  return result;
}

std::string quoted_for_sh(std::string_view text) {
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? std::string{R"('\'')"} : std::string{c};
  return word + "'";
}

std::string quoted_for_fish(std::string_view text) { return "'" + escaped(text, R"(\')") + "'"; }

std::string quoted_for_systemd(std::string_view text) {
  return '"' + printable(escaped(escaped(text, R"(\")"), "%", '%')) + '"';
}

}  // namespace verbena::cli
