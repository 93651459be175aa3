#include "acm/event_loop.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <span>
#include <system_error>

#include "base/clock.h"

namespace verbena::acm {
namespace {

int or_throw(int result, const char* call) {
  if (result < 0) throw std::system_error{errno, std::system_category(), call};
  return result;
}

}  // namespace

EventLoop::Watch::Watch(EventLoop& loop, int fd, std::function<void(std::uint32_t)> on_ready)
    : loop_(loop), fd_(fd), on_ready_(std::move(on_ready)) {
  control(EPOLL_CTL_ADD, EPOLLIN);
  loop.watches_.resize(std::max<std::size_t>(loop.watches_.size(), fd + 1));
  loop.watches_[fd] = this;
}

EventLoop::Watch::~Watch() {
  epoll_ctl(loop_.epoll_.get(), EPOLL_CTL_DEL, fd_, nullptr);
  loop_.watches_[fd_] = nullptr;
}

void EventLoop::Watch::wait_for(std::uint32_t events) {
  if (events != events_) control(EPOLL_CTL_MOD, events);
}

void EventLoop::Watch::control(int operation, std::uint32_t events) {
  epoll_event event{.events = events, .data = {.fd = fd_}};
  or_throw(epoll_ctl(loop_.epoll_.get(), operation, fd_, &event), "epoll_ctl");
  events_ = events;
}

EventLoop::EventLoop()
    : epoll_(or_throw(epoll_create1(EPOLL_CLOEXEC), "epoll_create1")),
      doorbell_(or_throw(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd")),
      doorbell_watch_(*this, doorbell_.get(), [this](std::uint32_t) { run_posted(); }) {}

void EventLoop::post(std::function<void()> task) {
  std::unique_lock lock{mutex_};
  posted_.push_back(std::move(task));
  if (posted_.size() > 1) return;
  lock.unlock();
  eventfd_write(doorbell_.get(), 1);
}

void EventLoop::run_posted() {
  eventfd_t rings = 0;
  eventfd_read(doorbell_.get(), &rings);
  std::unique_lock lock{mutex_};
  const auto tasks = std::exchange(posted_, {});
  lock.unlock();
  for (const auto& task : tasks) task();
}

void EventLoop::run_once(Time deadline) {
  const auto wait =
      std::chrono::ceil<std::chrono::milliseconds>(std::clamp<Duration>(deadline - now(), 0s, 1h));
  std::array<epoll_event, 256> events;
  const int count = epoll_wait(epoll_.get(), events.data(), events.size(), wait.count());
  for (const epoll_event& event : std::span{events}.first(std::max(count, 0))) {
    if (Watch* watch = watches_[event.data.fd]) watch->on_ready_(event.events);
  }
}

}  // namespace verbena::acm
