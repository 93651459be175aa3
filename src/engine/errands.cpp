#include "engine/errands.h"

#include <mutex>

#include "base/threads.h"

namespace verbena::engine {

Result<> Errands::add(std::function<void()> errand) {
  constexpr unsigned most_threads = 8;
  const std::lock_guard lock{mutex_};
  if (threads_ < most_threads) {
    Result<> started = start_thread("verbena-errand", [this] { work(); });
    if (!started && threads_ == 0) return started;
    threads_ += started ? 1 : 0;
  }
  waiting_.push_back(std::move(errand));
  return {};
}

void Errands::work() {
  std::unique_lock lock{mutex_};
  while (!waiting_.empty()) {
    const std::function<void()> errand = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();
    errand();
    lock.lock();
  }
  --threads_;
}

}  // namespace verbena::engine
