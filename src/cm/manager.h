#pragma once

// The InfiniBand communication manager of one process. MADs and the time go in; MADs, handler
// calls and one deadline come out. Not thread-safe.

#include "cm/connection.h"

namespace verbena::cm {

class Manager {
 public:
  Manager(mad::Link& link, Handler& handler, Random random, const Config& config,
          Ledger* ledger = nullptr);
  Manager(const Manager&) = delete;
  Manager& operator=(const Manager&) = delete;
  /// Sends nothing, like a process that is killed.
  ~Manager();

  /// Sends a REQ. If `to` is local, the first local peer to answer becomes the connection's peer,
  /// so the link may choose the listener's process anew for each attempt.
  Result<Connection*> connect(const mad::Address& to, const Request& request, Time now);
  /// Sends a SIDR_REQ.
  Result<Connection*> look_up(const mad::Address& to, const Lookup& lookup, Time now);

  /// Takes any bytes that arrived on the management QP.
  void receive(const mad::Address& from, Bytes mad, Time now);

  /// The local process `who.peer` has died, or nothing receives RoCEv2 at `who.remote_gid`. Its
  /// connections end at once. Deliver the messages that it sent first.
  void peer_gone(const mad::Address& who, Time now);

  /// Sends the DREQ, REJ, DREP or SIDR_REP that a killed process owes, and repeats a DREQ until its
  /// DREP is received here.
  void close_for(const Record& record, Time now);

  Time deadline() const;
  void advance(Time now);

  /// Connections in memory: those not yet released, and released ones that await a DREP.
  std::size_t connection_count() const;
  std::size_t remembered_count() const;
  const Counters& counters() const;
  const mad::Counters& mad_counters() const;
};

}  // namespace verbena::cm
