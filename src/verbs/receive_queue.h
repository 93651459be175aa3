#pragma once

#include <span>

#include "base/mutex.h"
#include "base/result.h"
#include "verbs/observer.h"
#include "verbs/users.h"
#include "verbs/work_queue.h"

namespace verbena::verbs {

struct ReceiveWork {
  std::uint64_t id;
  std::uint64_t capacity;
  std::uint32_t entry_count;

  std::span<ibv_sge> entries() { return {reinterpret_cast<ibv_sge*>(this + 1), entry_count}; }
};

class ReceiveQueue : public WorkQueue<ReceiveWork> {
 public:
  static Result<> check_size(std::uint32_t depth, std::uint32_t entries);
  ReceiveQueue(std::uint32_t depth, std::uint32_t entries)
      : WorkQueue(depth, entries * sizeof(ibv_sge)), max_entries_(entries) {}

  std::uint32_t max_entries() const { return max_entries_; }
  Result<> post(const ibv_recv_wr& request);
  /// Moves the oldest request of `other` here.
  void take_from(ReceiveQueue& other);

 private:
  void add(std::uint64_t id, std::span<const ibv_sge> entries);

  std::uint32_t max_entries_;
};

class SharedReceiveQueue : public Shared {
 public:
  static Result<> check_size(const ibv_srq_attr& attributes);
  SharedReceiveQueue(Domain& domain, const ibv_srq_attr& attributes, Observer& observer);

  const Domain& domain() const { return *domain_; }
  ibv_srq_attr query();
  Result<> modify(const ibv_srq_attr& attributes, int mask);
  Result<> post(const ibv_recv_wr& request);
  /// Moves the oldest request to a QP, for the message that it is starting. False if there is none.
  bool lend_to(ReceiveQueue& borrower);

 private:
  Use<Domain> domain_;
  Observer& observer_;
  Mutex mutex_;
  ReceiveQueue queue_;
  /// 0 while disarmed.
  std::uint32_t limit_ = 0;
};

}  // namespace verbena::verbs
