#pragma once

// What every program did and saw, and the promises that are checked against that.

#include <deque>

#include "cma/id.h"
#include "sim/transfers.h"

namespace verbena::sim {

/// The history of one host, as far as it excuses anything.
struct Outages {
  /// When the last news of its last power failure had arrived everywhere.
  Time over = Time::min();
};

/// One rdma_cm ID, as its program knows it. It outlives the ID.
struct End {
  enum class Role { listener, client, server };

  std::uint32_t number;
  Role role;
  bool datagram;
  const Outages* outages;
  /// Null once it is destroyed.
  cma::Id* id = nullptr;
  cm::CommId comm_id{};
  std::uint32_t qpn = 0;
  bool qpn_was_used_before = false;
  /// Null before it connects or accepts, and once it is destroyed.
  Qp* qp = nullptr;
  std::unique_ptr<Transfers> transfers;
  /// The attributes that the CM gave for its QP.
  ibv_qp_attr terms{};

  /// For a client, the server whose reply it got. For a server, the client that asked.
  End* peer = nullptr;
  /// For a client: when it connected, the host that it asked, and the processes that heard.
  Time connected = never;
  const Outages* far_outages = nullptr;
  std::vector<mad::Peer> heard_by;

  std::uint32_t events_seen = 0;
  /// It accepted, or confirmed the reply.
  bool agreed = false;
  /// It rejected, disconnected, was destroyed or was killed.
  bool closed = false;
  bool disconnect_called = false;
  bool asked_for_route = false;
  /// It has proposed an alternate path, and is owed the event that answers that.
  bool awaits_alternate = false;

  bool saw(cma::EventType type) const { return (events_seen >> raw(type) & 1) != 0; }
  bool saw_the_end() const;
  /// Its program takes it for connected.
  bool is_up() const;
};

/// The private data of every request and reply.
struct Token {
  std::uint32_t client, server;
};

class Oracle {
 public:
  Oracle(Run& run, const Network& network) : run_(run), network_(network) {}

  End& add(End::Role role, bool datagram, const Outages& outages);

  /// Checks a request that a process, running since `started`, has taken for its new `server`.
  void on_request(End& server, const cma::Event& event, mad::Peer process, Time started);
  /// Checks any other event.
  void on_event(End& end, const cma::Event& event);
  /// Checks that nothing is left hanging or one-sided, once all is quiet.
  void check_settled() const;

 private:
  End& named(std::uint32_t number);
  void on_reply(End& client, const cma::Event& event, std::uint32_t qpn);
  void check_disconnect_has_cause(const End& end) const;
  bool may_be_left_alone(const End& end) const;

  Run& run_;
  const Network& network_;
  std::deque<End> ends_;
};

}  // namespace verbena::sim
