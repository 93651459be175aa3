#include "verbs/completion_queue.h"

#include <bit>

#include "base/trace.h"
#include "verbs/limits.h"

namespace verbena::verbs {
namespace {

// One less than a power of two, as adapters round it.
std::uint32_t rounded_depth(int depth) { return std::bit_ceil(depth + 1U) - 1; }

void drop_reference(Reaped* reaped) {
  if (--reaped->references == 0) delete reaped;
}

}  // namespace

Result<> CompletionQueue::check_depth(int depth) {
  if (depth >= 1 && static_cast<unsigned>(depth) <= limits::completions) return {};
  return fail(EINVAL, "a CQ holds 1 to {} entries, not {}", limits::completions, depth);
}

CompletionQueue::CompletionQueue(int depth, unsigned lane, Listener& observer)
    : mask_(rounded_depth(depth)),
      entries_(make_zeroed<Entry>(mask_ + 1)),
      lane_(lane),
      observer_(observer) {}

CompletionQueue::~CompletionQueue() {
  for (ibv_wc unread; poll(1, &unread) != 0;) {
  }
}

Result<> CompletionQueue::resize(int depth) {
  TRY(check_depth(depth));
  const std::uint32_t mask = rounded_depth(depth);
  auto entries = make_zeroed<Entry>(mask + 1);
  const std::lock_guard lock{mutex_};
  if (held() > static_cast<unsigned>(depth)) {
    return fail(EINVAL, "the CQ holds {} completions, more than the new size of {}", held(), depth);
  }
  for (std::uint32_t i = head_; i != tail_; ++i) entries[i & mask] = entries_[i & mask_];
  entries_.swap(entries);
  mask_ = mask;
  return {};
}

bool CompletionQueue::push(const ibv_wc& completion, Reaped* reaped, std::uint32_t through,
                           bool solicited) {
  {
    const std::lock_guard lock{mutex_};
    if (held() == mask_ || overrun_) [[unlikely]] {
      if (std::exchange(overrun_, true)) return false;
      VERBENA_TRACE(trace::Topic::completion,
                    "CQ overrun: all {} entries are in use; poll more often or enlarge it", mask_);
      observer_.on_event(IBV_EVENT_CQ_ERR);
      return false;
    }
    const std::uint32_t tail = tail_.load(std::memory_order_relaxed);
    entries_[tail & mask_] = {completion, reaped, through, clock_ != nullptr ? clock_() : Time{}};
    tail_.store(tail + 1, std::memory_order_relaxed);
    if (reaped != nullptr) ++reaped->references;

    if (notify_ == Notify::no) return true;
    if (notify_ == Notify::solicited && !solicited && completion.status == IBV_WC_SUCCESS) {
      return true;
    }
    notify_ = Notify::no;
  }
  observer_.on_notify();
  return true;
}

int CompletionQueue::take(int most, ibv_wc* out, Time* times) {
  const std::lock_guard lock{mutex_};
  const int count = std::min(most, static_cast<int>(held()));
  std::uint32_t head = head_.load(std::memory_order_relaxed);
  for (int i = 0; i < count; ++i) {
    const Entry& entry = entries_[head++ & mask_];
    out[i] = entry.completion;
    if (times != nullptr) times[i] = entry.time;
    if (entry.reaped == nullptr) continue;
    entry.reaped->through.store(entry.through, std::memory_order_release);
    drop_reference(entry.reaped);
  }
  head_.store(head, std::memory_order_relaxed);
  return std::max(count, 0);
}

void CompletionQueue::purge(std::uint32_t qp_number) {
  const std::lock_guard lock{mutex_};
  std::uint32_t kept = head_;
  for (std::uint32_t i = head_; i != tail_; ++i) {
    const Entry& entry = entries_[i & mask_];
    if (entry.completion.qp_num != qp_number) {
      entries_[kept++ & mask_] = entry;
    } else if (entry.reaped != nullptr) {
      drop_reference(entry.reaped);
    }
  }
  tail_ = kept;
}

void CompletionQueue::release(Reaped* reaped) {
  const std::lock_guard lock{mutex_};
  drop_reference(reaped);
}

void CompletionQueue::request_notification(bool solicited_only) {
  const std::lock_guard lock{mutex_};
  notify_ = std::max(notify_, solicited_only ? Notify::solicited : Notify::always);
}

}  // namespace verbena::verbs
