#pragma once

#include <string>

#include "base/fd.h"
#include "base/time.h"

namespace verbena::node {

/// The one listening socket at which a node is joined. Every member holds it, so any that runs can
/// answer, and it lasts as long as the node. The answer is the socket itself, then the registry.
class Door {
 public:
  static Result<Door> approach(std::string name);

  /// Returns the registry that a member hands over within `patience`. Returns none at once if no
  /// other process holds the door, which makes it ours.
  Result<Fd> knock(Duration patience);
  /// Whether we hold the socket. A member that came in another way gets it when someone answers.
  bool is_ours() const { return static_cast<bool>(listener_); }

  int descriptor() const { return events_.get(); }
  void serve(int registry);
  void abandon();

 private:
  Door(std::string name, Fd events) : name_(std::move(name)), events_(std::move(events)) {}

  /// Queues up at the door, or takes it if it is nobody's.
  Result<> queue_or_take();
  /// The next descriptor of the answer, if it has come.
  Result<Fd> next_of_answer();
  Result<> take(Fd listener);
  Result<> watch(const Fd& socket);
  void drop(Fd& socket);

  std::string name_;
  Fd events_;
  Fd listener_;
  Fd queued_;
};

}  // namespace verbena::node
