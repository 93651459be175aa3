// Service ID resolution (SIDR): one request and one reply that find a datagram service's QP.

#include "cm/fields.h"
#include "cm/manager.h"

namespace verbena::cm {

Result<Connection*> Manager::look_up(const mad::Address& to, const Lookup& lookup, Time now) {
  wire::SidrReq req{.pkey = lookup.pkey, .service_id = lookup.service_id};
  TRY(set_private_data(req, lookup.private_data));
  Connection* connection = TRY(create(to));
  req.request_id = connection->local_id_;
  connection->path_.service_id = lookup.service_id;
  connection->enter(State::sidr_req_sent);
  connection->send_reliably(wire::make_cm_mad(connection->fresh_tid(), req), now);
  return connection;
}

void Connection::take_lookup(const wire::SidrReq& req, Time now) {
  path_ = {.service_id = req.service_id,
           .dgid = address_.remote_gid,
           .sgid = address_.local_gid,
           .dlid = address_.remote_lid,
           .slid = address_.local_lid,
           .pkey = req.pkey,
           .sl = address_.sl};
  enter(State::sidr_req_received);
  manager_.handler_.on_lookup(*this, {req.service_id, req.pkey, req.private_data}, now);
}

Result<> Connection::answer_lookup(const LookupAnswer& answer, Time now) {
  if (state_ != State::sidr_req_received) return wrong_state("answer a datagram request");
  wire::SidrRep rep{.status = answer.status, .qpn = answer.qpn, .qkey = answer.qkey};
  TRY(set_private_data(rep, answer.private_data));
  rep.set_vendor_id(answer.ece.vendor_id);
  send_sidr_rep(rep, answer.ece.options, now);
  return {};
}

void Connection::send_sidr_rep(wire::SidrRep rep, std::uint32_t ece_options, Time now) {
  rep.request_id = remote_id_;
  rep.service_id = path_.service_id;
  const wire::Mad mad = wire::make_cm_mad(tid_, rep, ece_options);
  send_once(mad);
  finish(State::idle, now, &mad);
}

bool Connection::on(const Arrival& arrival, const wire::SidrRep& rep) {
  if (state_ != State::sidr_req_sent) return false;
  take_lookup_answer(
      {rep.status, rep.qpn, rep.qkey, {rep.vendor_id(), arrival.header.modifier}, rep.private_data},
      arrival.now);
  return true;
}

void Connection::take_lookup_answer(const LookupAnswer& answer, Time now) {
  finish(State::idle, now);
  manager_.handler_.on_lookup_answer(*this, answer, now);
}

}  // namespace verbena::cm
