// Setting a connection up: REQ, MRA, REP and RTU.

#include "cm/fields.h"
#include "cm/manager.h"

namespace verbena::cm {
namespace {

constexpr std::uint8_t most_retries = 7;

/// Writes the terms that a REQ and a REP have in common.
template <class Message>
void state_offer(Message& message, const Offer& offer) {
  message.qpn = offer.qpn;
  message.starting_psn = offer.starting_psn;
  message.responder_resources = offer.responder_resources;
  message.initiator_depth = offer.initiator_depth;
  message.rnr_retry_count = std::min(offer.rnr_retry_count, most_retries);
  message.flow_control = offer.flow_control;
  message.srq = offer.srq;
}

template <class Message>
Offer stated_offer(const Message& message, wire::Ece ece) {
  return {.qpn = message.qpn,
          .starting_psn = message.starting_psn,
          .responder_resources = message.responder_resources,
          .initiator_depth = message.initiator_depth,
          .rnr_retry_count = message.rnr_retry_count,
          .flow_control = message.flow_control,
          .srq = message.srq,
          .ece = ece,
          .private_data = message.private_data};
}

}  // namespace

Result<Connection*> Manager::connect(const mad::Address& to, const Request& request, Time now) {
  if (request.transport == wire::CmTransport::rd) {
    return fail(EOPNOTSUPP, "reliable datagram QPs cannot be connected");
  }
  if (request.alternate && (request.alternate->pkey != request.path.pkey ||
                            request.alternate->mtu != request.path.mtu)) {
    return fail(EINVAL, "the alternate path's P_Key or MTU is not the primary path's");
  }
  wire::Req req{};
  TRY(set_private_data(req, request.offer.private_data));
  Connection* connection = TRY(create(to));
  connection->send_req(request, req, now);
  return connection;
}

void Connection::send_req(const Request& request, wire::Req& req, Time now) {
  const Offer& offer = request.offer;
  const std::uint8_t ack_delay = manager_.config_.ack_delay;
  path_ = request.path;
  path_.service_id = request.service_id;
  transport_ = request.transport;
  local_qpn_ = offer.qpn;
  receive_psn_ = offer.starting_psn;
  responder_resources_ = offer.responder_resources;
  initiator_depth_ = offer.initiator_depth;
  retry_count_ = std::min(offer.retry_count, most_retries);
  ack_timeout_ = ack_timeout(path_.packet_lifetime, 0);
  tid_ = fresh_tid();

  state_offer(req, offer);
  req.local_id = local_id_;
  req.vendor_id = offer.ece.vendor_id;
  req.service_id = request.service_id;
  req.ca_guid = ca_guid_;
  req.remote_response_timeout = our_timeout_;
  req.local_response_timeout = peer_timeout_;
  req.max_cm_retries = max_retries_;
  req.transport = transport_;
  req.retry_count = retry_count_;
  if (is_xrc()) {
    // Its initiator only sends and its target only receives, so half of the terms do not apply.
    req.extended_transport = wire::extended_transport_xrc;
    req.responder_resources = req.retry_count = req.rnr_retry_count = 0;
    req.srq = false;
  }
  req.mtu = path_.mtu;
  req.pkey = path_.pkey;
  state_path(req.primary, path_, ack_delay);
  if (request.alternate) {
    alternate().loaded = request.alternate;
    state_path(req.alternate, *request.alternate, ack_delay);
  }
  enter(State::req_sent);
  send_reliably(wire::make_cm_mad(tid_, req, offer.ece.options), now);
}

void Connection::take_req(const wire::MadHeader& header, const wire::Req& req, Time now) {
  Request request{.service_id = req.service_id,
                  .transport = req.transport,
                  .offer = stated_offer(req, {req.vendor_id, header.modifier})};
  request.offer.retry_count = req.retry_count;
  const wire::PathRecord shared{.service_id = req.service_id, .pkey = req.pkey, .mtu = req.mtu};
  path_ = request.path = stated_path(req.primary, address_, shared);
  if (req.alternate.local_lid != Lid{} || !req.alternate.local_gid.is_zero()) {
    alternate().loaded = request.alternate = stated_path(req.alternate, address_, shared);
  }
  transport_ = req.transport;
  remote_qpn_ = req.qpn;
  send_psn_ = req.starting_psn;
  responder_resources_ = req.initiator_depth;
  initiator_depth_ = req.responder_resources;
  retry_count_ = req.retry_count;
  rnr_retry_count_ = req.rnr_retry_count;
  ack_timeout_ = ack_timeout(path_.packet_lifetime, 0);
  our_timeout_ = req.local_response_timeout;
  peer_timeout_ = req.remote_response_timeout;
  max_retries_ = req.max_cm_retries;
  enter(State::req_received);

  const auto refuse = [&](wire::RejectReason reason) {
    send_rej({.reason = reason}, now);
    release(now);
  };
  constexpr std::uint8_t largest_mtu = 5;
  if (transport_ == wire::CmTransport::rd ||
      (is_xrc() && req.extended_transport != wire::extended_transport_xrc)) {
    return refuse(wire::RejectReason::invalid_transport);
  }
  if (req.mtu == 0 || req.mtu > largest_mtu) return refuse(wire::RejectReason::invalid_mtu);
  // Otherwise a host could aim our QP at a third one.
  if (!address_.is_local() &&
      (path_.dgid != address_.remote_gid || path_.sgid != address_.local_gid)) {
    return refuse(wire::RejectReason::invalid_gid);
  }
  if (!manager_.claim_remote_qpn(*this, now)) return refuse(wire::RejectReason::stale_connection);
  manager_.handler_.on_request(*this, request, now);
}

void Connection::on_repeated_request(wire::CmAttribute message) {
  duplicate(message);
  if (is_in(State::req_received, State::mra_req_sent)) return send_mra(wire::Answered::req);
  if (state_ == State::rep_sent) manager_.agent_.repeat(*send_);
}

Result<> Connection::accept(const Offer& offer, Time now) {
  if (!is_in(State::req_received, State::mra_req_sent)) return wrong_state("accept");
  wire::Rep rep{.local_id = local_id_,
                .remote_id = remote_id_,
                .target_ack_delay = manager_.config_.ack_delay,
                .ca_guid = ca_guid_};
  TRY(set_private_data(rep, offer.private_data));
  state_offer(rep, offer);
  rep.set_vendor_id(offer.ece.vendor_id);
  if (is_xrc()) {
    rep.eecn = raw(std::exchange(rep.qpn, {}));
    rep.initiator_depth = 0;
    rep.flow_control = false;
    rep.srq = true;
  }
  local_qpn_ = offer.qpn;
  receive_psn_ = offer.starting_psn;
  responder_resources_ = offer.responder_resources;
  initiator_depth_ = offer.initiator_depth;
  enter(State::rep_sent);
  send_reliably(wire::make_cm_mad(tid_, rep, offer.ece.options), now);
  return {};
}

bool Connection::on(const Arrival& arrival, const wire::Rep& rep) {
  if (is_in(State::rep_received, State::mra_rep_sent)) {
    send_mra(wire::Answered::rep);
    return duplicate(rep.attribute);
  }
  if (!passive_ && is_in(State::established, State::dreq_sent)) {
    send_rtu();
    return duplicate(rep.attribute);
  }
  if (!is_in(State::req_sent, State::mra_req_received)) return false;

  send_.reset();
  settle_on(arrival.from, rep.local_id);
  remote_qpn_ = is_xrc() ? Qpn{rep.eecn} : rep.qpn;
  send_psn_ = rep.starting_psn;
  responder_resources_ = rep.initiator_depth;
  initiator_depth_ = rep.responder_resources;
  rnr_retry_count_ = rep.rnr_retry_count;
  ack_timeout_ = ack_timeout(path_.packet_lifetime, rep.target_ack_delay);
  if (alternate_ && rep.failover != wire::Failover::accepted) alternate_.reset();
  enter(State::rep_received);

  if (manager_.claim_remote_qpn(*this, arrival.now)) {
    Offer offer = stated_offer(rep, {rep.vendor_id(), arrival.header.modifier});
    offer.qpn = remote_qpn_;
    manager_.handler_.on_reply(*this, offer, arrival.now);
  } else {
    const wire::Rej stale{.reason = wire::RejectReason::stale_connection};
    send_rej(stale, arrival.now);
    manager_.handler_.on_rejected(*this, stale, arrival.now);
  }
  return true;
}

void Connection::settle_on(const mad::Address& answerer, CommId remote_id) {
  remote_id_ = remote_id;
  if (answerer.peer == address_.peer) return;
  manager_.unindex_origin(*this);
  address_.peer = answerer.peer;
  origin_ = Origin{address_};
  manager_.index_origin(*this);
  if (send_) send_->to = address_;
}

Result<> Connection::confirm(Bytes private_data) {
  if (!is_in(State::rep_received, State::mra_rep_sent)) return wrong_state("establish");
  wire::Rtu rtu;
  TRY(set_private_data(rtu, private_data));
  private_data_.assign(private_data.begin(), private_data.end());
  enter(State::established);
  send_rtu();
  return {};
}

void Connection::send_rtu() {
  wire::Rtu rtu{local_id_, remote_id_};
  std::ranges::copy(private_data_, rtu.private_data.begin());
  send_once(wire::make_cm_mad(tid_, rtu));
}

bool Connection::on(const Arrival& arrival, const wire::Rtu& rtu) {
  if (!is_in(State::rep_sent, State::mra_rep_received)) {
    return passive_ && state_ >= State::established && duplicate(rtu.attribute);
  }
  send_.reset();
  enter(State::established);
  manager_.handler_.on_established(*this, rtu.private_data, arrival.now);
  return true;
}

Result<> Connection::establish() {
  if (state_ == State::established) return fail(EISCONN, "the connection is already established");
  if (!is_in(State::rep_sent, State::mra_rep_received)) return wrong_state("establish");
  send_.reset();
  enter(State::established);
  return {};
}

Result<> Connection::ask_for_time(std::uint8_t service_timeout) {
  wire::Answered answered = wire::Answered::other;
  if (is_in(State::req_received, State::mra_req_sent)) {
    answered = wire::Answered::req;
  } else if (is_in(State::rep_received, State::mra_rep_sent)) {
    answered = wire::Answered::rep;
  } else if (!owes_apr()) {
    return wrong_state("ask for more time");
  }
  service_timeout_ = service_timeout & 31;
  send_mra(answered);
  return {};
}

void Connection::send_mra(wire::Answered answered) {
  std::uint64_t tid = tid_;
  if (answered == wire::Answered::other) {
    lap_state_ = LapState::mra_lap_sent;
    tid = alternate_->tid;
  } else {
    enter(answered == wire::Answered::req ? State::mra_req_sent : State::mra_rep_sent);
    peer_timeout_ = std::max(peer_timeout_, service_timeout_);
  }
  send_once(wire::make_cm_mad(tid, wire::Mra{local_id_, remote_id_, answered, service_timeout_}));
}

bool Connection::on(const Arrival& arrival, const wire::Mra& mra) {
  using wire::Answered;
  if (mra.answered == Answered::req && state_ == State::req_sent) {
    settle_on(arrival.from, mra.local_id);
    enter(State::mra_req_received);
  } else if (mra.answered == Answered::rep && state_ == State::rep_sent) {
    enter(State::mra_rep_received);
  } else if (mra.answered == Answered::other && state_ == State::established &&
             lap_state_ == LapState::lap_sent) {
    lap_state_ = LapState::mra_lap_received;
  } else {
    return (is_in(State::mra_req_received, State::mra_rep_received) ||
            lap_state_ == LapState::mra_lap_received) &&
           duplicate(mra.attribute);
  }
  // As in Linux, the service timeout applies to each of the retries. Only the first MRA counts.
  manager_.agent_.extend(*send_, patience(mra.service_timeout).total(), arrival.now);
  return true;
}

}  // namespace verbena::cm
