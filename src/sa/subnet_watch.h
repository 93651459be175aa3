#pragma once

#include "sa/queries.h"

namespace verbena::sa {

/// Decides for how long a port may trust what the SA told it.
///
/// It subscribes to the reports of ports that arrive and leave, and asks every ten seconds whether
/// that subscription stands. A subnet manager that restarted or took over does not know of it, so
/// this one query finds both, even if no event arrives. Without a subscription, trust lasts 20 s.
class SubnetWatch {
 public:
  static constexpr Duration period = 10s;

  class Listener {
   public:
    /// Anything learned so far may be wrong.
    virtual void on_doubt(Time now) = 0;
    virtual void on_port_changed(const Gid& port, Time now) = 0;
    /// A subnet manager answers that does not know this port's multicast groups.
    virtual void on_new_manager(bool sa_has_qos, Time now) = 0;

   protected:
    ~Listener() = default;
  };

  /// `hears_reports`: reports sent to the port `gid` are passed to `receive`.
  SubnetWatch(Queue& queue, const Gid& gid, bool hears_reports, Listener& listener);

  void start(Time now);
  /// The port has another subnet manager, or was told to register again.
  void manager_changed(Time now);
  /// Ends the subscription, so that the SA does not send reports to nobody.
  void stop(Time now);

  /// Takes an SA MAD that is not a response.
  void receive(const mad::Address& from, Bytes mad, Time now);
  Time deadline() const { return next_check_; }
  void advance(Time now);

  bool is_subscribed() const { return step_ == Step::subscribed; }

 private:
  enum class Step { meet_manager, subscribe_to_arrivals, subscribe_to_departures, subscribed };

  template <class Record, class Then>
  void ask_now(const wire::Mad& request, Queue::Effort effort, Time now, Then then);
  void take_step(Queue::Effort effort, Time now);
  void check_subscription(Time now);
  void doubt_if_late(Time now);

  Queue& queue_;
  Gid gid_;
  bool hears_reports_;
  Listener& listener_;

  Step step_ = Step::meet_manager;
  /// Answers to the queries of an earlier round are ignored.
  unsigned round_ = 0;
  bool asking_ = false;
  /// Periods that have passed without a subscription.
  unsigned blind_periods_ = 0;
  Time next_check_ = never;
  /// Since when paths may have been learned that no subscription guards.
  Time unguarded_since_;
};

}  // namespace verbena::sa
