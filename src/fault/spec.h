#pragma once

// The language of --fault, which docs/faults.md describes.

#include <vector>

#include "base/result.h"
#include "fault/rule.h"

namespace verbena::fault {

using Plan = std::vector<Rule>;

/// Reads specs that commas separate. "none" has no rule. An error ends with an example.
Result<Plan> parse_plan(std::string_view text);
Result<std::uint64_t> parse_seed(std::string_view text);

/// Whether the seed matters.
bool uses_chance(const Plan& plan);

}  // namespace verbena::fault
