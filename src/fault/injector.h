#pragma once

#include <deque>
#include <map>
#include <set>

#include "base/random.h"
#include "fault/spec.h"

namespace verbena::fault {

/// What becomes of a packet.
struct Fate {
  bool dropped = false, duplicated = false, reordered = false;
  Duration delay{};
  std::optional<wire::RejectReason> rejection;
  /// The specs that acted on it. Empty if none did.
  std::string causes;
};

/// Decides which of a plan's faults happen. Events and the time go in; decisions and one deadline
/// come out. Each rule has its own count and its own random stream, so with one seed its Nth
/// decision is always the same. Not thread-safe.
class Injector {
 public:
  /// The layer's way in: any text is either refused or gives an injector.
  static Result<Injector> from_specs(std::string_view specs, std::uint64_t seed, Time start);

  Fate judge(const Traffic& traffic, Time now);
  /// These return the rule that makes it fail, or null.
  const Rule* judge_call(std::string_view name, Time now);
  const Rule* judge_work(Time now);
  /// A QP has been connected to a peer.
  void on_connected(Qpn qp, Time now);

  struct Due {
    std::set<Qpn> broken;
    bool breaks_all = false, removes_device = false;
    bool port_is_down = false;
  };
  Due advance(Time now);
  Time deadline() const;

  bool is_empty() const { return rules_.empty(); }
  bool has(Action action) const;
  /// A line for each rule: how often it has acted, on how many that matched, and its spec.
  std::string tally() const;

 private:
  struct Armed {
    Rule rule;
    Random random;
    Time from, until;
    std::uint64_t matched = 0, injected = 0;

    bool is_in_force(Time now) const { return now >= from && now < until; }
    /// Counts one more match, and says whether to act on it.
    bool selects(Time now);
  };

  const Rule* first_to_select(Action action, std::string_view call, Time now);
  const Rule* judge_request(const Traffic& traffic, Time now);

  std::vector<Armed> rules_;
  /// Rules that start or end later than this have yet to be told to the owner.
  Time advanced_to_ = Time::min();
  std::map<Qpn, Time> break_at_;
  std::set<std::pair<Time, Qpn>> breaks_;
  /// The latest requests, so that a repeat meets the same end and is not counted.
  std::deque<std::pair<std::uint64_t, const Rule*>> requests_;
};

}  // namespace verbena::fault
