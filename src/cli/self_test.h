#pragma once

#include "cli/launch.h"
#include "net/interfaces.h"

namespace verbena::cli {

/// Runs verbena-self-test in that environment, on a node of its own and without the network or
/// faults. Returns what it did.
Result<std::string> run_self_test(const Variables& environment,
                                  const std::vector<net::LocalAddress>& addresses);

}  // namespace verbena::cli
