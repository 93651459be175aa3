#include "cli/commands.h"
#include "cli/launch.h"
#include "cli/quoting.h"
#include "cli/terminal.h"

namespace verbena::cli {
namespace {

Result<std::string> assignment(const Variable& variable, const std::string& format) {
  const auto& [name, value] = variable;
  if (format == "sh") return fmt::format("export {}={};\n", name, quoted_for_sh(value));
  if (format == "fish") return fmt::format("set -gx {} {};\n", name, quoted_for_fish(value));
  if (format == "systemd")
    return fmt::format("Environment={}\n", quoted_for_systemd(name + "=" + value));
  if (value.find_first_of("\r\n") != std::string::npos)
    return fail(EINVAL, "{} has a line break, which --format plain cannot express", name);
  return fmt::format("{}={}\n", name, value);
}

Result<int> print_environment(const Arguments& arguments) {
  const std::string format = arguments.get("format").value_or("sh");
  const auto destination = format == "systemd" ? Destination::elsewhere : Destination::here;
  std::string text;
  for (const Variable& variable : TRY(launch_environment(arguments, destination)))
    text += TRY(assignment(variable, format));
  TRY(print(text));
  return 0;
}

}  // namespace

Command env_command() {
  std::vector<Option> options = launch_options();
  options.push_back({.name = "format",
                     .value = "FORMAT",
                     .help = "sh (the default; also for bash and zsh), fish, systemd, or plain "
                             "for NAME=VALUE lines without quoting.",
                     .choices = {"sh", "fish", "systemd", "plain"}});
  return {
      .name = "env",
      .summary = "Print the environment that `verbena run` sets",
      .description = {"Use it where a program cannot be started through `verbena run`. What "
                      "LD_PRELOAD, LD_LIBRARY_PATH and ASAN_OPTIONS already hold is kept, except "
                      "in the systemd format."},
      .options = options,
      .examples = {{"Put everything that this shell starts under verbena",
                    R"sh(eval "$(verbena env)")sh"},
                   {"Print lines for the [Service] section of a unit",
                    "verbena env --format systemd"},
                   {"Cover the later steps of a GitHub Actions job",
                    R"(verbena env --format plain >> "$GITHUB_ENV")"}},
      .run = print_environment,
  };
}

}  // namespace verbena::cli
