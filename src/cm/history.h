#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <deque>
#include <memory>

#include "cm/origin.h"
#include "cm/types.h"

namespace verbena::cm {

/// What is left of finished exchanges, by the peer's ID, so that a repeat of its request is never
/// taken for a new one. When full it forgets the oldest.
class History {
 public:
  struct Entry {
    Time until;
    std::uint64_t fingerprint;
    /// Our REJ or SIDR_REP. Null if the peer is known to need none.
    std::unique_ptr<wire::Mad> last_word;
  };

  explicit History(std::size_t capacity)
      : queue_capacity_(std::max<std::size_t>(capacity / 2, 1)) {}

  /// Keeps the entry for at least `time`, up to twenty minutes.
  void remember(const Remote<CommId>& id, std::uint64_t fingerprint, const wire::Mad* last_word,
                Duration time, Time now);
  const Entry* find(const Remote<CommId>& id) const;

  Time deadline() const;
  void advance(Time now);
  std::size_t size() const { return entries_.size(); }

 private:
  struct Expiry {
    Time until;
    Remote<CommId> id;
  };
  using Queue = std::deque<Expiry>;

  void forget_oldest(Queue& queue);

  std::size_t queue_capacity_;
  boost::unordered_flat_map<Remote<CommId>, Entry> entries_;
  /// Brief and lasting entries are apart, so that a rush of ordinary connections neither evicts
  /// rejections nor waits behind them.
  std::array<Queue, 2> queues_;
};

}  // namespace verbena::cm
