#include "cli/fault_options.h"

#include "base/random.h"
#include "base/trace.h"
#include "fault/spec.h"

namespace verbena::cli {

Option seed_option() {
  return {.name = "seed",
          .value = "N",
          .help =
              "Replay the faults that are left to chance. Without it, a seed is chosen and "
              "printed."};
}

std::optional<std::string> choose_seed(std::string_view specs) {
  if (!fault::parse_plan(specs).transform(fault::uses_chance).value_or(false)) return std::nullopt;
  const std::uint32_t seed = Random::from_system().next();
  trace::tell_user(fmt::format("to replay these faults, add --seed {}", seed));
  return std::to_string(seed);
}

}  // namespace verbena::cli
