#include "rsocket/process.h"

#include "base/clock.h"
#include "rsocket/call.h"

namespace verbena::rsocket {
namespace {

constexpr Duration longest_exit_delay = 2s;

std::atomic<Process*> this_process{nullptr};

[[gnu::cold]] Process& start_process() {
  // The parent's connections and service thread are not the child's to use or to end.
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { this_process = nullptr; });
  auto fresh = std::make_unique<Process>();
  Process* winner = nullptr;
  return this_process.compare_exchange_strong(winner, fresh.get()) ? *fresh.release() : *winner;
}

/// Delivers what was sent and then an end of stream, as the kernel does for TCP. It runs after the
/// program's own exit handlers, which may still send.
[[gnu::destructor]] void finish_streams() {
  if (Call::in_progress() || this_process == nullptr) return;
  const Call call;
  const Time limit = now() + longest_exit_delay;
  for (const auto& descriptor : process().table.all()) descriptor->finish(Ending::exit, limit);
}

}  // namespace

Process& process() {
  Process* const current = this_process.load(std::memory_order_acquire);
  return current != nullptr ? *current : start_process();
}

}  // namespace verbena::rsocket
