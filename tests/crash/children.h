#pragma once

// This process's children, and the watchers that it inherits from them. Nothing else is signalled.

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

namespace crash::children {

pid_t start(const std::function<void()>& body);
/// These two return once the signal has had its effect.
void kill(pid_t child);
void stop(pid_t child);
void resume(pid_t child);

/// Ends the test if a child has failed. False once none is left.
bool check();

/// The watcher in the network namespace that this file names, or 0.
pid_t watcher_in(const std::string& network);

std::size_t descriptors_of(pid_t child);
std::vector<std::string> shared_mappings_of(pid_t child);

}  // namespace crash::children
