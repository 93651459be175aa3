#include "transport/congestion.h"

#include <utility>

namespace verbena::transport {

Duration Congestion::retry_interval() const {
  const Duration base =
      smoothed_ == 0s ? first_interval : std::max(smoothed_ + 4 * deviation_, shortest_interval);
  return std::min(base * (1 << backoff_), longest_interval);
}

void Congestion::start_timing(Psn psn, Time now) {
  timed_psn_ = psn;
  timed_since_ = now;
}

// RFC 6298.
void Congestion::end_timing(Time now) {
  const Duration sample = now - timed_since_;
  timed_since_ = never;
  if (smoothed_ == 0s) {
    smoothed_ = sample;
    deviation_ = sample / 2;
  } else {
    deviation_ += (std::chrono::abs(smoothed_ - sample) - deviation_) / 4;
    smoothed_ += (sample - smoothed_) / 8;
  }
}

void Congestion::on_acknowledged(std::uint32_t packets, bool overtook) {
  // The longer wait stays until an answer comes within it.
  if (probing_ && !overtook) return on_loss();
  if (!std::exchange(probing_, false)) backoff_ = 0;
  if (window_ < threshold_) {
    window_ = std::min(window_ + packets, threshold_);
    return;
  }
  acknowledged_in_window_ += packets;
  if (acknowledged_in_window_ >= window_) {
    acknowledged_in_window_ = 0;
    window_ = std::min(window_ + 1, largest_window);
  }
}

void Congestion::on_loss() {
  probing_ = false;
  window_ = threshold_ = std::max(window_ / 2, smallest_window);
  // The answer to a packet that is sent twice says nothing of the round-trip time.
  timed_since_ = never;
}

void Congestion::on_timeout() {
  constexpr std::uint8_t most_doublings = 10;
  probing_ = true;
  backoff_ = std::min<std::uint8_t>(backoff_ + 1, most_doublings);
}

}  // namespace verbena::transport
