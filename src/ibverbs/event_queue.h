#pragma once

#include <boost/container/deque.hpp>

#include "engine/event_signal.h"

namespace verbena::ibverbs {

/// The events behind a descriptor. Safe from any thread.
template <class Event>
class EventQueue {
 public:
  explicit EventQueue(std::unique_ptr<engine::EventSignal> signal) : signal_(std::move(signal)) {}

  engine::EventSignal& signal() { return *signal_; }

  void push(const Event& event) {
    const std::lock_guard lock{mutex_};
    events_.push_back(event);
    signal_->raise();
  }

  /// Blocks as the descriptor says. `receive` runs under the lock, so before any `discard` returns.
  template <class Receive>
  Result<> pop(Receive receive) {
    return signal_->wait([&] {
      const std::lock_guard lock{mutex_};
      if (events_.empty()) return false;
      receive(events_.front());
      events_.pop_front();
      signal_->settle(events_.empty());
      return true;
    });
  }

  template <class Matches>
  void discard(Matches matches) {
    const std::lock_guard lock{mutex_};
    if (events_.empty()) return;
    events_.erase(std::remove_if(events_.begin(), events_.end(), matches), events_.end());
    signal_->settle(events_.empty());
  }

 private:
  std::unique_ptr<engine::EventSignal> signal_;
  Mutex mutex_;
  boost::container::deque<Event> events_;
};

}  // namespace verbena::ibverbs
