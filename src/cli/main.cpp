#include <algorithm>

#include "cli/commands.h"
#include "cli/help.h"
#include "cli/parser.h"
#include "cli/terminal.h"

namespace verbena::cli {
namespace {

constexpr int status_failure = 1;
constexpr int status_bad_usage = 2;
/// As with env(1), this keeps our failures apart from the program's own.
constexpr int status_program_not_started = 125;

int status_of(const Result<int>& outcome, int on_failure) {
  if (!outcome) print_error(outcome.error().why);
  return outcome.value_or(on_failure);
}

int show(const std::string& text) {
  return status_of(print(text).transform([] { return 0; }), status_failure);
}

int execute(const Command& command, std::vector<std::string> words) {
  const auto arguments = parse(command, std::move(words));
  if (!arguments) {
    print_error(fmt::format("{}; see `verbena {} --help`", arguments.error().why, command.name));
    return command.takes_program ? status_program_not_started : status_bad_usage;
  }
  if (arguments->has("help")) return show(help_for(command));
  return status_of(command.run(*arguments),
                   command.takes_program ? status_program_not_started : status_failure);
}

int dispatch(std::vector<std::string> words) {
  if (words.empty()) words = {"--help"};
  if (words[0] == "help") words = {words.size() > 1 ? words[1] : "--help", "--help"};
  const std::string& first = words[0];
  if (first == "--help" || first == "-h") return show(help_for(overview()));
  if (first == "--version" || first == "-V") return show("verbena " VERBENA_VERSION "\n");

  const auto command = std::ranges::find(all_commands(), first, &Command::name);
  if (command != all_commands().end()) return execute(*command, {words.begin() + 1, words.end()});

  std::vector<std::string> names;
  for (const Command& each : listed_commands()) names.push_back(each.name);
  print_error(
      fmt::format("\"{}\" is not one of the commands: {}; to run a program, use "
                  "`verbena run -- PROGRAM`",
                  first, joined(names, ", ")));
  return status_bad_usage;
}

}  // namespace
}  // namespace verbena::cli

int main(int argc, char** argv) try {
  return verbena::cli::dispatch({argv + 1, argv + argc});
} catch (const std::exception& error) {
  std::fprintf(stderr, "verbena: %s\n", error.what());
  return 1;
}
