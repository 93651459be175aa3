#include "engine/read_section.h"

#include <pthread.h>
#include <sched.h>

#include "base/clock.h"
#include "base/mutex.h"

namespace verbena::engine {
namespace {

using detail::Reader;

/// Records are reused and never freed, so the list needs no lock.
std::atomic<Reader*> readers{nullptr};

Reader* take_reader() {
  for (Reader* reader = readers.load(); reader != nullptr; reader = reader->next) {
    if (!reader->taken.exchange(true)) return reader;
  }
  auto* reader = new Reader;
  reader->next = readers.load();
  while (!readers.compare_exchange_weak(reader->next, reader)) {
  }
  return reader;
}

}  // namespace

Reader& detail::register_reader() {
  static const pthread_key_t on_thread_exit = [] {
    pthread_key_t key{};
    pthread_key_create(&key, [](void* reader) {
      this_reader = nullptr;
      static_cast<Reader*>(reader)->taken.store(false);
    });
    return key;
  }();
  this_reader = take_reader();
  pthread_setspecific(on_thread_exit, this_reader);
  return *this_reader;
}

void wait_for_readers(Guarded what, Time give_up) {
  std::atomic_thread_fence(std::memory_order_seq_cst);
  for (Reader* reader = readers.load(); reader != nullptr; reader = reader->next) {
    const auto& phase = reader->phases[static_cast<int>(what)];
    const std::uint32_t seen = phase.load();
    if (reader == detail::this_reader || seen % 2 == 0) continue;
    constexpr int spins = 200;
    for (int waited = 0; phase.load() == seen; waited = std::min(waited + 1, spins)) {
      if (waited == spins && now() >= give_up) return;
      waited < spins ? cpu_relax() : void(sched_yield());
    }
  }
}

void forget_other_readers() {
  for (Reader* reader = readers.load(); reader != nullptr; reader = reader->next) {
    if (reader == detail::this_reader) continue;
    for (auto& phase : reader->phases) phase = 0;
    reader->taken = false;
  }
}

}  // namespace verbena::engine
