#pragma once

#include <infiniband/verbs.h>

namespace verbena::verbs {

/// Hears of a QP's, CQ's or SRQ's asynchronous events, with that object's lock held.
class Observer {
 public:
  virtual void on_event(ibv_event_type event) = 0;

 protected:
  ~Observer() = default;
};

}  // namespace verbena::verbs
