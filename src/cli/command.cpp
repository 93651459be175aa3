#include "cli/command.h"

namespace verbena::cli {

std::string spelling(const Option& option) {
  std::string text = option.letter == 0 ? "" : fmt::format("-{}, ", option.letter);
  text += "--" + option.name;
  if (!option.value.empty())
    text += option.needs_value() ? " " + option.value : "[=" + option.value + "]";
  return text;
}

std::string synopsis(const Command& command) {
  if (command.name.empty()) return "verbena COMMAND [ARGUMENT...]";
  std::string text = "verbena " + command.name;
  if (!command.options.empty()) text += " [OPTION...]";
  for (const Operand& operand : command.operands)
    text += operand.required ? " " + operand.name + (operand.repeatable ? "..." : "")
                             : " [" + operand.name + "]";
  if (command.takes_program) text += " -- PROGRAM [ARGUMENT...]";
  return text;
}

std::vector<Option> options_of(const Command& command) {
  std::vector<Option> options = command.options;
  options.push_back({.name = "help", .help = "Show this help.", .letter = 'h'});
  return options;
}

std::string joined(const std::vector<std::string>& words, std::string_view separator) {
  std::string text;
  for (const std::string& word : words) {
    if (&word != words.data()) text += separator;
    text += word;
  }
  return text;
}

}  // namespace verbena::cli
