#include "engine/reactor.h"

#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <new>
#include <thread>

#include "base/clock.h"
#include "base/threads.h"
#include "base/trace.h"

namespace verbena::engine {
namespace {

/// What is left of the running handler's time to wait for memory. Always zero on other threads.
thread_local Duration patience_for_memory{};

// A handler has no caller to tell, and giving up halfway would lose a link or an event. The wait
// is bounded, because the handler may hold a lock that the program needs before it frees anything.
void wait_for_memory() {
  constexpr Duration step = 5ms;
  if (patience_for_memory < step) throw std::bad_alloc{};
  patience_for_memory -= step;
  std::this_thread::sleep_for(step);
}

}  // namespace

Result<std::unique_ptr<Reactor>> Reactor::create() {
  auto reactor = std::make_unique<Reactor>();
  reactor->epoll_ = TRY(Fd::from(epoll_create1(EPOLL_CLOEXEC), "epoll_create1"));
  return reactor;
}

Result<> Reactor::start() {
  // Our C++ library is a private copy, so the program's own handler stays.
  std::set_new_handler(wait_for_memory);
  return start_thread("verbena/engine", [this] { run(); });
}

Result<> Reactor::watch(int fd, Handler handler) { return add(fd, EPOLLIN, std::move(handler)); }

Result<> Reactor::watch_once(int fd, Handler handler) {
  return add(fd, EPOLLIN | EPOLLONESHOT, std::move(handler));
}

Result<> Reactor::watch_edges(int fd, Handler handler) {
  return add(fd, EPOLLIN | EPOLLET, std::move(handler));
}

Result<> Reactor::add(int fd, std::uint32_t events, Handler handler) {
  const std::lock_guard lock{mutex_};
  handlers_[fd] = std::make_shared<Handler>(std::move(handler));
  epoll_event event{.events = events, .data = {.fd = fd}};
  if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event) == 0) return {};
  handlers_.erase(fd);
  return fail_errno("epoll_ctl");
}

void Reactor::rearm(int fd) {
  epoll_event event{.events = EPOLLIN | EPOLLONESHOT, .data = {.fd = fd}};
  epoll_ctl(epoll_.get(), EPOLL_CTL_MOD, fd, &event);
}

void Reactor::unwatch(int fd) {
  const std::lock_guard lock{mutex_};
  epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr);
  handlers_.erase(fd);
}

void Reactor::run() {
  std::array<epoll_event, 64> events;
  for (;;) {
    const int count = epoll_wait(epoll_.get(), events.data(), events.size(), -1);
    if (count < 0 && errno != EINTR) {
      return trace::tell_user("the program closed verbena's descriptors, so RDMA has stopped");
    }
    for (int i = 0; i < count; ++i) {
      std::shared_ptr<Handler> handler;
      {
        const std::lock_guard lock{mutex_};
        const auto found = handlers_.find(int{events[i].data.fd});
        if (found == handlers_.end()) continue;
        handler = found->second;
      }
      try {
        patience_for_memory = 2s;
        (*handler)();
      } catch (const std::bad_alloc&) {
        trace::tell_user("out of memory: a packet or an event was lost");
      }
    }
  }
}

Result<std::unique_ptr<Alarm>> Alarm::create(Reactor& reactor, std::function<void(Time)> handler) {
  auto alarm = std::make_unique<Alarm>();
  alarm->timer_ =
      TRY(Fd::from(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK), "timerfd_create"));
  TRY(reactor.watch(alarm->timer_.get(), [self = alarm.get(), handler = std::move(handler)] {
    {
      const std::lock_guard lock{self->mutex_};
      std::uint64_t expirations = 0;
      if (read(self->timer_.get(), &expirations, sizeof expirations) < 0) return;
      self->due_ = never;
    }
    handler(now());
  }));
  return alarm;
}

void Alarm::move_earlier(Time deadline) {
  const std::lock_guard lock{mutex_};
  if (deadline >= due_.load()) return;
  due_ = deadline;
  // A time of zero would stop the timer.
  const Duration since_boot = std::max(deadline.time_since_epoch(), Duration{1});
  const itimerspec when{.it_value = {since_boot / 1s, (since_boot % 1s).count()}};
  timerfd_settime(timer_.get(), TFD_TIMER_ABSTIME, &when, nullptr);
}

}  // namespace verbena::engine
