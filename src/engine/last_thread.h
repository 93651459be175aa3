#pragma once

namespace verbena::engine {

/// A process whose main thread calls pthread_exit ends with its last thread. After this call,
/// verbena's own threads do not count.
void end_with_the_programs_threads();

}  // namespace verbena::engine
