#pragma once

#include "cli/command.h"

namespace verbena::cli {

/// Parses the words after the command's name. With --help, the result has only "help".
Result<Arguments> parse(const Command& command, std::vector<std::string> words);

}  // namespace verbena::cli
