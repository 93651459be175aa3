#include "node/door.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

#include "base/clock.h"
#include "node/socket.h"

namespace verbena::node {

Result<Door> Door::approach(std::string name) {
  return Door{std::move(name), TRY(Fd::from(epoll_create1(EPOLL_CLOEXEC), "epoll_create1"))};
}

Result<Fd> Door::knock(Duration patience) {
  const Time deadline = now() + patience;
  while (now() < deadline) {
    if (!queued_) {
      // After an answer that was cut short, others may hold the door too, and can answer.
      drop(listener_);
      TRY(queue_or_take());
      if (is_ours()) break;
    }
    // Without a place in the queue this is a short sleep: the door is just being opened.
    pollfd answer{.fd = queued_.get(), .events = POLLIN};
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - now());
    if (poll(&answer, 1, queued_ ? std::max<int>(left.count(), 0) : 1) <= 0) continue;

    Fd handed = TRY(next_of_answer());
    if (!handed) continue;
    if (is_ours()) {
      drop(queued_);
      return handed;
    }
    TRY(take(std::move(handed)));
  }
  return Fd{};
}

void Door::serve(int registry) {
  std::array<epoll_event, 2> events;
  syscall(SYS_epoll_pwait, events_.get(), events.data(), events.size(), 0, nullptr, 0);

  if (!is_ours() && queued_) {
    if (auto listener = next_of_answer(); listener && *listener)
      std::ignore = take(std::move(*listener));
  }
  // The rest of the answer stays unread: closing a copy of the registry would drop our locks.
  if (is_ours()) drop(queued_);
  if (!is_ours() && !queued_) std::ignore = queue_or_take();
  if (!is_ours()) return;

  // A failure here is the joiner's to get over, by knocking again.
  while (const auto joiner = accept_from(listener_.get())) {
    if (send_message(joiner->get(), bytes_of('D'), listener_.get()))
      std::ignore = send_message(joiner->get(), bytes_of('R'), registry);
  }
}

void Door::abandon() {
  events_ = {};
  listener_ = {};
  queued_ = {};
}

Result<> Door::queue_or_take() {
  auto connection = connect_to(name_);
  if (connection) {
    queued_ = std::move(*connection);
    return watch(queued_);
  }
  const Error& error = connection.error();
  if (error.code == EACCES)
    return fail_setup(EACCES, "{}; choose another node with `verbena run --node NAME`", error.why);
  if (error.code == EAGAIN) return {};
  if (error.code != ECONNREFUSED) return Failure{error};

  auto listener = listen_at(name_);
  if (listener) return take(std::move(*listener));
  if (listener.error().code == EADDRINUSE) return {};
  return Failure{listener.error()};
}

Result<Fd> Door::next_of_answer() {
  std::array<std::uint8_t, 1> tag;
  auto message = receive_message(queued_.get(), tag);
  if (message) return std::move(message->descriptor);
  if (message.error().code == EAGAIN) return Fd{};
  drop(queued_);
  if (message.error().code == EPIPE) return Fd{};
  return Failure{message.error()};
}

Result<> Door::take(Fd listener) {
  listener_ = std::move(listener);
  return watch(listener_);
}

// Edge-triggered, so that a member which is out of descriptors does not spin.
Result<> Door::watch(const Fd& socket) {
  epoll_event event{.events = EPOLLIN | EPOLLET};
  if (epoll_ctl(events_.get(), EPOLL_CTL_ADD, socket.get(), &event) != 0)
    return fail_errno("epoll_ctl");
  return {};
}

void Door::drop(Fd& socket) {
  if (socket) epoll_ctl(events_.get(), EPOLL_CTL_DEL, socket.get(), nullptr);
  socket = {};
}

}  // namespace verbena::node
