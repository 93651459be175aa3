#pragma once

#include <deque>
#include <unordered_map>

#include "rsocket/stream.h"

namespace verbena::rsocket {

/// A listener's connections that the program has not accepted yet. As with TCP, they are set up
/// without the program, up to a limit, and further requests wait for room.
class Backlog {
 public:
  void set_limit(int limit);

  /// Takes an event from the listener's channel, which new connections share until `take`.
  void handle(const CmEvent& event, const Sizes& sizes);

  bool has_ready() const { return !ready_.empty(); }
  /// Moves the oldest established connection to `channel`.
  Result<Connection> take(rdma_event_channel& channel, const Sizes& sizes);

 private:
  void admit_waiting(const Sizes& sizes);
  void drop(rdma_cm_id* id);

  std::size_t limit_ = 0;
  std::unordered_map<rdma_cm_id*, Connection> connections_;
  /// Requests that have had no answer.
  std::deque<CmEvent> waiting_;
  std::deque<rdma_cm_id*> ready_;
};

/// What both sides ask of the connection manager. `hello` must outlive the result.
rdma_conn_param connection_parameters(Bytes hello);

}  // namespace verbena::rsocket
