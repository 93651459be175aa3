#pragma once

#include <map>

#include "report/tracker.h"
#include "report/verdict.h"

namespace verbena::report {

/// Totals over every connection, in memory that does not grow with their number.
class Summary {
 public:
  void add(const Verdict& verdict);

  std::uint64_t connections() const { return connections_; }
  std::uint64_t count(Health health) const { return by_health_[raw(health)]; }
  /// How many connections took each time, rounded to three figures.
  const std::map<Duration, std::uint64_t>& setup_times() const { return setup_times_; }

  /// "3 connections: 2 disconnected, 1 rejected"
  std::string outcomes() const;
  /// "median 1.20 ms, 99th percentile ...". Empty if none was set up.
  std::string setup_time() const;

 private:
  Duration percentile(unsigned percent) const;

  std::uint64_t connections_ = 0;
  std::uint64_t set_up_ = 0;
  std::array<std::uint64_t, outcome_count> by_outcome_{};
  std::array<std::uint64_t, raw(Health::failed) + 1> by_health_{};
  std::map<Duration, std::uint64_t> setup_times_;
};

/// "29 frames, 29 of them RoCEv2, over 31.2 ms"
std::string in_words(const Census& census);
/// What keeps the report from being complete, and what to do about it.
/// `read_error` is why reading stopped early, if it did.
std::vector<std::string> caveats(const Census& census, bool ends_abruptly,
                                 std::string_view read_error = {});

}  // namespace verbena::report
