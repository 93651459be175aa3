#include "cli/commands.h"
#include "cli/files.h"

namespace verbena::cli {
namespace {

/// A line of literal text for roff.
std::string roff(std::string_view text) {
  std::string line = text.starts_with('.') ? "\\&" : "";
  for (const char c : text) {
    switch (c) {
      case '\\': line += "\\e"; break;
      case '-': line += "\\-"; break;
      case '\'': line += "\\(aq"; break;
      case '"': line += "\\(dq"; break;
      case '`': line += "\\(ga"; break;
      default: line += c;
    }
  }
  return line + "\n";
}

std::string roff_entry(std::string_view term, std::string_view meaning) {
  return ".TP\n.B " + roff(term) + roff(meaning);
}

std::string page_name(const Command& command) {
  return command.name.empty() ? "verbena" : "verbena-" + command.name;
}

std::string manual_page(const Command& command) {
  std::string page = fmt::format(".TH {} 1 \"\" \"verbena {}\" \"Verbena Manual\"\n.nh\n.ad l\n",
                                 page_name(command), VERBENA_VERSION);
  page += ".SH NAME\n" + roff(page_name(command) + " - " + command.summary);
  page += ".SH SYNOPSIS\n.B " + roff(synopsis(command));
  page += ".SH DESCRIPTION\n";
  for (const std::string& paragraph : command.description) page += ".PP\n" + roff(paragraph);

  std::vector<std::string> related{"verbena"};
  if (command.name.empty()) {
    page += ".SH COMMANDS\n";
    related.clear();
    for (const Command& each : listed_commands()) {
      page += roff_entry(each.name, each.summary + ".");
      related.push_back(page_name(each));
    }
  }
  if (!command.operands.empty()) page += ".SH ARGUMENTS\n";
  for (const Operand& each : command.operands) page += roff_entry(each.name, each.help);
  page += ".SH OPTIONS\n";
  for (const Option& each : options_of(command)) page += roff_entry(spelling(each), each.help);
  page += ".SH EXAMPLES\n";
  for (const Example& each : command.examples)
    page += ".TP\n" + roff(each.purpose + ":") + ".B " + roff(each.command);
  return page + ".SH SEE ALSO\n" + roff(joined(related, "(1), ") + "(1), rdma_cm(7)");
}

Result<> write_page(const std::string& folder, const Command& command) {
  return write_file(fmt::format("{}/{}.1", folder, page_name(command)), manual_page(command));
}

Result<int> write_manual(const Arguments& arguments) {
  const std::string folder = *arguments.get("FOLDER");
  TRY(write_page(folder, overview()));
  for (const Command& command : listed_commands()) TRY(write_page(folder, command));
  return 0;
}

}  // namespace

Command manual_command() {
  return {
      .name = "manual",
      .summary = "Write the manual pages",
      .operands = {{.name = "FOLDER", .help = "Where they go.", .completes = Completes::folder}},
      .examples = {{"As the build does", "verbena manual build/share/man/man1"}},
      .run = write_manual,
      .hidden = true,
  };
}

}  // namespace verbena::cli
