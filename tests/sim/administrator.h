#pragma once

#include <functional>
#include <map>
#include <set>

#include "base/time.h"
#include "wire/sa.h"

namespace verbena::sim {

/// A model of a subnet manager and its SA. It repeats each report until that is acknowledged.
class Administrator {
 public:
  using Send = std::function<void(const Gid& port, std::vector<std::uint8_t> mad)>;

  /// A port or a manager that goes is away for at least this long.
  static constexpr Duration shortest_absence = 1s;

  explicit Administrator(Send send) : send_(std::move(send)) {}

  Lid lid{1000};
  bool has_qos = false, cuts_tables = false;

  /// A LID that no port has had.
  Lid new_lid() { return Lid{++top_lid_}; }
  /// The port leaves, if it was there, and arrives at `back`.
  void plug_in(const Gid& port, Lid port_lid, Time back);
  /// Forgets its subscribers, and is silent until `back`.
  void restart(Time back);

  /// Null unless both ports are there.
  std::optional<wire::PathRecord> path(const Gid& from, const Gid& to) const;

  void receive(const Gid& from, const wire::Mad& mad, bool is_busy);
  Time deadline() const;
  void advance(Time now);

 private:
  struct Port {
    Lid lid;
    std::set<wire::Trap> subscriptions;
  };
  struct Arrival {
    Lid lid;
    Time time;
  };
  struct Report {
    Gid to;
    wire::Mad mad;
    Time due;
  };

  std::vector<std::uint8_t> answer(const Gid& from, const wire::Mad& mad);
  std::vector<wire::PathRecord> paths_for(const wire::PathRecord& query) const;
  void report(wire::Trap trap, const Gid& about);

  Send send_;
  std::map<Gid, Port> ports_;
  std::map<Gid, Arrival> arrivals_;
  /// By transaction ID.
  std::map<std::uint64_t, Report> reports_;
  std::uint64_t last_tid_ = 0;
  std::uint16_t top_lid_ = 0;
  /// Set while it is away.
  Time back_ = never;
};

}  // namespace verbena::sim
