#include "verbs/receive_queue.h"

#include "verbs/limits.h"

namespace verbena::verbs {

Result<> ReceiveQueue::check_size(std::uint32_t depth, std::uint32_t entries) {
  if (depth > limits::work_requests) {
    return fail(EINVAL, "a queue holds at most {} work requests, not {}", limits::work_requests,
                depth);
  }
  if (entries > limits::scatter_entries) {
    return fail(EINVAL, "a work request has at most {} scatter entries, not {}",
                limits::scatter_entries, entries);
  }
  return {};
}

Result<> ReceiveQueue::post(const ibv_recv_wr& request) {
  if (size() == depth())
    return fail(ENOMEM,
                "the receive queue is full, at {} requests; post fewer, or create it larger",
                depth());
  const auto count = static_cast<std::uint32_t>(request.num_sge);
  if (count > max_entries_) {
    return fail(EINVAL,
                "num_sge is {}, but the queue was created for {}; raise cap.max_recv_sge, or the "
                "SRQ's max_sge",
                request.num_sge, max_entries_);
  }
  if (count != 0 && request.sg_list == nullptr) return fail(EINVAL, "sg_list is null");
  add(request.wr_id, {request.sg_list, count});
  return {};
}

void ReceiveQueue::take_from(ReceiveQueue& other) {
  add(other.front().id, other.front().entries());
  other.pop();
}

void ReceiveQueue::add(std::uint64_t id, std::span<const ibv_sge> entries) {
  ReceiveWork& work = vacancy();
  work = {id, 0, static_cast<std::uint32_t>(entries.size())};
  for (ibv_sge* out = work.entries().data(); const ibv_sge& entry : entries) {
    *out++ = entry;
    work.capacity += entry.length;
  }
  push();
}

Result<> SharedReceiveQueue::check_size(const ibv_srq_attr& attributes) {
  if (attributes.max_wr == 0) return fail(EINVAL, "max_wr is 0");
  return ReceiveQueue::check_size(attributes.max_wr, attributes.max_sge);
}

SharedReceiveQueue::SharedReceiveQueue(Domain& domain, const ibv_srq_attr& attributes,
                                       Observer& observer)
    : domain_(&domain),
      observer_(observer),
      queue_(attributes.max_wr, std::max(attributes.max_sge, 1U)) {}

ibv_srq_attr SharedReceiveQueue::query() {
  const std::lock_guard lock{mutex_};
  return {queue_.depth(), queue_.max_entries(), limit_};
}

Result<> SharedReceiveQueue::modify(const ibv_srq_attr& attributes, int mask) {
  const std::lock_guard lock{mutex_};
  const bool resize = (mask & IBV_SRQ_MAX_WR) != 0;
  const std::uint32_t depth = resize ? attributes.max_wr : queue_.depth();
  const std::uint32_t limit = (mask & IBV_SRQ_LIMIT) != 0 ? attributes.srq_limit : limit_;
  TRY(check_size({depth, queue_.max_entries()}));
  if (limit > depth) return fail(EINVAL, "the limit {} is above the SRQ's size, {}", limit, depth);
  if (depth < queue_.size()) {
    return fail(EINVAL, "{} requests are posted, more than the new size of {}", queue_.size(),
                depth);
  }
  if (resize) {
    ReceiveQueue resized{depth, queue_.max_entries()};
    while (!queue_.is_empty()) resized.take_from(queue_);
    queue_ = std::move(resized);
  }
  limit_ = limit;
  return {};
}

Result<> SharedReceiveQueue::post(const ibv_recv_wr& request) {
  const std::lock_guard lock{mutex_};
  return queue_.post(request);
}

bool SharedReceiveQueue::lend_to(ReceiveQueue& borrower) {
  const std::lock_guard lock{mutex_};
  if (queue_.is_empty()) return false;
  borrower.take_from(queue_);
  if (queue_.size() < limit_) {
    limit_ = 0;
    observer_.on_event(IBV_EVENT_SRQ_LIMIT_REACHED);
  }
  return true;
}

}  // namespace verbena::verbs
