#pragma once

#include "cli/command.h"

namespace verbena::cli {

// Each is defined in the file of its name, and listed in commands.cpp.
Command acm_command();
Command completion_command();
Command doctor_command();
Command env_command();
Command ls_command();
Command fault_command();
Command manual_command();
Command report_command();
Command resolve_command();
Command run_command();

/// `verbena` itself, whose name is empty.
Command overview();
const std::vector<Command>& all_commands();
/// Those that are not hidden.
std::vector<Command> listed_commands();

}  // namespace verbena::cli
