#pragma once

// The daemon's one thread of control. It is bare epoll, since ibsim's preloaded library takes over
// read, write, poll, ioctl and close for every descriptor from 1024 up, which event libraries use.

#include <functional>
#include <mutex>
#include <vector>

#include "base/fd.h"
#include "base/time.h"

namespace verbena::acm {

class EventLoop {
 public:
  /// Calls `on_ready` with epoll's events for as long as it lives. `on_ready` may destroy it, as
  /// its last act, and must bear a call when nothing is ready.
  class Watch {
   public:
    Watch(EventLoop& loop, int fd, std::function<void(std::uint32_t)> on_ready);
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;
    ~Watch();

    /// At first it waits for EPOLLIN.
    void wait_for(std::uint32_t events);

   private:
    friend EventLoop;
    void control(int operation, std::uint32_t events);

    EventLoop& loop_;
    int fd_;
    std::uint32_t events_ = 0;
    std::function<void(std::uint32_t)> on_ready_;
  };

  /// Throws std::system_error.
  EventLoop();

  /// Runs `task` in the loop's thread, soon. Any thread may call this.
  void post(std::function<void()> task);

  /// Handles what is ready, after waiting for it until `deadline` at the latest.
  void run_once(Time deadline);

 private:
  void run_posted();

  Fd epoll_, doorbell_;
  /// By descriptor.
  std::vector<Watch*> watches_;
  Watch doorbell_watch_;
  std::mutex mutex_;
  std::vector<std::function<void()>> posted_;
};

}  // namespace verbena::acm
