// Ways to disturb a thread that is blocked in a call.
#pragma once

#include <pthread.h>

#include <csignal>
#include <thread>

#include "scenario.h"

namespace differential {

// Signals the constructing thread again and again, so that one lands while it is blocked.
class Interruptions {
 public:
  explicit Interruptions(int flags) {
    struct sigaction action{};
    action.sa_handler = [](int) {};
    action.sa_flags = flags;
    sigaction(SIGUSR1, &action, nullptr);
    sender_ = std::jthread{[target = pthread_self()](const std::stop_token& stop) {
      for (; !stop.stop_requested(); pause_ms(10)) pthread_kill(target, SIGUSR1);
    }};
  }

 private:
  std::jthread sender_;
};

inline void show_cancellation(Body blocking_call) {
  const auto start = [](void* call) -> void* {
    (*static_cast<Body*>(call))();
    return nullptr;
  };
  pthread_t thread{};
  MUST(pthread_create(&thread, nullptr, start, &blocking_call));
  pause_ms(moment_ms);
  pthread_cancel(thread);
  void* result = nullptr;
  pthread_join(thread, &result);
  SHOW(result == PTHREAD_CANCELED);
}

}  // namespace differential
