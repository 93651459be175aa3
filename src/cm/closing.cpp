// Every way that a connection ends: REJ, DREQ and DREP, silence, a dead peer, and release.

#include <stdexcept>

#include "base/trace.h"
#include "cm/fields.h"
#include "cm/manager.h"

namespace verbena::cm {

using wire::RejectReason;

Result<> Connection::reject(RejectReason reason, Bytes private_data, Time now) {
  if (state_ == State::idle || state_ >= State::established) return wrong_state("reject");
  wire::Rej rej{.reason = reason};
  TRY(set_private_data(rej, private_data));
  send_rej(rej, now);
  return {};
}

wire::Mad Connection::make_rej(wire::Rej rej) const {
  // As in Linux, a request for a closed port is given no ID.
  const bool has_no_id =
      state_ == State::req_received && rej.reason == RejectReason::invalid_service_id;
  rej.local_id = has_no_id ? CommId{} : local_id_;
  rej.remote_id = remote_id_;
  rej.answered = is_in(State::req_received, State::mra_req_sent)   ? wire::Answered::req
                 : is_in(State::rep_received, State::mra_rep_sent) ? wire::Answered::rep
                                                                   : wire::Answered::other;
  if (rej.reason == RejectReason::timeout) {
    // Linux finds the connection by our GUID, since we may not know its ID.
    const std::uint64_t guid = htobe64(raw(ca_guid_));
    std::ranges::copy(bytes_of(guid), rej.info.begin());
    rej.info_length = sizeof guid;
  }
  return wire::make_cm_mad(tid_, rej);
}

void Connection::send_rej(const wire::Rej& rej, Time now) {
  const wire::Mad mad = make_rej(rej);
  send_once(mad);
  // After our REP the peer's QP may already be sending.
  const bool qp_may_be_busy = is_in(State::rep_sent, State::mra_rep_received);
  finish(qp_may_be_busy ? State::time_wait : State::idle, now, &mad);
}

bool Connection::on(const Arrival& arrival, const wire::Rej& rej) {
  if (state_ == State::idle || state_ > State::dreq_sent) return false;
  // That answers a stray repeat of our REP, after the peer has properly closed its end.
  if (rej.reason == RejectReason::invalid_comm_id && state_ == State::dreq_sent) return false;
  take_rej(rej, arrival.now);
  return true;
}

void Connection::take_rej(const wire::Rej& rej, Time now, const wire::Mad* last_word) {
  const bool qp_may_be_busy =
      is_in(State::rep_received, State::mra_rep_sent, State::established, State::dreq_sent) ||
      rej.reason == RejectReason::stale_connection;
  finish(qp_may_be_busy ? State::time_wait : State::idle, now, last_word);
  if (released_) return manager_.destroy(*this);
  manager_.handler_.on_rejected(*this, rej, now);
}

Result<> Connection::disconnect(Time now, Bytes private_data) {
  if (state_ == State::established) {
    wire::Dreq dreq{};
    TRY(set_private_data(dreq, private_data));
    send_dreq(dreq, now);
    return {};
  }
  if (state_ != State::dreq_received) return wrong_state("disconnect");
  wire::Drep drep;
  TRY(set_private_data(drep, private_data));
  private_data_.assign(private_data.begin(), private_data.end());
  send_drep();
  finish(State::time_wait, now);
  return {};
}

void Connection::send_dreq(wire::Dreq dreq, Time now) {
  dreq.local_id = local_id_;
  dreq.remote_id = remote_id_;
  dreq.remote_qpn = remote_qpn_;
  manager_.unindex_remote_qpn(*this);
  enter(State::dreq_sent);
  send_reliably(wire::make_cm_mad(fresh_tid(), dreq), now);
  // Even for a local peer: only its program answers a DREQ, and some never do.
  manager_.agent_.expire_in(*send_, patience(our_timeout_).total(), now);
}

void Connection::send_drep() {
  wire::Drep drep{local_id_, remote_id_};
  std::ranges::copy(private_data_, drep.private_data.begin());
  send_once(wire::make_cm_mad(tid_, drep));
}

bool Connection::on(const Arrival& arrival, const wire::Dreq& dreq) {
  // One made from a killed process's record knows only the peer's QP.
  if (dreq.remote_qpn != local_qpn_ && !released_) return false;
  if (state_ == State::dreq_received) return duplicate(dreq.attribute);
  if (!is_in(State::rep_sent, State::mra_rep_received, State::established, State::dreq_sent,
             State::time_wait, State::idle)) {
    return false;
  }
  tid_ = arrival.header.tid;
  if (is_in(State::time_wait, State::idle)) {
    send_drep();
    return duplicate(dreq.attribute);
  }
  private_data_.clear();
  if (state_ == State::dreq_sent) {
    // They crossed. Our owner has already asked to disconnect, so the DREP need not wait for it.
    send_drep();
    take_drep(dreq.private_data, arrival.now);
  } else {
    take_dreq(dreq.private_data, arrival.now);
  }
  return true;
}

void Connection::take_dreq(Bytes private_data, Time now) {
  send_.reset();
  manager_.unindex_remote_qpn(*this);
  enter(State::dreq_received);
  manager_.handler_.on_disconnected(*this, private_data, now);
}

bool Connection::on(const Arrival& arrival, const wire::Drep& drep) {
  if (state_ != State::dreq_sent) return state_ == State::time_wait && duplicate(drep.attribute);
  take_drep(drep.private_data, arrival.now);
  return true;
}

void Connection::take_drep(Bytes private_data, Time now) {
  finish(State::time_wait, now);
  if (released_) return manager_.destroy(*this);
  manager_.handler_.on_disconnected(*this, private_data, now);
}

void Connection::close_as_stale(Time now) {
  ++manager_.counters_.stale_connections;
  VERBENA_TRACE(trace::Topic::connection,
                "{} has started anew with QP {:#x}, so the earlier connection to it is stale",
                to_string(address_.remote_gid), raw(remote_qpn_));
  if (state_ == State::established) send_dreq({}, now);
}

void Connection::on_timeout(wire::CmAttribute message, Time now) {
  switch (message) {
    case wire::CmAttribute::req:
    case wire::CmAttribute::rep:
      // Perhaps only the peer's messages are being lost.
      send_rej({.reason = RejectReason::timeout}, now);
      cancel_deadline();
      enter(State::idle);
      break;
    case wire::CmAttribute::lap:
      send_.reset();
      lap_state_ = LapState::idle;
      break;
    case wire::CmAttribute::dreq: finish(State::time_wait, now); break;
    default: finish(State::idle, now);
  }
  if (released_) return manager_.destroy(*this);
  manager_.handler_.on_unanswered(*this, message, Silence::timed_out, now);
}

void Connection::on_peer_gone(Time now) {
  static constexpr wire::Dreq no_dreq{};
  const auto unreachable = [&](wire::CmAttribute message) {
    finish(State::idle, now);
    manager_.handler_.on_unanswered(*this, message, Silence::unreachable, now);
  };
  const auto rejected = [&](RejectReason reason) {
    if (address_.is_local()) return take_rej({.reason = reason}, now);
    // An ICMP error can arrive after the host is back, and then it goes on repeating its message.
    const wire::Mad last_word = make_rej({.reason = RejectReason::timeout});
    take_rej({.reason = reason}, now, &last_word);
  };
  if (address_.is_local() && state_ != State::idle && state_ != State::time_wait)
    VERBENA_TRACE(trace::Topic::connection,
                  "the peer's process has ended, which ends its connection");
  // Each case is what the peer's kernel would have sent when its process died.
  switch (state_) {
    case State::req_sent:
    case State::mra_req_received:
      if (!address_.is_local()) return unreachable(wire::CmAttribute::req);
      [[fallthrough]];
    case State::rep_received:
    case State::mra_rep_sent:
    case State::rep_sent:
    case State::mra_rep_received: return rejected(RejectReason::consumer);
    case State::req_received:
    case State::mra_req_sent: return rejected(RejectReason::timeout);
    case State::established: return take_dreq(no_dreq.private_data, now);
    case State::dreq_sent: return take_drep(no_dreq.private_data, now);
    case State::sidr_req_sent:
      if (!address_.is_local()) return unreachable(wire::CmAttribute::sidr_req);
      return take_lookup_answer({.status = wire::SidrStatus::rejected}, now);
    case State::dreq_received:
    case State::sidr_req_received:
    case State::time_wait:
    case State::idle: return;
  }
}

void Connection::release(Time now) {
  released_ = true;
  context = nullptr;
  switch (state_) {
    case State::req_sent:
    case State::mra_req_received: send_rej({.reason = RejectReason::timeout}, now); break;
    case State::req_received:
    case State::mra_req_sent:
    case State::rep_sent:
    case State::mra_rep_received:
    case State::rep_received:
    case State::mra_rep_sent: send_rej({.reason = RejectReason::consumer}, now); break;
    case State::established:
      // An XRC target belongs to its domain, and goes on serving other processes.
      if (is_xrc() && passive_) {
        finish(State::idle, now);
        break;
      }
      send_dreq({}, now);
      [[fallthrough]];
    case State::dreq_sent:
      // It stays to repeat its DREQ.
      return;
    case State::dreq_received:
      send_drep();
      finish(State::idle, now);
      break;
    case State::sidr_req_received:
      send_sidr_rep({.status = wire::SidrStatus::rejected}, 0, now);
      break;
    case State::sidr_req_sent: finish(State::idle, now); break;
    case State::time_wait:
    case State::idle: break;
  }
  manager_.destroy(*this);
}

void Connection::ignore() {
  if (!is_in(State::req_received, State::mra_req_sent, State::sidr_req_received)) {
    throw std::logic_error("only an unanswered request can be ignored");
  }
  ++manager_.counters_.dropped_requests;
  unindex();
  enter(State::idle);
  manager_.destroy(*this);
}

}  // namespace verbena::cm
