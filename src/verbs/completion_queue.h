#pragma once

#include <atomic>

#include "base/mutex.h"
#include "base/result.h"
#include "base/time.h"
#include "verbs/observer.h"
#include "verbs/users.h"
#include "verbs/zeroed_array.h"

namespace verbena::verbs {

/// How far a send queue's completions have been polled. As on an adapter, only that frees its
/// slots. It lives until its QP and its last completion are gone.
struct Reaped {
  std::atomic<std::uint32_t> through{0};
  /// Under the CQ's lock.
  std::uint32_t references = 1;
};

/// Tells threads apart.
enum class Poller : std::uintptr_t { any };

class CompletionQueue : public Shared {
 public:
  class Listener : public Observer {
   public:
    /// A completion has met a request for notification. The CQ's lock is not held.
    virtual void on_notify() = 0;

   protected:
    ~Listener() = default;
  };

  static Result<> check_depth(int depth);
  /// `lane` keeps the traffic of QPs with different CQs apart.
  CompletionQueue(int depth, unsigned lane, Listener& observer);
  ~CompletionQueue();

  int depth() const { return static_cast<int>(mask_); }
  unsigned lane() const { return lane_; }
  bool is_empty() const { return held() == 0; }
  Result<> resize(int depth);

  /// False if the queue has overrun, which loses this completion and all that follow.
  bool push_receive(const ibv_wc& completion, bool solicited) {
    return push(completion, nullptr, 0, solicited);
  }
  bool push_send(const ibv_wc& completion, Reaped& reaped, std::uint32_t through) {
    return push(completion, &reaped, through, false);
  }
  /// Removes a QP's completions, as an adapter does when the QP is reset.
  void purge(std::uint32_t qp_number);
  /// Drops a QP's own reference.
  void release(Reaped* reaped);

  /// `times` gets when each completion was made, if a clock has been given.
  int poll(int most, ibv_wc* out, Time* times = nullptr) {
    return is_empty() ? 0 : take(most, out, times);
  }
  /// The thread that last polled the queue, which its QPs' packets are best left to.
  Poller poller() const { return poller_.load(std::memory_order_relaxed); }
  void set_poller(Poller thread) {
    if (poller() != thread) poller_.store(thread, std::memory_order_relaxed);
  }
  /// Before any QP uses the queue.
  void stamp_with(Time (*clock)()) { clock_ = clock; }
  void request_notification(bool solicited_only);

 private:
  struct Entry {
    ibv_wc completion;
    Reaped* reaped;
    std::uint32_t through;
    Time time;
  };
  enum class Notify : std::uint8_t { no, solicited, always };

  std::uint32_t held() const {
    return tail_.load(std::memory_order_relaxed) - head_.load(std::memory_order_relaxed);
  }
  bool push(const ibv_wc& completion, Reaped* reaped, std::uint32_t through, bool solicited);
  int take(int most, ibv_wc* out, Time* times);

  Mutex mutex_;
  std::atomic<std::uint32_t> head_{0}, tail_{0};
  std::uint32_t mask_;
  std::atomic<Poller> poller_{Poller::any};
  ZeroedArray<Entry> entries_;
  Notify notify_ = Notify::no;
  bool overrun_ = false;
  unsigned lane_;
  Time (*clock_)() = nullptr;
  Listener& observer_;
};

}  // namespace verbena::verbs
