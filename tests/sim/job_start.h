#pragma once

#include <cstddef>

namespace verbena::sim {

/// Prints how long a job on that many hosts waits for its paths, with and without the cache.
/// Throws a Violation if a path is wrong, or the cache asks the SA for more than it needs.
void simulate_job_start(std::size_t hosts);

}  // namespace verbena::sim
