#pragma once

#include "cli/command.h"

namespace verbena::cli {

/// The text of --help, styled for standard output.
std::string help_for(const Command& command);

}  // namespace verbena::cli
