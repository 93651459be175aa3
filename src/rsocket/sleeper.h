#pragma once

#include <poll.h>
#include <sys/time.h>

#include <optional>
#include <span>
#include <vector>

#include "base/fd.h"
#include "rsocket/descriptor.h"

namespace verbena::rsocket {

/// The eventfds through which sleeping threads are woken, kept for reuse.
class Bells {
 public:
  Result<Fd> borrow();
  void give_back(Fd bell);

 private:
  Mutex mutex_;
  std::vector<Fd> idle_;
};

/// One thread's sleep until any of some descriptors changes.
class Sleeper final : Watcher {
 public:
  explicit Sleeper(Fd bell) : bell_(std::move(bell)) {}
  Sleeper(const Sleeper&) = delete;
  ~Sleeper();

  /// The descriptor must outlive the sleeper.
  void watch(Descriptor& descriptor);
  /// Returns at once if woken since the last sleep. The last entry of `fds` is the sleeper's own.
  Result<> sleep(std::span<pollfd> fds, Time deadline);

 private:
  enum class State { awake, asleep, woken };
  void wake() override;

  Fd bell_;
  std::atomic<State> state_{State::awake};
  std::vector<Descriptor*> watched_;
};

/// Paces the attempts of a blocking call: it spins at first, then sleeps between them.
class Wait {
 public:
  /// A timeout of zero is none, as with SO_RCVTIMEO.
  Wait(Descriptor& descriptor, Duration timeout) : descriptor_(descriptor), timeout_(timeout) {}

  /// Returns when another attempt is worth making. Fails with EAGAIN once the time is up.
  Result<> pause();

 private:
  Descriptor& descriptor_;
  Duration timeout_;
  Time start_ = never;
  std::optional<Sleeper> sleeper_;
  std::optional<int> signal_;
};

/// A timeout that the program gave, cut to a length that cannot overflow a deadline.
Result<Duration> duration_of(const timeval& timeout);

/// `ppoll` with a deadline, as a cancellation point.
Result<int> poll_until(std::span<pollfd> fds, Time deadline);

}  // namespace verbena::rsocket
