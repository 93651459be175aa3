#pragma once

#include <string>
#include <vector>

#include "report/connection.h"

namespace verbena::report {

enum class Outcome : std::uint8_t {
  disconnected,
  connected,
  resolved,
  data_only,
  /// The capture ends too soon to tell.
  pending,
  rejected,
  unanswered,
  broken,
};
inline constexpr std::size_t outcome_count = raw(Outcome::broken) + 1;

std::string_view name(Outcome outcome);

enum class Health : std::uint8_t { good, troubled, failed };

struct Verdict {
  Outcome outcome = Outcome::pending;
  Health health = Health::good;
  /// From the first REQ to the first RTU, or from a SIDR_REQ to its answer.
  std::optional<Duration> setup_time;
  /// CM requests and replies that were sent again.
  std::uint32_t retries = 0;
  std::uint64_t bytes = 0;
  /// Sentences, the cause of any failure first. Bytes from the capture are escaped for a terminal.
  std::vector<std::string> findings;
};

/// `now` is how far the capture goes.
Verdict judge(const Connection& connection, Duration now);

}  // namespace verbena::report
