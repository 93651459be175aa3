#include "engine/courtesy.h"

#include <sched.h>

#include "base/clock.h"
#include "base/processors.h"

namespace verbena::engine {

void Courtesy::note_direct_write() {
  static const bool one_processor = usable_processors() < 2;
  owed = one_processor;
}

void Courtesy::give_way() {
  [[gnu::tls_model("initial-exec")]] static thread_local Time not_before;
  owed = false;
  const Time start = now();
  if (start < not_before) return;
  sched_yield();
  // A peer that kept the CPU was computing, not waiting. This thread then gets its own share.
  constexpr Duration longest_answer = 200us;
  const Duration away = now() - start;
  if (away > longest_answer) not_before = start + away + away / 2;
}

}  // namespace verbena::engine
