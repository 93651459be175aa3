#pragma once

#include <infiniband/verbs.h>

#include <vector>

#include "base/result.h"
#include "cm/handler.h"
#include "cm/origin.h"
#include "mad/agent.h"

namespace verbena::cm {

class Manager;

/// The circumstances of a received message.
struct Arrival {
  const mad::Address& from;
  const wire::MadHeader& header;
  Time now;
};

/// One end of a connection, or of a SIDR exchange. Its manager holds the memory, and its owner's
/// last call is `release` or `ignore`. A call in the wrong state, or with more private data than
/// its message holds, fails with EINVAL and changes nothing. No call here reaches the handler.
class Connection : public Timed {
 public:
  /// The owner's, and null at first.
  void* context = nullptr;

  State state() const { return state_; }
  LapState lap_state() const { return lap_state_; }
  bool is_passive() const { return passive_; }
  CommId local_id() const { return local_id_; }
  CommId remote_id() const { return remote_id_; }
  Qpn remote_qpn() const { return remote_qpn_; }
  /// Where its messages go. On the passive side, that is where the request came from.
  const mad::Address& address() const { return address_; }
  const wire::PathRecord& path() const { return path_; }
  const wire::PathRecord* alternate_path() const;
  Record record() const;

  /// Answers a request with a REP.
  Result<> accept(const Offer& offer, Time now);
  /// Answers a reply with the RTU.
  Result<> confirm(Bytes private_data = {});
  /// Refuses a request or a reply, or withdraws our own.
  Result<> reject(wire::RejectReason reason, Bytes private_data, Time now);
  /// Sends an MRA for the REQ, REP or LAP that awaits our answer, without waiting for a repeat.
  Result<> ask_for_time(std::uint8_t service_timeout);
  /// Data arrived before the RTU, which proves that it was sent. EISCONN if it came after all.
  Result<> establish();
  /// Sends the DREQ, or the DREP if the peer disconnected first.
  Result<> disconnect(Time now, Bytes private_data = {});

  /// Sends a LAP.
  Result<> propose_alternate(const wire::PathRecord& path, Bytes private_data, Time now);
  /// Sends the APR.
  Result<> answer_alternate(wire::AprStatus status, Bytes private_data = {});
  /// The QP has moved to the alternate path, which becomes the primary one.
  Result<> migrate();

  /// Sends the SIDR_REP.
  Result<> answer_lookup(const LookupAnswer& answer, Time now);

  /// Fills in the move to `attributes.qp_state` and returns its mask, as the kernel's CM does. The
  /// port numbers and the P_Key and source GID indexes are left for the caller.
  Result<int> qp_attributes(ibv_qp_attr& attributes) const;

  /// Gives the connection up. Whatever the peer is owed is sent: a REJ, DREQ, DREP or SIDR_REP.
  void release(Time now);
  /// Gives up an unanswered request or lookup as if it had been lost, so the peer repeats it.
  void ignore();

 private:
  friend Manager;
  using OriginHook = boost::intrusive::list_member_hook<
      boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

  /// Few connections have an alternate path, so this is allocated on first use.
  struct Alternate {
    std::optional<wire::PathRecord> loaded;
    /// The latest LAP, sent or received, and the APR that we gave it.
    wire::PathRecord proposed;
    std::uint64_t tid = 0;
    std::optional<wire::Apr> answer;
  };

  Connection(Manager& manager, CommId id, const mad::Address& address);

  // opening.cpp
  void send_req(const Request& request, wire::Req& req, Time now);
  void take_req(const wire::MadHeader& header, const wire::Req& req, Time now);
  void on_repeated_request(wire::CmAttribute message);
  bool on(const Arrival& arrival, const wire::Rep& rep);
  bool on(const Arrival& arrival, const wire::Rtu& rtu);
  bool on(const Arrival& arrival, const wire::Mra& mra);
  void send_rtu();
  void send_mra(wire::Answered answered);
  void settle_on(const mad::Address& answerer, CommId remote_id);

