#pragma once

#include <fmt/core.h>

#include <string_view>

namespace verbena::trace {

enum class Topic { call, connection, completion, network, node, path, fault };

/// Whether VERBENA_TRACE is set in the environment.
bool enabled();

/// Writes one line of the trace to standard error.
void write(Topic topic, std::string_view text);

/// Writes one line to standard error even when tracing is off, unless it repeats the last one.
void tell_user(std::string_view text);

}  // namespace verbena::trace

/// Traces a step or the cause of a failure. The arguments are not evaluated when tracing is off.
#define VERBENA_TRACE(topic, ...)                                 \
  do {                                                            \
    if (::verbena::trace::enabled()) [[unlikely]]                 \
      ::verbena::trace::write(topic, ::fmt::format(__VA_ARGS__)); \
  } while (false)
