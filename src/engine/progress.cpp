#include "engine/progress.h"

#include <sched.h>

#include <algorithm>

#include "base/clock.h"
#include "base/processors.h"

namespace verbena::engine {

Progress::Progress(node::Doorbell& doorbell)
    : doorbell_(doorbell), spin_limit_(usable_processors() >= 2 ? longest_spin : 0s) {
  doorbell_.arm();
}

Result<std::unique_ptr<Progress>> Progress::create(Reactor& reactor, node::Doorbell& doorbell) {
  auto progress = std::make_unique<Progress>(doorbell);
  progress->ticker_ = TRY(Alarm::create(reactor, [self = progress.get()](Time) { self->tick(); }));
  return progress;
}

bool Progress::poll_links() {
  bool worked = false;
  for (Pollable* link : links_) worked |= link->poll();
  return worked;
}

void Progress::nudge_peers() {
  for (Pollable* link : links_) link->nudge();
}

bool Progress::poll() {
  const unsigned polls = polls_.load(std::memory_order_relaxed);
  if (polls < busy_polls) polls_.store(polls + 1, std::memory_order_relaxed);
  // Spinning threads keep to their own rings, but now and then cover for one that has stopped.
  constexpr unsigned covers_every = 64;
  [[gnu::tls_model("initial-exec")]] static thread_local unsigned turn = 0;
  const bool covers = polls < busy_polls || spin_limit_ == 0s || ++turn % covers_every == 0;
  const verbs::Poller thread = covers ? verbs::Poller::any : this_thread();
  bool worked = false;
  for (Pollable* link : links_) worked |= link->poll_for(thread);
  if (worked) idle_polls = 0;
  return worked;
}

void Progress::found_nothing() {
  [[gnu::tls_model("initial-exec")]] static thread_local Time idle_since;
  if (abandoned_) return;
  doorbell_.set_attentive(true);
  // Reading the clock costs more than a poll.
  const unsigned stride = spin_limit_ == 0s ? 2 : 32;
  if (++idle_polls % stride != 0) return;
  const Time time = now();
  if (idle_polls == stride) {
    idle_since = time;
  } else if (time - idle_since >= spin_limit_) {
    nudge_peers();
    sched_yield();
    idle_since = now();
  }
}

void Progress::expect_sleep() {
  if (abandoned_) return;
  polls_.store(0, std::memory_order_relaxed);
  doorbell_.set_attentive(false);
  hand_over();
  nudge_peers();
}

void Progress::hand_over() {
  if (program_is_polling()) {
    if (!ticker_->is_set()) ticker_->ring_by(now() + tick_interval);
    return;
  }
  doorbell_.arm();
  for (Pollable* link : links_) link->arm();
  poll_links();
  // More than one poll takes, or a ring that another thread held. Its sender will not ring again.
  if (std::ranges::any_of(links_, &Pollable::has_backlog)) ticker_->ring_by(now() + longest_spin);
}

void Progress::serve() {
  if (program_is_polling()) {
    poll_links();
  } else {
    // Timers and new peers need this thread too. And a thread just woken may need this processor.
    const Time slice_end = now() + tick_interval;
    unsigned rounds = 0;
    woke_a_thread = false;
    spin([&] { return woke_a_thread || (++rounds % 64 == 0 && now() >= slice_end); });
  }
  hand_over();
}

void Progress::tick() {
  if (!program_is_polling()) return serve();
  polls_.store(0, std::memory_order_relaxed);
  poll_links();
  ticker_->ring_by(now() + tick_interval);
}

}  // namespace verbena::engine
