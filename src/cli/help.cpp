#include "cli/help.h"

#include <algorithm>

#include "cli/commands.h"
#include "cli/terminal.h"

namespace verbena::cli {
namespace {

constexpr std::size_t page_width = 80;

/// Fills lines with the words of `text`. The first line has already reached `indent`.
std::string wrapped(std::string_view text, std::size_t indent) {
  std::string lines;
  const std::size_t room = page_width - std::min(indent, page_width / 2);
  while (text.size() > room) {
    const std::size_t end = text.rfind(' ', room);
    if (end == std::string_view::npos) break;
    lines += fmt::format("{}\n{:{}}", text.substr(0, end), "", indent);
    text.remove_prefix(end + 1);
  }
  return lines + std::string{text} + "\n";
}

std::string heading(std::string_view title) {
  return "\n" + styled(stdout, Style::bold, title) + "\n";
}

using HelpRows = std::vector<std::pair<std::string, std::string>>;

std::string help_table(std::string_view title, const HelpRows& rows) {
  if (rows.empty()) return {};
  std::size_t width = 0;
  for (const auto& [term, meaning] : rows) width = std::max(width, term.size());
  std::string text = heading(title);
  for (const auto& [term, meaning] : rows)
    text += fmt::format("  {:{}}  {}", term, width, wrapped(meaning, width + 4));
  return text;
}

}  // namespace

std::string help_for(const Command& command) {
  std::string text = wrapped(command.summary + ".", 0);
  text += heading("Usage:") + "  " + synopsis(command) + "\n";
  for (const std::string& paragraph : command.description) text += "\n" + wrapped(paragraph, 0);

  HelpRows commands;
  HelpRows operands;
  HelpRows options;
  if (command.name.empty())
    for (const Command& each : listed_commands()) commands.emplace_back(each.name, each.summary);
  for (const Operand& each : command.operands) operands.emplace_back(each.name, each.help);
  for (const Option& each : options_of(command)) options.emplace_back(spelling(each), each.help);
  text += help_table("Commands:", commands) + help_table("Arguments:", operands) +
          help_table("Options:", options);

  if (!command.examples.empty()) text += heading("Examples:");
  for (const Example& example : command.examples)
    text += fmt::format("  {}:\n    {}\n", example.purpose, example.command);
  return text;
}

}  // namespace verbena::cli
