#pragma once

#include <chrono>

namespace verbena {

using namespace std::chrono_literals;

using Duration = std::chrono::nanoseconds;
/// A point on the monotonic clock, or on a simulator's virtual one.
using Time = std::chrono::time_point<std::chrono::steady_clock, Duration>;

/// The deadline of something that has none.
inline constexpr Time never = Time::max();

/// InfiniBand states timeouts as an exponent: 4.096 µs times two to its power.
constexpr Duration ib_timeout(unsigned exponent) { return Duration{4096LL << (exponent & 31)}; }

}  // namespace verbena
