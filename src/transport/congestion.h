#pragma once

#include <algorithm>
#include <cstdint>

#include "base/time.h"
#include "wire/ids.h"

namespace verbena::transport {

/// How much a requester may have in flight on a lossy path, and how long it waits for an answer:
/// slow start, additive increase and multiplicative decrease, over a smoothed round-trip time.
///
/// A peer in software is often silent only because it is not running. So a timeout sends one packet
/// again, as a probe, and the answer shows whether anything was lost.
class Congestion {
 public:
  /// In packets.
  std::uint32_t window() const { return probing_ ? 1 : window_; }
  Duration retry_interval() const;

  bool is_timing() const { return timed_since_ != never; }
  /// For a packet that is sent for the first time and asks for an answer.
  void start_timing(Psn psn, Time now);
  bool ends_timing(Psn unacknowledged) const {
    return is_timing() && timed_psn_.precedes(unacknowledged);
  }
  void end_timing(Time now);

  /// For each response that acknowledges anything. `overtook`: more than was sent again.
  void on_acknowledged(std::uint32_t packets, bool overtook);
  void on_loss();
  void on_timeout();

 private:
  static constexpr std::uint32_t smallest_window = 2, first_window = 32, largest_window = 1024;
  static constexpr Duration first_interval = 10ms, shortest_interval = 1ms,
                            longest_interval = 500ms;

  std::uint32_t window_ = first_window;
  std::uint32_t threshold_ = largest_window;
  std::uint32_t acknowledged_in_window_ = 0;
  std::uint8_t backoff_ = 0;
  bool probing_ = false;
  Psn timed_psn_;
  Time timed_since_ = never;
  Duration smoothed_{}, deviation_{};
};

}  // namespace verbena::transport
