#include "cm/history.h"

namespace verbena::cm {
namespace {
constexpr Duration longest_brief = 5s;
constexpr Duration longest_memory = 20min;
/// Forgetting late does no harm, and in batches it seldom wakes an idle process.
constexpr Duration forgetting_delay = 1s;
}  // namespace

void History::remember(const Remote<CommId>& id, std::uint64_t fingerprint,
                       const wire::Mad* last_word, Duration time, Time now) {
  Queue& queue = queues_[time > longest_brief ? 1 : 0];
  if (queue.size() >= queue_capacity_) forget_oldest(queue);
  const Time until = now + std::min(time, longest_memory);
  queue.push_back({until, id});
  entries_.insert_or_assign(
      id, Entry{until, fingerprint, last_word ? std::make_unique<wire::Mad>(*last_word) : nullptr});
}

const History::Entry* History::find(const Remote<CommId>& id) const {
  const auto found = entries_.find(id);
  return found == entries_.end() ? nullptr : &found->second;
}

Time History::deadline() const {
  Time earliest = never;
  for (const Queue& queue : queues_) {
    if (!queue.empty()) earliest = std::min(earliest, queue.front().until + forgetting_delay);
  }
  return earliest;
}

void History::advance(Time now) {
  for (Queue& queue : queues_) {
    while (!queue.empty() && queue.front().until <= now) forget_oldest(queue);
  }
}

void History::forget_oldest(Queue& queue) {
  const auto found = entries_.find(queue.front().id);
  // A later exchange with the same ID may have taken the entry over.
  if (found != entries_.end() && found->second.until == queue.front().until) entries_.erase(found);
  queue.pop_front();
}

}  // namespace verbena::cm