  // closing.cpp
  bool on(const Arrival& arrival, const wire::Rej& rej);
  bool on(const Arrival& arrival, const wire::Dreq& dreq);
  bool on(const Arrival& arrival, const wire::Drep& drep);
  void on_timeout(wire::CmAttribute message, Time now);
  void on_peer_gone(Time now);
  wire::Mad make_rej(wire::Rej rej) const;
  void send_rej(const wire::Rej& rej, Time now);
  void send_dreq(wire::Dreq dreq, Time now);
  void send_drep();
  void take_rej(const wire::Rej& rej, Time now, const wire::Mad* last_word = nullptr);
  void take_dreq(Bytes private_data, Time now);
  void take_drep(Bytes private_data, Time now);
  void close_as_stale(Time now);

  // alternate_path.cpp
  bool on(const Arrival& arrival, const wire::Lap& lap);
  bool on(const Arrival& arrival, const wire::Apr& apr);
  void send_apr(wire::Apr apr);
  Alternate& alternate();
  bool owes_apr() const;
  bool awaits_apr() const;

  // lookup.cpp
  void take_lookup(const wire::SidrReq& req, Time now);
  void send_sidr_rep(wire::SidrRep rep, std::uint32_t ece_options, Time now);
  bool on(const Arrival& arrival, const wire::SidrRep& rep);
  void take_lookup_answer(const LookupAnswer& answer, Time now);

  // connection.cpp
  void enter(State state);
  /// Ends the exchange in `idle` or `time_wait`. A peer that repeats itself gets `last_word`.
  void finish(State state, Time now, const wire::Mad* last_word = nullptr);
  void unindex();
  bool is_in(std::same_as<State> auto... states) const { return ((state_ == states) || ...); }
  bool is_half_open() const { return state_ >= State::req_received && state_ < State::established; }
  bool awaits_first_answer() const { return is_in(State::req_sent, State::sidr_req_sent); }
  bool is_xrc() const { return transport_ == wire::CmTransport::extended; }
  bool is_peer(const mad::Address& from) const;
  bool duplicate(wire::CmAttribute message);
  Failure wrong_state(std::string_view action) const;
  std::uint64_t fresh_tid();
  /// Sends a message until it is answered or superseded.
  void send_reliably(const wire::Mad& mad, Time now);
  void send_once(const wire::Mad& mad);
  /// How long an end waits in all, if it gives each attempt this exponent's time.
  mad::Patience patience(std::uint8_t timeout) const;

  Manager& manager_;
  mad::Address address_;
  /// Under which it is indexed. Unlike the address, it stays when the path migrates.
  Origin origin_;
  OriginHook origin_hook_;
  wire::PathRecord path_;
  std::unique_ptr<Alternate> alternate_;
  mad::SendPtr send_;
  /// That of our RTU or DREP, for when it has to be repeated.
  std::vector<std::uint8_t> private_data_;
  std::uint64_t tid_ = 0;
  /// Tells a repeat of the peer's request from a new one that reuses its ID.
  std::uint64_t fingerprint_ = 0;
  CommId local_id_, remote_id_{};
  Qpn local_qpn_{}, remote_qpn_{};
  Psn send_psn_, receive_psn_;
  Guid ca_guid_;
  State state_ = State::idle;
  LapState lap_state_ = LapState::unused;
  wire::CmTransport transport_ = wire::CmTransport::rc;
  std::uint8_t responder_resources_ = 0, initiator_depth_ = 0;
  std::uint8_t retry_count_ = 0, rnr_retry_count_ = 0, ack_timeout_ = 0;
  /// How long we wait for the peer's answers, and how long it waits for ours.
  std::uint8_t our_timeout_, peer_timeout_, max_retries_;
  std::uint8_t service_timeout_;
  bool passive_ = false;
  bool released_ = false;
  bool holds_remote_qpn_ = false;
};

}  // namespace verbena::cm
