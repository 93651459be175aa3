#pragma once

// A failure is worded as "the cause; what to do". JSON lines give the two parts separately.

#include <fmt/core.h>

#include <string_view>

namespace verbena::trace {

/// The first three are failures: a refused call, a work request, and a step of a connection.
enum class Topic {
  call,
  completion,
  connection_failure,
  connection,
  qp,
  network,
  node,
  path,
  fault
};

/// Whether VERBENA_TRACE asks for a trace.
bool enabled();

/// Writes one line of the trace, to standard error or to VERBENA_TRACE_FILE.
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
