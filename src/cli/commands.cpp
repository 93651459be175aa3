#include "cli/commands.h"

namespace verbena::cli {

Command overview() {
  return {
      .summary = "Run RDMA programs without RDMA hardware, root or a kernel module",
      .description = {"Verbena is the RDMA connection stack in user space. It gives unmodified "
                      "programs its own librdmacm and libibverbs, with a software device, "
                      "verbena0, under them."},
      .options = {{.name = "version", .help = "Show the version.", .letter = 'V'}},
      .examples = {{"Start a server", "verbena run -- rping -s -v"},
                   {"Connect to it", "verbena run -- rping -c -a 127.0.0.1 -v -C 3"},
                   {"Learn about a command", "verbena run --help"}},
  };
}

const std::vector<Command>& all_commands() {
  static const std::vector<Command> commands{
      run_command(),    env_command(), fault_command(),   report_command(),     ls_command(),
      doctor_command(), acm_command(), resolve_command(), completion_command(), manual_command(),
  };
  return commands;
}

std::vector<Command> listed_commands() {
  std::vector<Command> listed = all_commands();
  std::erase_if(listed, [](const Command& command) { return command.hidden; });
  return listed;
}

}  // namespace verbena::cli
