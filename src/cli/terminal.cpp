#include "cli/terminal.h"

#include <unistd.h>

#include "base/printable.h"
#include "base/settings.h"

namespace verbena::cli {
namespace {

void print_complaint(Style style, std::string_view label, std::string_view text) {
  std::fputs(fmt::format("{} {}\n", styled(stderr, style, label), printable(text)).c_str(), stderr);
}

}  // namespace

bool shows_colour(std::FILE* stream) {
  return isatty(fileno(stream)) && !setting({"NO_COLOR"}) &&
         setting({"TERM"}).value_or("dumb") != "dumb";
}

std::string styled(std::FILE* stream, Style style, std::string_view text) {
  if (!shows_colour(stream)) return std::string{text};
  return fmt::format("\033[{}m{}\033[0m", static_cast<int>(style), text);
}

Result<> print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0 ||
      std::ferror(stdout) != 0)
    return fail_errno("cannot write the output");
  return {};
}

void print_error(std::string_view text) { print_complaint(Style::red, "verbena:", text); }

void print_warning(std::string_view text) {
  print_complaint(Style::yellow, "verbena: warning:", text);
}

}  // namespace verbena::cli
