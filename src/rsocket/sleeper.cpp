#include "rsocket/sleeper.h"

#include <sys/eventfd.h>

#include <csignal>

#include "base/clock.h"
#include "rsocket/call.h"
#include "rsocket/process.h"

namespace verbena::rsocket {
namespace {

/// `ppoll` fails with EINTR whatever the handler's flags, and does not say which signal came. So a
/// call goes on only if every handler that could have run asks for that.
bool handlers_restart_calls() {
  sigset_t excluded;
  pthread_sigmask(SIG_BLOCK, nullptr, &excluded);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP, SIGSYS})
    sigaddset(&excluded, fault);
  for (int signal = 1; signal < NSIG; ++signal) {
    struct sigaction action{};
    if (sigismember(&excluded, signal) == 1 || sigaction(signal, nullptr, &action) != 0) continue;
    // A one-shot handler has been reset to the default by now.
    const bool handled = (action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN) ||
                         (action.sa_flags & SA_RESETHAND) != 0;
    if (handled && (action.sa_flags & SA_RESTART) == 0) return false;
  }
  return true;
}

}  // namespace

Result<Fd> Bells::borrow() {
  const std::lock_guard lock{mutex_};
  if (idle_.empty()) return Fd::from(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd");
  Fd bell = std::move(idle_.back());
  idle_.pop_back();
  return bell;
}

void Bells::give_back(Fd bell) {
  const std::lock_guard lock{mutex_};
  idle_.push_back(std::move(bell));
}

Sleeper::~Sleeper() {
  for (Descriptor* descriptor : watched_) descriptor->remove_watcher(*this);
  process().bells.give_back(std::move(bell_));
}

void Sleeper::watch(Descriptor& descriptor) {
  watched_.push_back(&descriptor);
  descriptor.add_watcher(*this);
}

void Sleeper::wake() {
  if (state_.exchange(State::woken) == State::asleep) eventfd_write(bell_.get(), 1);
}

Result<> Sleeper::sleep(std::span<pollfd> fds, Time deadline) {
  fds.back() = {bell_.get(), POLLIN, 0};
  Result<int> ready = 0;
  if (state_.exchange(State::asleep) != State::woken) ready = poll_until(fds, deadline);
  state_ = State::awake;
  // A ring that comes too late for this only ends a later sleep early.
  if (eventfd_t rings = 0; fds.back().revents != 0) eventfd_read(bell_.get(), &rings);
  TRY(std::move(ready));
  return {};
}

Result<> Wait::pause() {
  const Time time = now();
  if (start_ == never) start_ = time;
  const Time deadline = timeout_ == Duration{} ? never : start_ + timeout_;
  if (time >= deadline) return fail(EAGAIN);
  if (time - start_ < process().spin) {
    cpu_relax();
    return {};
  }
  if (!sleeper_) sleeper_.emplace(TRY(process().bells.borrow())).watch(descriptor_);
  // One more attempt follows arming, for what arrived just before it.
  if (!signal_) {
    signal_ = descriptor_.arm().signal;
    return {};
  }
  std::array<pollfd, 2> fds{{{*std::exchange(signal_, std::nullopt), POLLIN, 0}}};
  auto slept = sleeper_->sleep(fds, deadline);
  if (!slept && slept.error().code == EINTR && deadline == never && handlers_restart_calls())
    return {};
  return slept;
}

Result<Duration> duration_of(const timeval& timeout) {
  if (timeout.tv_sec < 0 || timeout.tv_usec < 0) return fail(EINVAL, "the timeout is negative");
  constexpr long longest = std::numeric_limits<int>::max();
  return std::min(timeout.tv_sec, longest) * 1s + std::min(timeout.tv_usec, longest) * 1us;
}

Result<int> poll_until(std::span<pollfd> fds, Time deadline) {
  const Duration left = std::max(deadline - now(), Duration{});
  const timespec timeout{left / 1s, (left % 1s).count()};
  const int ready = Call::sleep_in([&] {
    return ppoll(fds.data(), fds.size(), deadline == never ? nullptr : &timeout, nullptr);
  });
  if (ready < 0) return fail_errno("ppoll");
  return ready;
}

}  // namespace verbena::rsocket
