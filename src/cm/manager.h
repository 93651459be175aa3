#pragma once

// The InfiniBand communication manager of one process. MADs and the time go in; MADs, handler
// calls and one deadline come out. Not thread-safe.

#include "cm/comm_ids.h"
#include "cm/connection.h"
#include "cm/history.h"

namespace verbena::cm {

class Manager final : mad::Requester {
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
  /// connections end at once, but for those that a host may hold as established: they stay, and
  /// wait only briefly for an answer that is due. Deliver the messages that it sent first.
  void peer_gone(const mad::Address& who, Time now);

  /// The same for one connection, whose peer has stopped answering a keep-alive.
  void peer_gone(CommId local_id, Time now);

  /// Sends the DREQ, REJ, DREP or SIDR_REP that a killed process owes, and repeats a DREQ until its
  /// DREP is received here.
  void close_for(const Record& record, Time now);

  Time deadline() const;
  void advance(Time now);

  /// Connections in memory: those not yet released, and released ones that await a DREP.
  std::size_t connection_count() const { return by_id_.size(); }
  std::size_t remembered_count() const { return history_.size(); }
  const Counters& counters() const { return counters_; }
  const mad::Counters& mad_counters() const { return agent_.counters(); }
  /// Whether it holds nothing at all: no connection, index entry, send or memory of one.
  bool is_empty() const;

 private:
  friend Connection;
  using OriginList = boost::intrusive::list<
      Connection,
      boost::intrusive::member_hook<Connection, Connection::OriginHook, &Connection::origin_hook_>,
      boost::intrusive::constant_time_size<false>>;

  void on_timeout(mad::Send& send, Time now) override;
  void on_retry(mad::Send& send) override;

  // incoming.cpp
  void dispatch(const Arrival& arrival, const wire::Mad& mad, const wire::Req& req);
  void dispatch(const Arrival& arrival, const wire::Mad& mad, const wire::SidrReq& req);
  template <class Message>
  void dispatch(const Arrival& arrival, const wire::Mad& mad, const Message& message);
  bool is_repeat(const Arrival& arrival, CommId id, std::uint64_t fingerprint);
  Connection* admit(const Arrival& arrival, CommId id, std::uint64_t fingerprint);
  template <class Message>
  Connection* recipient(const mad::Address& from, const Message& message) const;
  void answer_stray(const Arrival& arrival, const wire::Mad& mad, CommId sender, CommId recipient);

  Result<Connection*> create(const mad::Address& address);
  Connection& create(const mad::Address& address, CommId id);
  CommId unused_id();
  Connection* find(CommId id) const;
  void destroy(Connection& connection) { by_id_.erase(CommId{connection.local_id_}); }
  void index_origin(Connection& connection);
  void unindex_origin(Connection& connection);
  /// Returns false, having closed the earlier connection, if the peer's QP already has one.
  bool claim_remote_qpn(Connection& connection, Time now);
  void unindex_remote_qpn(Connection& connection);
  void unindex_request(Connection& connection);
  void send_once(const mad::Address& to, const wire::Mad& mad);

  Handler& handler_;
  Ledger* ledger_;
  Config config_;
  Random random_;
  CommIds ids_;
  mad::Agent agent_;
  History history_;
  Counters counters_;
  std::size_t half_open_ = 0;
  TimerQueue<Connection> time_wait_;
  /// These three hold only connections whose exchange has not ended.
  boost::unordered_flat_map<Origin, OriginList> by_origin_;
  boost::unordered_flat_map<Remote<CommId>, Connection*> by_request_;
  boost::unordered_flat_map<Remote<Qpn>, Connection*> by_remote_qpn_;
  boost::unordered_flat_map<CommId, std::unique_ptr<Connection>> by_id_;
};

}  // namespace verbena::cm
