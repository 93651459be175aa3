#include "engine/courtesy.h"

#include <sched.h>
#include <sys/resource.h>

#include <algorithm>
#include <utility>

#include "base/clock.h"
#include "base/processors.h"

namespace verbena::engine {

namespace {

long times_switched_out() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nivcsw;
}

// Linux ignores a yield while the other thread is ahead of its share, as one that spun is. So a
// thread that has been competing for the CPU keeps trying.
void insist_on_yielding(Time give_up) {
  [[gnu::tls_model("initial-exec")]] static thread_local long known = 0;
  [[gnu::tls_model("initial-exec")]] static thread_local unsigned rest = 0, next_rest = 0;
  const long before = times_switched_out();
  const bool competes = before != known;
  if (competes && rest != 0) --rest;
  const bool insists = competes && rest == 0;
  do sched_yield();
  while ((known = times_switched_out()) == before && insists && now() < give_up);
  // If nobody wanted the CPU after all, it sits out more and more turns.
  if (insists)
    rest = next_rest = known != before ? next_rest / 2 : std::min(8 * next_rest + 2, 1024U);
}

}  // namespace

void Courtesy::note_direct_write() {
  static const bool one_processor = usable_processors() < 2;
  owed = one_processor;
}

void Courtesy::give_way() {
  [[gnu::tls_model("initial-exec")]] static thread_local Time not_before, last_seen;
  owed = false;
  const Time start = now();
  // After a long gap this thread was probably spinning, and two that both hold back never recover.
  constexpr Duration long_gap = 1ms;
  const Duration gap = start - std::exchange(last_seen, start);
  if (gap >= long_gap) {
    insist_on_yielding(start + std::min<Duration>(gap / 2, 5ms));
  } else if (start >= not_before) {
    sched_yield();
  } else {
    return;
  }
  last_seen = now();
  // A peer that kept the CPU was computing, not waiting. This thread then gets its own share.
  constexpr Duration longest_answer = 200us;
  const Duration away = last_seen - start;
  if (away > longest_answer) not_before = start + away + away / 2;
}

}  // namespace verbena::engine
