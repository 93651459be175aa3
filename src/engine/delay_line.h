#pragma once

#include <array>
#include <map>

#include "engine/reactor.h"
#include "fault/traffic.h"

namespace verbena::engine {

/// The packets that faults hold back. Safe from any thread.
class DelayLine {
 public:
  /// Sends a packet on, from the background thread and with no lock held. False if the link has no
  /// room yet.
  using Release = std::function<bool()>;

  static Result<std::unique_ptr<DelayLine>> create(Reactor& reactor);

  void hold(Duration delay, Release release);
  /// Holds it until `on_overtaken`, or for a moment if nothing follows. False if another packet is
  /// waiting for that, which this one should then overtake.
  bool hold_until_overtaken(fault::Direction direction, Release release);
  void on_overtaken(fault::Direction direction);

 private:
  struct Straggler {
    Release release;
    Time until;
  };

  void release_due(Time time);

  std::unique_ptr<Alarm> alarm_;
  Mutex mutex_;
  std::multimap<Time, Release> held_;
  std::array<Straggler, 2> stragglers_;
};

}  // namespace verbena::engine
