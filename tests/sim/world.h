#pragma once

#include "sim/program.h"

namespace verbena::sim {

/// A few hosts, and the story that one seed tells about them.
class World {
 public:
  explicit World(Run& run);

  /// Throws a Violation if any promise is broken.
  void play();

 private:
  void take_a_random_step();
  void cause_trouble();
  void restart_administrator(Time back);
  void deliver(const Packet& packet);
  Program& any_program() { return programs_[run_.random.below(programs_.size())]; }
  /// When something other than a routine check is next due.
  Time work_deadline() const;
  Time deadline() const;
  /// Delivers the next packet or runs the next timer.
  void tick(Time due);
  void pass(Duration time);
  /// Lets the programs do all that they should, until nothing is left to happen.
  void settle();
  void check_everyone_can_connect();

  Run& run_;
  Network network_;
  verbs::KeyTable keys_;
  Oracle oracle_;
  /// Only on InfiniBand.
  std::optional<Administrator> subnet_;
  std::deque<Host> hosts_;
  std::deque<Program> programs_;
  /// Each seed has its own mix, since a rare order of events needs the others to keep out of it.
  double wildness_, trouble_, promptness_, traffic_;
  Duration pace_;
  int ticks_ = 0;
};

}  // namespace verbena::sim
