#pragma once

#include <pthread.h>

#include <atomic>
#include <boost/unordered/unordered_flat_map.hpp>
#include <functional>
#include <memory>

#include "base/fd.h"
#include "base/mutex.h"
#include "base/time.h"

namespace verbena::engine {

/// The engine's one background thread. It sleeps until a descriptor is readable, and runs its
/// handler. Handlers run one at a time, with every signal blocked.
class Reactor {
 public:
  using Handler = std::function<void()>;

  static Result<std::unique_ptr<Reactor>> create();
  /// Starts the thread, which lasts as long as the process.
  Result<> start();

  /// From any thread. The handler runs for as long as the descriptor stays readable.
  Result<> watch(int fd, Handler handler);
  /// The same, but after each run the descriptor is ignored until `rearm`.
  Result<> watch_once(int fd, Handler handler);
  void rearm(int fd);
  /// The handler runs once for each arrival, so one that cannot take it does not spin.
  Result<> watch_edges(int fd, Handler handler);
  /// From a handler, before the descriptor is closed.
  void unwatch(int fd);

  /// For a forked child.
  void abandon() { epoll_ = {}; }

 private:
  Result<> add(int fd, std::uint32_t events, Handler handler);
  void run();

  Fd epoll_;
  Mutex mutex_;
  boost::unordered_flat_map<int, std::shared_ptr<Handler>> handlers_;
};

/// Runs a handler on the background thread at a deadline. It lives as long as the engine.
class Alarm {
 public:
  static Result<std::unique_ptr<Alarm>> create(Reactor& reactor, std::function<void(Time)> handler);

  /// From any thread. The handler will run once, at this time or before, and must ask again for
  /// any later deadline. Only moving the alarm earlier costs a system call.
  void ring_by(Time deadline) {
    if (deadline < due_.load()) move_earlier(deadline);
  }
  bool is_set() const { return due_.load() != never; }

 private:
  void move_earlier(Time deadline);

  Fd timer_;
  Mutex mutex_;
  std::atomic<Time> due_{never};
};

}  // namespace verbena::engine
