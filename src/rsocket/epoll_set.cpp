#include "rsocket/epoll_set.h"

#include <sys/eventfd.h>

#include <array>

#include "base/clock.h"
#include "rsocket/sleeper.h"

namespace verbena::rsocket {
namespace {

// In the outer set, a key that is not one of these is the number of an rsocket.
constexpr int files_key = -1, bell_key = -2;

static_assert(EPOLLIN == POLLIN && EPOLLOUT == POLLOUT && EPOLLERR == POLLERR &&
              EPOLLHUP == POLLHUP && EPOLLRDHUP == POLLRDHUP);

Result<> add_to(const Fd& set, int fd, std::uint32_t events, int key) {
  epoll_event event{.events = events, .data{.fd = key}};
  if (epoll_ctl(set.get(), EPOLL_CTL_ADD, fd, &event) != 0 && errno != EEXIST)
    return fail_errno("epoll_ctl");
  return {};
}

}  // namespace

EpollSet::Interest::Interest(EpollSet& set, std::shared_ptr<Descriptor> socket, epoll_event event)
    : set(set), socket(std::move(socket)), event(event) {
  this->socket->add_watcher(*this);
  wake();
}

// The signal stays in the kernel's set, where it is harmless: its number may be another's by now.
EpollSet::Interest::~Interest() {
  socket->remove_watcher(*this);
  const std::lock_guard lock{set.candidates_mutex_};
  if (is_candidate) std::erase(set.candidates_, this);
}

Result<std::shared_ptr<EpollSet>> EpollSet::open() {
  Fd everything = TRY(Fd::from(epoll_create1(EPOLL_CLOEXEC), "epoll_create1"));
  Fd files = TRY(Fd::from(epoll_create1(EPOLL_CLOEXEC), "epoll_create1"));
  Fd bell = TRY(Fd::from(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd"));
  TRY(add_to(everything, files.get(), EPOLLIN, files_key));
  TRY(add_to(everything, bell.get(), EPOLLIN, bell_key));
  return std::make_shared<EpollSet>(std::move(everything), std::move(files), std::move(bell));
}

EpollSet::EpollSet(Fd everything, Fd files, Fd bell)
    : Descriptor(everything.get()),
      everything_(std::move(everything)),
      files_(std::move(files)),
      bell_(std::move(bell)) {}

Result<> EpollSet::control(int operation, int fd, std::shared_ptr<Descriptor> socket,
                           epoll_event event) {
  return locked([&]() -> Result<> {
    if (fd == number()) return fail(EINVAL, "a set cannot watch itself");
    if (!socket) {
      if (epoll_ctl(files_.get(), operation, fd, &event) != 0) return fail_errno("epoll_ctl");
      return {};
    }
    const auto found = interests_.find(fd);
    const bool present = found != interests_.end() && found->second.socket == socket;
    if (operation == EPOLL_CTL_ADD) {
      if (present) return fail(EEXIST, "rsocket {} is already in the set", fd);
    } else if (operation != EPOLL_CTL_MOD && operation != EPOLL_CTL_DEL) {
      return fail(EINVAL, "there is no operation {}", operation);
    } else if (!present) {
      return fail(ENOENT, "rsocket {} is not in the set", fd);
    }
    interests_.erase(fd);
    if (operation != EPOLL_CTL_DEL) interests_.try_emplace(fd, *this, std::move(socket), event);
    return {};
  });
}

void EpollSet::nominate(Interest& interest) {
  const std::lock_guard lock{candidates_mutex_};
  if (std::exchange(interest.is_candidate, true)) return;
  candidates_.push_back(&interest);
  if (!std::exchange(ringing_, true)) eventfd_write(bell_.get(), 1);
}

EpollSet::Interest* EpollSet::next_candidate() {
  const std::lock_guard lock{candidates_mutex_};
  Interest* const interest = candidates_.front();
  candidates_.pop_front();
  interest->is_candidate = false;
  return interest;
}

bool EpollSet::collect_signals() {
  bool files_ready = false;
  std::array<epoll_event, 64> batch;
  for (int count = batch.size(); count == std::ssize(batch);) {
    count = epoll_wait(everything_.get(), batch.data(), batch.size(), 0);
    for (int i = 0; i < count; ++i) {
      const int key = batch[i].data.fd;
      files_ready |= key == files_key;
      if (const auto found = interests_.find(key); found != interests_.end()) found->second.wake();
    }
  }
  return files_ready;
}

/// The events to report. Afterwards the socket is either armed or a candidate again.
Result<std::uint32_t> EpollSet::examine(Interest& interest, bool consume) {
  const std::uint32_t asked = interest.event.events;
  const std::uint32_t wanted = interest.disabled ? 0 : asked | EPOLLERR | EPOLLHUP;
  const bool on_edge = (asked & EPOLLET) != 0;
  Status status = on_edge ? Status{} : interest.socket->status();
  if ((status.events & wanted) == 0) status = interest.socket->arm();
  if (status.events == POLLNVAL) {
    const int gone = interest.socket->number();
    interests_.erase(gone);
    return 0;
  }
  if (status.signal >= 0 && !interest.signal_added) {
    TRY(add_to(everything_, status.signal, EPOLLIN | EPOLLET, interest.socket->number()));
    interest.signal_added = true;
  }
  const std::uint32_t events = status.events & wanted;
  if (events == 0 || (on_edge && interest.reported_changes == status.changes)) return 0;
  if (consume) {
    interest.reported_changes = status.changes;
    interest.disabled = (asked & EPOLLONESHOT) != 0;
  }
  if (!consume || !on_edge) interest.wake();
  return events;
}

Result<std::size_t> EpollSet::harvest_sockets(std::span<epoll_event> out, bool consume) {
  std::unique_lock lock{candidates_mutex_};
  std::size_t turns = candidates_.size(), count = 0;
  lock.unlock();
  for (; turns != 0 && count < out.size(); --turns) {
    Interest& interest = *next_candidate();
    const epoll_data_t data = interest.event.data;
    if (const std::uint32_t events = TRY(examine(interest, consume))) out[count++] = {events, data};
  }
  lock.lock();
  if (eventfd_t rings = 0; candidates_.empty() && std::exchange(ringing_, false))
    eventfd_read(bell_.get(), &rings);
  return count;
}

Result<int> EpollSet::harvest(std::span<epoll_event> out) {
  const bool files_ready = collect_signals();
  std::size_t count = 0;
  const auto harvest_files = [&] {
    if (files_ready && count < out.size())
      count += std::max(epoll_wait(files_.get(), &out[count], out.size() - count, 0), 0);
  };
  // They take turns, so that neither kind can fill `out` every time.
  files_first_ = !files_first_;
  if (files_first_) harvest_files();
  count += TRY(harvest_sockets(out.subspan(count), true));
  if (!files_first_) harvest_files();
  return count;
}

Result<int> EpollSet::wait(std::span<epoll_event> out, Time deadline) {
  for (;;) {
    const int count = TRY(locked([&] { return harvest(out); }));
    if (count != 0 || now() >= deadline) return count;
    std::array<pollfd, 1> fds{{{number(), POLLIN, 0}}};
    TRY(poll_until(fds, deadline));
  }
}

short EpollSet::events() {
  std::array<epoll_event, 1> one;
  const bool ready = collect_signals() || harvest_sockets(one, false).value_or(0) != 0;
  return ready ? POLLIN | POLLRDNORM : 0;
}

void EpollSet::release() {
  interests_.clear();
  bell_ = {};
  files_ = {};
  everything_ = {};
}

}  // namespace verbena::rsocket
