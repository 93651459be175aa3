#pragma once

#include <boost/intrusive/set.hpp>

#include "base/time.h"

namespace verbena {

/// Base class of something with one deadline. It leaves its queue when destroyed.
class Timed : public boost::intrusive::set_base_hook<
                  boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
 public:
  Time deadline() const { return is_linked() ? deadline_ : never; }
  void cancel_deadline() { unlink(); }
  friend bool operator<(const Timed& a, const Timed& b) { return a.deadline_ < b.deadline_; }

 private:
  template <class>
  friend class TimerQueue;
  Time deadline_;
};

/// Orders objects derived from Timed by deadline, without allocating. It reads no clock.
template <class T>
class TimerQueue {
 public:
  void schedule(T& item, Time deadline) {
    Timed& timed = item;
    timed.unlink();
    timed.deadline_ = deadline;
    // New deadlines are nearly always the latest, which makes this hint constant-time.
    if (deadline != never) items_.insert(items_.end(), timed);
  }

  Time deadline() const { return items_.empty() ? never : items_.begin()->deadline_; }

  /// Removes and returns the earliest item that is due, or null.
  T* pop_due(Time now) {
    if (deadline() > now) return nullptr;
    Timed& first = *items_.begin();
    first.unlink();
    return static_cast<T*>(&first);
  }

 private:
  boost::intrusive::multiset<Timed, boost::intrusive::constant_time_size<false>> items_;
};

}  // namespace verbena
