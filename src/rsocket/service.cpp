#include "rsocket/service.h"

#include <pthread.h>
#include <sys/epoll.h>

#include <csignal>
#include <span>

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
  sigset_t every_signal, callers;
  sigfillset(&every_signal);
  pthread_sigmask(SIG_SETMASK, &every_signal, &callers);
  pthread_t thread;
  const int error = pthread_create(
      &thread, nullptr, [](void* self) -> void* { static_cast<Service*>(self)->run(); }, this);
  pthread_sigmask(SIG_SETMASK, &callers, nullptr);
  if (error != 0) {
    epoll_ = {};
    return fail(error, "cannot start the rsocket service thread");
  }
  pthread_setname_np(thread, "verbena-rsocket");
  pthread_detach(thread);
  return {};
}

void Service::run() {
  std::array<epoll_event, 64> events;
  for (;;) {
    const int count = epoll_wait(epoll_.get(), events.data(), events.size(), -1);
    // The program closed our descriptor, as a daemon that closes them all does.
    if (count < 0 && errno != EINTR) pthread_exit(nullptr);
    for (const epoll_event& event : std::span{events}.first(std::max(count, 0))) try {
        if (const auto owner = table_.find(event.data.fd)) owner->serve();
      } catch (const std::bad_alloc&) {
        sched_yield();  // what is still readable is tried again
      }
  }
}

}  // namespace verbena::rsocket
