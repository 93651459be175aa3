#pragma once

#include <pthread.h>

#include <utility>

#include "base/abi.h"

namespace verbena::rsocket {

/// Spans one call from the program. Locks are held across system calls, so the thread can be
/// cancelled only while it sleeps.
class Call {
 public:
  Call() : outer_(std::exchange(current_, this)) {
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state_);
  }
  Call(const Call&) = delete;
  ~Call() {
    pthread_setcancelstate(cancel_state_, nullptr);
    current_ = outer_;
  }

  /// Whether this thread may hold one of our locks, as when a signal handler interrupts a call.
  static bool in_progress() { return current_ != nullptr; }

  /// Runs `system_call`, which may sleep, as if outside the call. No lock may be held.
  static int sleep_in(auto system_call) {
    Call* const call = std::exchange(current_, nullptr);
    pthread_setcancelstate(call->cancel_state_, nullptr);
    const int result = system_call();
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, nullptr);
    current_ = call;
    return result;
  }

 private:
  static inline thread_local Call* current_ = nullptr;
  Call* outer_;
  int cancel_state_ = 0;
};

/// The body of a C entry point: 0 or the value, or -1 with errno set.
template <class Value = int, class Body>
Value enter(const char* name, Body&& body) {
  const Call call;
  return adapt(
      name, body, [](auto value) { return static_cast<Value>(value); },
      [](int) { return static_cast<Value>(-1); });
}

}  // namespace verbena::rsocket
