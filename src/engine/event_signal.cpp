#include "engine/event_signal.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <boost/core/noncopyable.hpp>

namespace verbena::engine {
namespace {

/// The channel whose next event this thread will take before it returns to the program.
[[gnu::tls_model("initial-exec")]] thread_local const EventSignal* awaited = nullptr;

struct Awaiting : boost::noncopyable {
  explicit Awaiting(const EventSignal* signal) { awaited = signal; }
  ~Awaiting() { awaited = nullptr; }
};

struct Counted : boost::noncopyable {
  explicit Counted(std::atomic<unsigned>& counter) : count(counter) { ++count; }
  ~Counted() { --count; }
  std::atomic<unsigned>& count;
};

}  // namespace

Result<std::unique_ptr<EventSignal>> EventSignal::create(Progress& progress) {
  return std::make_unique<EventSignal>(progress, TRY(Fd::from(eventfd(0, EFD_CLOEXEC), "eventfd")));
}

EventSignal::EventSignal(Progress& progress, Fd event)
    : progress_(progress), event_(std::move(event)), wake_bit_(1U << event_.get() % 32) {}

void EventSignal::raise() {
  queued_.store(true);
  if (readable_ && is_being_drained()) return;
  // An event that this thread is about to take never has to show on the descriptor.
  if (awaited != this || readable_) make_readable();
}

void EventSignal::settle(bool queue_is_empty) {
  queued_.store(!queue_is_empty, std::memory_order_relaxed);
  streak_.store(queue_is_empty ? 0 : streak_.load(std::memory_order_relaxed) + 1,
                std::memory_order_relaxed);
  if (readable_ != queue_is_empty) return;
  if (!queue_is_empty) return make_readable();
  eventfd_t count = 0;
  syscall(SYS_read, event_.get(), &count, sizeof count);
  readable_ = false;
}

void EventSignal::make_readable() {
  // Written for every event, since each one is an edge to epoll.
  const eventfd_t one = 1;
  syscall(SYS_write, event_.get(), &one, sizeof one);
  readable_ = true;
  Progress::woke_a_thread = true;
  if (sleepers_.load() != 0) progress_.doorbell_.wake_sleepers(wake_bit_);
}

Result<> EventSignal::await(bool first) {
  pthread_testcancel();
  if (progress_.abandoned()) return fail(EACCES, "the channel belongs to the parent process");
  constexpr unsigned habit = 4;
  if (queued_.load()) {
    const unsigned left = waits_here_.load(std::memory_order_relaxed);
    // Working through a batch says nothing about how the program learnt of it.
    const unsigned streak = streak_.load(std::memory_order_relaxed);
    if (first && left != 0 && streak == 0) waits_here_.store(left - 1, std::memory_order_relaxed);
    // Or the peers would take the silence for absence, and wake the background thread.
    if (is_being_drained() && streak % long_streak == 0) {
      progress_.polls_.store(Progress::busy_polls, std::memory_order_relaxed);
      progress_.poll_links();
    }
    return {};
  }

  const Awaiting awaiting{this};
  progress_.poll_links();
  if (queued_.load()) {
    if (waits_here_.load(std::memory_order_relaxed) == 0) return {};
    // A program that never has to wait, because its peer keeps ahead, is as good as polling too.
    waits_here_.store(habit, std::memory_order_relaxed);
    progress_.polls_.store(Progress::busy_polls, std::memory_order_relaxed);
    return {};
  }
  if ((fcntl(event_.get(), F_GETFL) & O_NONBLOCK) != 0) {
    const bool was_blocking = waits_here_.exchange(0, std::memory_order_relaxed) != 0;
    if (was_blocking || !progress_.doorbell_.is_armed()) progress_.expect_sleep();
    return queued_.load() ? Result<>{} : fail(EAGAIN);
  }

  waits_here_.store(habit, std::memory_order_relaxed);
  progress_.polls_.store(0, std::memory_order_relaxed);
  if (!progress_.spin([this] { return queued_.load(); })) return sleep();
  // The program is as good as polling, so the peers need not ring.
  progress_.polls_.store(Progress::busy_polls, std::memory_order_relaxed);
  return {};
}

Result<> EventSignal::sleep() {
  progress_.nudge_peers();
  do {
    {
      const Counted counted{sleepers_};
      node::Doorbell::Sleeper sleeper{progress_.doorbell_};
      progress_.hand_over();
      if (queued_.load()) return {};
      if (!sleeper.sleep(wake_bit_)) return fail(EINTR);
    }
  } while (!progress_.spin([this] { return queued_.load(); }));
  // The ring that woke this thread woke no other.
  progress_.hand_over();
  return {};
}

}  // namespace verbena::engine
