#pragma once

// What `verbena run --fault` and `verbena fault` have in common.

#include "cli/command.h"

namespace verbena::cli {

Option seed_option();
/// A new seed, which the user is told, if the specs leave anything to chance.
std::optional<std::string> choose_seed(std::string_view specs);

}  // namespace verbena::cli
