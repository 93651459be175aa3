#include "cli/commands.h"
#include "cli/quoting.h"
#include "cli/terminal.h"

namespace verbena::cli {
namespace {

std::string first_sentence(const std::string& help) {
  const std::string sentence = help.substr(0, help.find(". "));
  return sentence.ends_with('.') ? sentence.substr(0, sentence.size() - 1) : sentence;
}

/// How one shell spells each kind of value to offer.
struct Offers {
  const char *before_choices, *after_choices, *file, *folder, *interface, *nothing;

  std::string operator()(const auto& part) const {
    if (!part.choices.empty()) return before_choices + joined(part.choices, " ") + after_choices;
    switch (part.completes) {
      case Completes::file: return file;
      case Completes::folder: return folder;
      case Completes::interface: return interface;
      default: return nothing;
    }
  }
};

std::vector<std::string> forms_of(const Option& option) {
  if (option.letter == 0) return {"--" + option.name};
  return {"--" + option.name, {'-', option.letter}};
}

std::string bash_case(const Command& command) {
  const Offers offer{"_verbena_words '",      "'", "_filedir", "_filedir -d",
                     "_available_interfaces", ":"};
  std::string text = fmt::format("  {})\n    case $prev in\n", command.name);
  std::vector<std::string> names;
  std::vector<std::string> with_value;
  for (const Option& option : options_of(command)) {
    names.push_back("--" + option.name);
    if (option.value.empty()) continue;
    if (option.needs_value()) with_value.push_back(joined(forms_of(option), " "));
    text += fmt::format("    {}) {}value={} ;;\n", joined(forms_of(option), " | "),
                        option.needs_value() ? "" : "$split && ", quoted_for_sh(offer(option)));
  }
  text += "    esac\n";
  if (command.takes_program)
    text += fmt::format("    _verbena_program '{}' && return\n", joined(with_value, " "));
  const std::string operand = command.operands.empty() ? "" : offer(command.operands[0]);
  return text + fmt::format("    options='{}' operand={}\n    ;;\n", joined(names, " "),
                            quoted_for_sh(operand));
}

std::string bash_completion() {
  std::vector<std::string> names;
  std::string cases;
  for (const Command& command : listed_commands()) {
    names.push_back(command.name);
    cases += bash_case(command);
  }
  return fmt::format(
      R"sh(_verbena_words() {{ mapfile -t COMPREPLY < <(compgen -W "$1" -- "$cur"); }}

# Completes another program's command line, once the cursor is past our options.
_verbena_program() {{
  local i
  for ((i = 2; i <= COMP_CWORD; i++)); do
    if [[ ${{COMP_WORDS[i]}} == -- ]] && ((i < COMP_CWORD)); then
      _command_offset $((i + 1))
      return 0
    elif [[ " $1 " == *" ${{COMP_WORDS[i]}} "* ]]; then
      [[ ${{COMP_WORDS[++i]}} != = ]] || ((++i))
    elif [[ ${{COMP_WORDS[i]}} == = ]]; then
      ((++i))
    elif [[ ${{COMP_WORDS[i]}} != -* ]]; then
      _command_offset "$i"
      return 0
    fi
  done
  return 1
}}

_verbena() {{
  local cur prev words cword split value='' options='' operand=''
  _init_completion -s || return
  ((cword > 1)) || {{ _verbena_words '{} --help --version'; return; }}
  case ${{words[1]}} in
{}  esac
  if [[ $value ]]; then
    eval "$value"
  elif [[ $cur == -* || -z $operand ]]; then
    _verbena_words "$options"
  else
    eval "$operand"
  fi
}}
complete -F _verbena verbena
)sh",
      joined(names, " "), cases);
}

std::string zsh_case(const Command& command) {
  const Offers offer{"(", ")", "_files", "_files -/", "_net_interfaces", " "};
  std::vector<std::string> specs;
  for (const Option& option : options_of(command)) {
    const std::string help = escaped(first_sentence(option.help), R"([]:\)");
    const bool has_value = !option.value.empty();
    for (const std::string& form : forms_of(option))
      specs.push_back(fmt::format(
          "{}{}{}[{}]{}", option.repeatable ? "*" : "", form,
          !has_value || form[1] != '-' ? ""
          : option.needs_value()       ? "="
                                       : "=-",
          help, has_value ? ":" + escaped(option.value, ":") + ":" + offer(option) : ""));
  }
  for (const Operand& operand : command.operands)
    specs.push_back((operand.repeatable ? "*:" : ":") + operand.name + ":" + offer(operand));
  if (command.takes_program)
    specs.insert(specs.end(), {"(-):program: _command_names -e", "*::argument: _normal"});
  for (std::string& spec : specs) spec = quoted_for_sh(spec);
  return fmt::format("  {})\n    _arguments -S \\\n      {}\n    ;;\n", command.name,
                     joined(specs, " \\\n      "));
}

std::string zsh_completion() {
  std::string names;
  std::string cases;
  for (const Command& command : listed_commands()) {
    names += fmt::format("      {}\n", quoted_for_sh(command.name + ":" + command.summary));
    cases += zsh_case(command);
  }
  return fmt::format(R"sh(#compdef verbena

_verbena() {{
  if ((CURRENT == 2)); then
    local -a subcommands=(
{}    )
    _describe command subcommands
    return
  fi
  shift words
  ((CURRENT--))
  case $words[1] in
{}  esac
}}

if [[ $funcstack[1] == _verbena ]]; then _verbena "$@"; else compdef _verbena verbena; fi
)sh",
                     names, cases);
}

