#pragma once

#include <pthread.h>

#include <functional>
#include <string_view>

#include "base/result.h"

namespace verbena {

/// Begins the name of each thread of ours that never ends. No program's name has a slash.
inline constexpr std::string_view lasting_thread_prefix = "verbena/";

/// Starts a detached thread on which every signal is blocked, so that none meant for the program
/// lands there.
Result<> start_thread(const char* name, std::function<void()> body);

/// While one exists, this thread passes cancellation points without being cancelled.
class Uncancellable {
 public:
  Uncancellable() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &previous_); }
  Uncancellable(const Uncancellable&) = delete;
  ~Uncancellable() { pthread_setcancelstate(previous_, nullptr); }

 private:
  int previous_ = 0;
};

}  // namespace verbena
