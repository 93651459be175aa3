#pragma once

#include "cm/types.h"

namespace verbena::cm {

class Connection;

/// Hears what happens to connections. Each call is the last step of its transition and comes only
/// from `Manager::receive`, `advance` or `peer_gone`, so it may make any call on any connection,
/// `release` included. Nothing is reported about a connection once it is released.
class Handler {
 public:
  /// A new passive connection, which the handler now owns: it must `release` or `ignore` it, now or
  /// later. A repeated REQ draws an MRA until `accept` or `reject`.
  virtual void on_request(Connection& connection, const Request& request, Time now) = 0;
  /// The REP. Answer with `confirm` or `reject`.
  virtual void on_reply(Connection& connection, const Offer& offer, Time now) = 0;
  /// The RTU, on the passive side.
  virtual void on_established(Connection& connection, Bytes private_data, Time now) = 0;
  /// It can come in any state up to `dreq_sent`, since a peer that missed our RTU may still reject.
  virtual void on_rejected(Connection& connection, const wire::Rej& rej, Time now) = 0;
  /// Our REQ, REP, DREQ or SIDR_REQ went unanswered, which ends the connection; or our LAP did.
  virtual void on_unanswered(Connection& connection, wire::CmAttribute message, Silence why,
                             Time now) = 0;
  /// A DREQ or a DREP, once for each connection. In state `dreq_received` the peer waits for our
  /// `disconnect` or `release`. It can come in place of `on_established`.
  virtual void on_disconnected(Connection& connection, Bytes private_data, Time now) = 0;
  /// The connection's packets have left the network, so its QP may be used again.
  virtual void on_time_wait_exit(Connection& connection, Time now) = 0;

  /// A SIDR_REQ, owned like a request. Answer with `answer_lookup`.
  virtual void on_lookup(Connection& connection, const Lookup& lookup, Time now) = 0;
  virtual void on_lookup_answer(Connection& connection, const LookupAnswer& answer, Time now) = 0;

  /// A LAP. Return the status for the APR, or nothing and call `answer_alternate` later. Unlike
  /// the other calls, this one must not release the connection.
  virtual std::optional<wire::AprStatus> on_alternate_proposed(Connection& /*connection*/,
                                                               const wire::PathRecord& /*path*/,
                                                               Bytes /*private_data*/,
                                                               Time /*now*/) {
    return wire::AprStatus::unsupported;
  }
  virtual void on_alternate_answer(Connection& /*connection*/, const wire::Apr& /*apr*/,
                                   Time /*now*/) {}

 protected:
  ~Handler() = default;
};

/// Keeps the records of connections to other hosts where they outlive this process.
class Ledger {
 public:
  /// Adds or replaces the record with this `local_id`, before the peer can learn of the change.
  virtual void write(const Record& record) = 0;
  virtual void erase(CommId local_id) = 0;

 protected:
  ~Ledger() = default;
};

}  // namespace verbena::cm