std::string fish_completion() {
  const Offers offer{
      " -a '", "'", " -F", " -a '(__fish_complete_directories)'", " -a '(__fish_print_interfaces)'",
      ""};
  std::string text = "complete -c verbena -f\n";
  for (const Command& command : listed_commands()) {
    text += fmt::format("complete -c verbena -n __fish_use_subcommand -a {} -d {}\n", command.name,
                        quoted_for_fish(command.summary));
    const std::string rule =
        fmt::format("complete -c verbena -n '__fish_seen_subcommand_from {}'", command.name);
    std::vector<std::string> with_value;
    for (const Option& option : options_of(command)) {
      text += rule + " -l " + option.name;
      if (option.letter != 0) text += fmt::format(" -s {}", option.letter);
      if (option.needs_value()) {
        text += (option.completes == Completes::file ? " -r" : " -x") + offer(option);
        with_value.push_back(joined(forms_of(option), " "));
      } else if (!option.value.empty()) {
        text += offer(option);
      }
      text += " -d " + quoted_for_fish(first_sentence(option.help)) + "\n";
    }
    for (const Operand& operand : command.operands) text += rule + offer(operand) + "\n";
    // Without the lone dash, fish's helper takes our long options for its own.
    if (command.takes_program)
      text += fmt::format("{} -a '(__fish_complete_subcommand --fcs-skip=2 - {})'\n", rule,
                          joined(with_value, " "));
  }
  return text;
}

Result<int> print_completion(const Arguments& arguments) {
  const std::string shell = *arguments.get("SHELL");
  TRY(print(shell == "bash"  ? bash_completion()
            : shell == "zsh" ? zsh_completion()
                             : fish_completion()));
  return 0;
}

}  // namespace

Command completion_command() {
  return {
      .name = "completion",
      .summary = "Print the completion script for a shell",
      .description = {"An installed verbena has these scripts in place already. The one for bash "
                      "needs the bash-completion package."},
      .operands = {{.name = "SHELL",
                    .help = "bash, zsh or fish.",
                    .choices = {"bash", "zsh", "fish"}}},
      .examples = {{"In bash", "source <(verbena completion bash)"},
                   {"In fish", "verbena completion fish | source"}},
      .run = print_completion,
  };
}

}  // namespace verbena::cli
