#pragma once

// What `verbena run` and `verbena env` have in common: the options, and the environment for them.

#include "cli/command.h"

namespace verbena::cli {

struct Variable {
  std::string name;
  std::string value;
};
using Variables = std::vector<Variable>;

/// Whether the environment is for a descendant of this process, whose own LD_PRELOAD and the like
/// are then kept, or for somewhere else.
enum class Destination { here, elsewhere };

std::vector<Option> launch_options();

/// Whether this user can open an RDMA device of the kernel's, which `--device auto` then chooses.
bool kernel_has_a_device();

/// The variables that put a program under verbena. An option that is not given keeps the value
/// that our own environment has for it.
Result<Variables> launch_environment(const Arguments& arguments, Destination destination);

}  // namespace verbena::cli
