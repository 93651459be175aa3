#pragma once

#include <atomic>
#include <memory>

#include "base/fd.h"
#include "engine/progress.h"

namespace verbena::engine {

/// The descriptor of an event channel, and the way to block on it. The owner keeps the queue and
/// its lock. The descriptor is readable exactly while an event is queued, and O_NONBLOCK counts.
class EventSignal {
 public:
  static Result<std::unique_ptr<EventSignal>> create(Progress& progress);
  EventSignal(Progress& progress, Fd event);

  int descriptor() const { return event_.get(); }

  /// Under the queue's lock, after adding an event.
  void raise();
  /// Under the queue's lock, after removing events.
  void settle(bool queue_is_empty);

  /// With no lock held. Moves packets, then sleeps, until `take` returns true. `take` locks the
  /// queue, and if it is not empty removes an event and calls `settle`. Fails with EAGAIN or EINTR
  /// as reading the kernel's descriptor does, and is a cancellation point.
  template <class Take>
  Result<> wait(Take take) {
    for (bool first = true;; first = false) {
      TRY(await(first));
      if (take()) return {};
    }
  }

  /// After a call whose answer will come on this channel. Unless the program is in the habit of
  /// blocking in `wait`, it may now sleep in poll or epoll, and peers must know to wake it.
  void expect_event() {
    if (!waits_here_.load(std::memory_order_relaxed)) progress_.expect_sleep();
  }

 private:
  Result<> await(bool first);
  Result<> sleep();
  void make_readable();
  /// A program that blocks here is working through a long queue, so it needs no edge for epoll.
  bool is_being_drained() const {
    return waits_here_.load(std::memory_order_relaxed) != 0 &&
           streak_.load(std::memory_order_relaxed) >= long_streak;
  }

  static constexpr unsigned long_streak = 8;

  Progress& progress_;
  Fd event_;
  std::uint32_t wake_bit_;
  bool readable_ = false;
  std::atomic<bool> queued_{false};
  /// Removals since the queue was last empty.
  std::atomic<unsigned> streak_{0};
  std::atomic<unsigned> sleepers_{0};
  /// Falls to 0 once events have been found waiting a few times in a row, as they are after epoll.
  std::atomic<unsigned> waits_here_{0};
};

}  // namespace verbena::engine
