#pragma once

#include <boost/unordered/unordered_flat_map.hpp>

#include "verbs/completion_queue.h"
#include "verbs/receive_queue.h"

namespace verbena::verbs {

/// Where a QP's incoming requests act.
struct Target {
  /// For remote keys.
  const Domain* domain;
  SharedReceiveQueue* shared_receives;
  CompletionQueue* completions;
};

/// The SRQs that XRC requests can name. Safe from any thread. Whoever removes one must wait for the
/// requests under way before freeing it.
class XrcDomain final : public Shared, private CompletionQueue::Listener {
 public:
  void add(std::uint32_t number, const Target& target) {
    const std::lock_guard lock{mutex_};
    targets_.emplace(number, target);
  }
  void remove(std::uint32_t number) {
    const std::lock_guard lock{mutex_};
    targets_.erase(number);
  }
  /// All null if there is no such SRQ.
  Target find(std::uint32_t number) {
    const std::lock_guard lock{mutex_};
    const auto found = targets_.find(number);
    return found != targets_.end() ? found->second : Target{};
  }

  /// A receiving QP has no domain and no CQ of its own. These stand in, and stay empty.
  Domain no_domain;
  CompletionQueue no_completions{1, 0, *this};

 private:
  void on_event(ibv_event_type /*event*/) override {}
  void on_notify() override {}

  Mutex mutex_;
  boost::unordered_flat_map<std::uint32_t, Target> targets_;
};

}  // namespace verbena::verbs
