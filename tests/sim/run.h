#pragma once

#include <fmt/core.h>

#include <map>
#include <stdexcept>
#include <string>

#include "base/random.h"
#include "base/result.h"
#include "base/time.h"

namespace verbena::sim {

/// A broken promise. It ends the run.
struct Violation : std::runtime_error {
  using runtime_error::runtime_error;
};

template <class... Args>
void require(bool holds, fmt::format_string<Args...> otherwise, Args&&... args) {
  if (!holds) throw Violation{fmt::format(otherwise, std::forward<Args>(args)...)};
}

inline void require(const Result<>& outcome) {
  if (!outcome) throw Violation{outcome.error().why};
}

/// How often each thing of interest happened. The names are string literals.
using Tally = std::map<std::string_view, std::uint64_t>;

/// What every part of one simulated run shares: its time, and its only source of chance.
struct Run {
  Random random;
  bool verbose;
  Time now;
  Tally tally;

  template <class... Args>
  void log(fmt::format_string<Args...> line, Args&&... args) const {
    if (!verbose) return;
    fmt::print("{:12.6f} {}\n", std::chrono::duration<double>(now.time_since_epoch()).count(),
               fmt::format(line, std::forward<Args>(args)...));
  }

  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[random.below(choices.size())];
  }
  Duration up_to(Duration limit) { return limit / 1024 * random.below(1025); }
};

}  // namespace verbena::sim
