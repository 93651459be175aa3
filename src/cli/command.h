#pragma once

// A subcommand is described once, as data. The parser, --help, the manual pages and the shell
// completions are all made from that description.

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace verbena::cli {

/// What a shell offers for a value that has no `choices`.
enum class Completes { nothing, file, folder, interface };

struct Option {
  std::string name;
  /// As in "NAME". Empty for a flag.
  std::string value;
  std::string help;
  char letter = 0;
  std::vector<std::string> choices;
  Completes completes = Completes::nothing;
  bool repeatable = false;
  /// If set, the value may be left out, and is then this. One that is given must follow '='.
  std::string implied;

  bool needs_value() const { return !value.empty() && implied.empty(); }
};

struct Operand {
  std::string name;
  std::string help;
  std::vector<std::string> choices;
  Completes completes = Completes::nothing;
  bool required = true;
  bool repeatable = false;
};

struct Example {
  std::string purpose;
  std::string command;
};

/// A parsed command line. Options and operands are looked up by name; a flag's value is "1".
struct Arguments {
  std::map<std::string, std::vector<std::string>, std::less<>> values;
  /// For a command that takes a program: its name and arguments, untouched.
  std::vector<std::string> program;

  bool has(std::string_view name) const { return values.contains(name); }
  std::vector<std::string> all(std::string_view name) const {
    return has(name) ? values.find(name)->second : std::vector<std::string>{};
  }
  std::optional<std::string> get(std::string_view name) const {
    return has(name) ? std::optional{values.find(name)->second.back()} : std::nullopt;
  }
};

struct Command {
  std::string name;
  /// One line, without a full stop.
  std::string summary;
  /// Paragraphs.
  std::vector<std::string> description;
  std::vector<Option> options;
  std::vector<Operand> operands;
  /// The options are followed by another program's command line.
  bool takes_program = false;
  std::vector<Example> examples;
  /// Returns the exit status. An error is printed as "verbena: WHY".
  Result<int> (*run)(const Arguments&) = nullptr;
  /// Left out of the overview, the manual and the completions.
  bool hidden = false;
};

/// "--output FILE", after "-o, " if it has a letter.
std::string spelling(const Option& option);
/// "verbena report [OPTION...] CAPTURE"
std::string synopsis(const Command& command);
/// Its own options, and --help.
std::vector<Option> options_of(const Command& command);
std::string joined(const std::vector<std::string>& words, std::string_view separator);

}  // namespace verbena::cli
