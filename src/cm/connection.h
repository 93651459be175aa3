#pragma once

#include <vector>

#include "base/result.h"
#include "cm/handler.h"
#include "mad/agent.h"

struct ibv_qp_attr;

namespace verbena::cm {

class Manager;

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
  State state_ = State::idle;
  LapState lap_state_ = LapState::unused;
  bool passive_ = false;
  CommId local_id_{}, remote_id_{};
  Qpn remote_qpn_{};
  mad::Address address_;
  wire::PathRecord path_;
};

}  // namespace verbena::cm
