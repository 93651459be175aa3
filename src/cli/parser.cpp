// The only file that includes CLI11, which is slow to compile.
#include "cli/parser.h"

#include <CLI/CLI.hpp>
#include <algorithm>

namespace verbena::cli {
namespace {

bool is_followed_by_value(const Command& command, const std::string& word) {
  return std::ranges::any_of(command.options, [&](const Option& option) {
    return option.needs_value() &&
           (word == "--" + option.name || word == std::string{'-', option.letter});
  });
}

// CLI11 never sees the program's words: it would unpack "[a,b]" and act on "--help".
std::vector<std::string> split_off_program(const Command& command,
                                           std::vector<std::string>& words) {
  auto end = words.begin();
  while (end != words.end() && *end != "--" && end->starts_with('-'))
    end += is_followed_by_value(command, *end) && end + 1 != words.end() && end[1] != "--" ? 2 : 1;
  std::vector<std::string> program{end != words.end() && *end == "--" ? end + 1 : end, words.end()};
  words.erase(end, words.end());
  return program;
}

void imply_values(const Command& command, std::vector<std::string>& words) {
  for (const Option& option : command.options) {
    const std::string bare = "--" + option.name;
    if (!option.implied.empty()) std::ranges::replace(words, bare, bare + "=" + option.implied);
  }
}

CLI::Option* add_value(CLI::App& app, const std::string& names,
                       const std::vector<std::string>& choices) {
  CLI::Option* added = app.add_option(names)->type_name("value");
  if (choices.empty()) return added;
  return added->check([choices](const std::string& word) {
    if (std::ranges::count(choices, word) > 0) return std::string{};
    return fmt::format("\"{}\" is not one of: {}", word, joined(choices, ", "));
  });
}

CLI::Option* add_option(CLI::App& app, const Option& option) {
  std::string names = "--" + option.name;
  if (option.letter != 0) names += std::string{',', '-', option.letter};
  if (option.value.empty()) return app.add_flag(names)->disable_flag_override();
  CLI::Option* added = add_value(app, names, option.choices);
  if (!option.implied.empty()) return added->take_last();
  return option.repeatable ? added->take_all() : added;
}

}  // namespace

Result<Arguments> parse(const Command& command, std::vector<std::string> words) {
  Arguments arguments;
  if (command.takes_program) arguments.program = split_off_program(command, words);

  imply_values(command, words);

  CLI::App app;
  app.allow_extras();
  std::map<std::string, const CLI::Option*> parts;
  for (const Option& option : command.options) parts[option.name] = add_option(app, option);
  for (const Operand& operand : command.operands) {
    CLI::Option* added = add_value(app, operand.name, operand.choices)->required(operand.required);
    parts[operand.name] =
        operand.repeatable ? added->expected(1, -1)->allow_extra_args()->take_all() : added;
  }

  try {
    std::ranges::reverse(words);
    app.parse(words);
  } catch (const CLI::CallForHelp&) {
    return Arguments{.values = {{"help", {"1"}}}};
  } catch (const CLI::ParseError& error) {
    return fail(EINVAL, "{}", error.what());
  }
  for (const std::string& extra : app.remaining()) {
    if (extra == "--") continue;
    return fail(EINVAL, "{} \"{}\"", extra.starts_with('-') ? "unknown option" : "unexpected",
                extra);
  }
  if (command.takes_program && arguments.program.empty())
    return fail(EINVAL, "PROGRAM is required");

  for (const auto& [name, part] : parts)
    if (part->count() > 0) arguments.values[name] = part->results();
  for (const Option& option : command.options)
    if (option.value.empty() && arguments.has(option.name)) arguments.values[option.name] = {"1"};
  return arguments;
}

}  // namespace verbena::cli
