#pragma once

#include <atomic>
#include <boost/container/static_vector.hpp>

#include "engine/reactor.h"
#include "node/doorbell.h"
#include "verbs/completion_queue.h"

namespace verbena::engine {

/// A link, as Progress sees it. Any thread may call it, and several at once. No call blocks or is
/// a cancellation point.
class Pollable {
 public:
  /// Handles a bounded batch of what has arrived. True if there was anything.
  virtual bool poll() = 0;
  /// The same, but it may pass over what another thread is polling for.
  virtual bool poll_for(verbs::Poller /*thread*/) { return poll(); }
  /// Nobody may poll for a while: the next arrival must lead to `Progress::serve`.
  virtual void arm() {}
  /// Whether something is unread that no further wake-up will announce.
  virtual bool has_backlog() { return false; }
  /// This process is waiting: wake any peer that has left our packets unread.
  virtual void nudge() {}

 protected:
  ~Pollable() = default;
};

/// Decides which thread moves packets. A thread that polls or blocks in one of our calls does it
/// itself. The background thread covers for a program that is busy elsewhere: while the program
/// polls, it only looks in every millisecond, so that no sender has to make a system call.
class Progress {
 public:
  static Result<std::unique_ptr<Progress>> create(Reactor& reactor, node::Doorbell& doorbell);
  explicit Progress(node::Doorbell& doorbell);

  /// Before the background thread starts.
  void add(Pollable& link) { links_.push_back(&link); }

  static verbs::Poller this_thread() {
    return verbs::Poller{reinterpret_cast<std::uintptr_t>(&idle_polls)};
  }

  /// From a call that polls for completions and has too few. True if anything had arrived.
  bool poll();
  /// That call is returning completions, so its thread may not be back for a while.
  void found_work() {
    idle_polls = 0;
    doorbell_.set_attentive(false);
  }
  /// That call is returning nothing. Gives way to other threads if this has gone on for long.
  void found_nothing();

  /// The program may now sleep outside our calls, in poll or epoll.
  void expect_sleep();

  /// From a handler on the background thread, when a link has something.
  void serve();

  /// For a forked child, which must not touch its parent's links.
  void abandon() {
    links_.clear();
    abandoned_ = true;
  }
  bool abandoned() const { return abandoned_; }

 private:
  friend class EventSignal;

  bool poll_links();
  void nudge_peers();
  /// Makes sure that an arrival is noticed when this thread stops polling.
  void hand_over();
  bool program_is_polling() const { return polls_.load(std::memory_order_relaxed) >= busy_polls; }
  /// Polls until `done`, or until nothing has come for a few microseconds. True if `done`.
  template <class Done>
  bool spin(Done done);
  void tick();

  /// A program that sleeps between events polls a few times for each. More than this is spinning.
  static constexpr unsigned busy_polls = 16;
  /// A wake-up across cores costs about this much, so a longer spin cannot pay.
  static constexpr Duration longest_spin = 20us;
  static constexpr Duration tick_interval = 1ms;

  [[gnu::tls_model("initial-exec")]] static inline thread_local unsigned idle_polls = 0;
  [[gnu::tls_model("initial-exec")]] static inline thread_local bool woke_a_thread = false;

  node::Doorbell& doorbell_;
  boost::container::static_vector<Pollable*, 4> links_;
  std::unique_ptr<Alarm> ticker_;
  /// Zero with fewer than two CPUs, where spinning only delays the peer.
  Duration spin_limit_;
  bool abandoned_ = false;
  /// Polls since the last tick or expected sleep. It stops at busy_polls, to stay in every cache.
  alignas(64) std::atomic<unsigned> polls_{0};
};

template <class Done>
bool Progress::spin(Done done) {
  doorbell_.set_attentive(true);
  Time give_up = never;
  bool finished = false;
  for (unsigned idle = 0; !(finished = done());) {
    if (poll_links()) {
      give_up = never;
      idle = 0;
    } else if (spin_limit_ == 0s || program_is_polling()) {
      break;
    } else if (++idle % 16 == 0) {
      const Time time = std::chrono::steady_clock::now();
      if (time >= give_up) break;
      give_up = std::min(give_up, time + spin_limit_);
    }
  }
  doorbell_.set_attentive(false);
  return finished;
}

}  // namespace verbena::engine
