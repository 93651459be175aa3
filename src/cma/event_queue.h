#pragma once

#include "cma/id.h"

namespace verbena::cma {

/// The events of one channel, and the IDs that report to it. `Agent::close` must empty it before
/// it is destroyed.
class EventQueue {
 public:
  EventQueue() = default;
  EventQueue(const EventQueue&) = delete;
  EventQueue& operator=(const EventQueue&) = delete;
  virtual ~EventQueue() = default;

  bool empty() const { return events_.empty(); }

 private:
  friend class Agent;

  /// Neither may call the agent. An event is complete only when the agent's call has returned.
  virtual void on_added() {}
  virtual void on_removed() {}

  void add(QueuedEvent& event) {
    events_.push_back(event);
    on_added();
  }

  List<QueuedEvent, EventQueue> events_;
  List<Id, EventQueue> ids_;
};

}  // namespace verbena::cma
