#pragma once

#include <boost/circular_buffer.hpp>

#include "base/trace.h"
#include "engine/event_signal.h"

namespace verbena::ibverbs {

/// The events behind a descriptor. Safe from any thread.
template <class Event>
class EventQueue {
 public:
  explicit EventQueue(std::unique_ptr<engine::EventSignal> signal)
      : state_(std::make_shared<State>(std::move(signal))) {}

  engine::EventSignal& signal() { return *state_->signal; }

  /// Never throws, since the work that it reports has been done.
  void push(const Event& event) try {
    const std::lock_guard lock{state_->mutex};
    auto& events = state_->events;
    if (events.full()) events.set_capacity(2 * events.size());
    events.push_back(event);
    state_->signal->raise();
  } catch (const std::bad_alloc&) {
    trace::tell_user("out of memory: an event was lost");
  }

  /// Blocks as the descriptor says. `receive` runs under the lock, so before any `discard` returns.
  template <class Receive>
  Result<> pop(Receive receive) {
    // Programs close the device or the channel under a thread that is still blocked here.
    const std::shared_ptr<State> state = state_;
    return state->signal->wait([&] {
      const std::lock_guard lock{state->mutex};
      if (state->events.empty()) return false;
      receive(state->events.front());
      state->events.pop_front();
      state->signal->settle(state->events.empty());
      return true;
    });
  }

  template <class Matches>
  void discard(Matches matches) {
    const std::lock_guard lock{state_->mutex};
    auto& events = state_->events;
    if (events.empty()) return;
    events.erase(std::remove_if(events.begin(), events.end(), matches), events.end());
    state_->signal->settle(events.empty());
  }

 private:
  struct State {
    explicit State(std::unique_ptr<engine::EventSignal> made) : signal(std::move(made)) {}
    std::unique_ptr<engine::EventSignal> signal;
    Mutex mutex;
    boost::circular_buffer<Event> events{64};
  };

  std::shared_ptr<State> state_;
};

}  // namespace verbena::ibverbs
