#pragma once

#include <map>
#include <set>

#include "sa/queries.h"

namespace verbena::sa {

/// Multicast memberships. The SA keeps one for each port and group however many joined, so the
/// holders are counted here, and the port leaves with the last.
class Groups {
 public:
  enum class Holder : std::uint64_t {};
  /// Called after the join, and again after each `rejoin`.
  using Handler = std::function<void(const Result<wire::McMemberRecord>&, Time)>;

  /// The queue must be cancelled before this is destroyed.
  explicit Groups(Queue& queue) : queue_(queue) {}

  /// The holder lasts until `leave`, even if its join fails. A zero MGID makes a new group, which
  /// the SA names.
  Holder join(const wire::McMemberRecord& member, std::uint64_t components, Time now,
              Handler handler);
  void leave(Holder holder, Time now);
  void leave_all(Time now);

  /// For a subnet manager that does not know the memberships.
  void rejoin(Time now);
  /// Repeats only the joins that failed.
  void retry_failed(Time now);

 private:
  /// The port's GID, then the group's.
  using Key = std::pair<Gid, Gid>;
  enum class State { due, joining, joined, failed };
  struct Join {
    wire::McMemberRecord member;
    std::uint64_t components;
    Handler handler;
    State state = State::due;
  };
  /// Its queries go one at a time, since the SA may reorder a join and a leave.
  struct Group {
    std::map<Holder, Join> joins;
    /// The join states that the SA may have on record.
    std::uint8_t registered = 0;
    bool asking = false;
  };

  void create(Holder holder, Join join, Time now);
  void reconcile(Key key, Time now);
  void make_due(bool only_failed, Time now);

  Queue& queue_;
  std::map<Key, Group> groups_;
  std::map<Holder, Key> keys_;
  /// Those whose group has no name yet.
  std::set<Holder> creators_;
  std::uint64_t last_holder_ = 0;
};

}  // namespace verbena::sa
