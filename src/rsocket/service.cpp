#include "rsocket/service.h"

#include <sys/epoll.h>

#include <span>

#include "base/threads.h"

namespace verbena::rsocket {

Result<> Service::watch(int fd, const Descriptor& owner) {
  const std::lock_guard lock{mutex_};
  if (!epoll_) TRY(start());
  epoll_event event{.events = EPOLLIN, .data{.fd = owner.number()}};
  if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event) != 0 && errno != EEXIST)
    return fail_errno("epoll_ctl");
  return {};
}

void Service::forget(int fd) {
  const std::lock_guard lock{mutex_};
  if (epoll_) epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr);
}

Result<> Service::start() {
  epoll_ = TRY(Fd::from(epoll_create1(EPOLL_CLOEXEC), "epoll_create1"));
  Result<> started = start_thread("verbena/rsocket", [this] { run(); });
  if (!started) epoll_ = {};
  return started;
}

void Service::run() {
  std::array<epoll_event, 64> events;
  for (;;) {
    const int count = epoll_wait(epoll_.get(), events.data(), events.size(), -1);
    // The program closed our descriptor, as a daemon that closes them all does.
    if (count < 0 && errno != EINTR) return;
    for (const epoll_event& event : std::span{events}.first(std::max(count, 0))) try {
        if (const auto owner = table_.find(event.data.fd)) owner->serve();
      } catch (const std::bad_alloc&) {
        sched_yield();  // what is still readable is tried again
      }
  }
}

}  // namespace verbena::rsocket
