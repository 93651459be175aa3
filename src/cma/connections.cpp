// Connecting, answering and disconnecting, and the events that the CM's news becomes.

#include <algorithm>

#include "base/trace.h"
#include "cma/agent.h"

namespace verbena::cma {
namespace {

constexpr std::uint8_t most_retries = 7;

Bytes private_data_of(const rdma_conn_param& param) {
  if (!param.private_data) return {};
  return {static_cast<const std::uint8_t*>(param.private_data), param.private_data_len};
}

Qpn qpn_of(const rdma_conn_param& param) { return Qpn{param.qp_num & raw(multicast_qpn)}; }

cm::Offer offer_of(const Id& id, const rdma_conn_param& param, Ece ece, Bytes private_data) {
  return {.qpn = qpn_of(param),
          .starting_psn = id.starting_psn,
          .responder_resources = param.responder_resources,
          .initiator_depth = param.initiator_depth,
          .retry_count = std::min(param.retry_count, most_retries),
          .rnr_retry_count = std::min(param.rnr_retry_count, most_retries),
          .flow_control = (param.flow_control & 1) != 0,
          .srq = param.srq != 0,
          .ece = {ece.vendor_id, ece.options},
          .private_data = private_data};
}

Result<wire::CmTransport> transport_of(ibv_qp_type type) {
  switch (type) {
    case IBV_QPT_RC: return wire::CmTransport::rc;
    case IBV_QPT_UC: return wire::CmTransport::uc;
    case IBV_QPT_XRC_SEND: return wire::CmTransport::extended;
    default: return fail(EINVAL, "a QP of type {} cannot start a connection", raw(type));
  }
}

using RequestData = wire::Octets<wire::private_data_size<wire::SidrReq>>;

/// Puts the IP header, if the ID has one, and the program's data in `buffer`.
Result<Bytes> request_data(const Id& id, Bytes program_data, RequestData& buffer) {
  const std::size_t field = id.is_datagram() ? buffer.size() : wire::private_data_size<wire::Req>;
  const std::size_t header = id.header_size();
  if (header + program_data.size() > field) {
    return fail(EINVAL,
                "{} bytes of private data are more than the {} that a request holds; send the rest "
                "once connected",
                program_data.size(), field - header);
  }
  if (header != 0) {
    const Gid& to = id.destination.is_wildcard() ? id.source.host : id.destination.host;
    wire::encode_at(wire::IpCmHeader::between(id.source.host, id.source.port, to), buffer.data());
  }
  std::ranges::copy(program_data, buffer.begin() + header);
  return Bytes{buffer}.first(header + program_data.size());
}

Result<cm::Connection*> connection_of(const Id& id) {
  if (!id.connection) return wrong_state(id, "a connection or a request");
  return id.connection;
}

}  // namespace

Result<> Agent::connect(Id& id, const rdma_conn_param& param, Ece ece, Time now) {
  if (id.state != State::route_resolved) return wrong_state(id, "a resolved route");
  RequestData buffer;
  const Bytes data = TRY(request_data(id, private_data_of(param), buffer));
  const std::uint64_t service = id.destination.service(id.space);
  const wire::PathRecord& path = id.paths.front();

  mad::Address to = mad::Address::along(path, id.attachment->device);
  if (id.neighbour.local && resolver_.is_passable(path)) {
    const PortSpace space = port_space_of(service).value_or(id.space);
    to.peer = resolver_.local_listener({space, id.destination, true, path.dlid});
  }
  if (id.is_datagram()) {
    id.connection = TRY(manager_.look_up(to, {service, path.pkey, data}, now));
  } else {
    cm::Request request{
        service, path, {}, TRY(transport_of(id.qp_type)), offer_of(id, param, ece, data)};
    if (id.paths.size() > 1) request.alternate = id.paths[1];
    id.connection = TRY(manager_.connect(to, request, now));
  }
  id.connection->context = &id;
  id.qpn = qpn_of(param);
  id.state = State::connecting;
  return {};
}

Result<> Agent::send_reply(Id& id, const rdma_conn_param& param, Ece ece, Time now) {
  const Bytes data = private_data_of(param);
  if (!id.is_datagram()) return id.connection->accept(offer_of(id, param, ece, data), now);
  return id.connection->answer_lookup({.qpn = qpn_of(param),
                                       .qkey = RDMA_UDP_QKEY,
                                       .ece = {ece.vendor_id, ece.options},
                                       .private_data = data},
                                      now);
}

Result<> Agent::accept(Id& id, Owner owner, const rdma_conn_param& param, Ece ece, Time now) {
  if (id.state != State::connecting) return wrong_state(id, "a request");
  Result<> sent = send_reply(id, param, ece, now);
  if (sent) {
    id.owner = owner;
    id.qpn = qpn_of(param);
  } else {
    std::ignore = reject(id, 0, {}, now);
  }
  return sent;
}

Result<> Agent::establish(Id& id, Time now) {
  if (id.state != State::connecting) return wrong_state(id, "a reply");
  Result<> sent = id.is_datagram() ? send_reply(id, {}, {}, now) : id.connection->confirm();
  if (!sent) std::ignore = reject(id, 0, {}, now);
  return sent;
}

Result<> Agent::reject(Id& id, std::uint8_t reason, Bytes private_data, Time now) {
  using wire::RejectReason;
  const RejectReason why = reason == 0 ? RejectReason::consumer : RejectReason{reason};
  if (why != RejectReason::consumer && why != RejectReason::vendor_option_unsupported)
    return fail(EINVAL, "a program may not reject with the reason {}", reason);
  cm::Connection* connection = TRY(connection_of(id));
  if (!id.is_datagram()) return connection->reject(why, private_data, now);
  return connection->answer_lookup(
      {.status = wire::SidrStatus::rejected, .private_data = private_data}, now);
}

Result<> Agent::notify(Id& id, ibv_event_type event) {
  cm::Connection* connection = TRY(connection_of(id));
  if (event == IBV_EVENT_PATH_MIG) return follow_migration(id);
  if (event != IBV_EVENT_COMM_EST)
    return fail(EINVAL, "the CM has no use for the asynchronous event {}", raw(event));
  TRY(connection->establish());
  raise(id, EventType::established);
  return {};
}

Result<> Agent::disconnect(Id& id, Time now) {
  // The kernel checks only that the ID has a CM object, as a listener on a device does.
  if (id.state == State::listening && id.attachment) return {};
  cm::Connection* connection = TRY(connection_of(id));
  const cm::State state = connection->state();
  if (state == cm::State::established || state == cm::State::dreq_received)
    return connection->disconnect(now);
  return {};
}

void Agent::break_connections(const std::function<bool(Qpn)>& is_broken, Time now) {
  std::vector<Handle> broken;
  ids_.for_each([&](const Id& id) {
    if (id.connection && !id.is_datagram() && is_broken(id.qpn)) broken.push_back(id.handle);
  });
  for (const Handle handle : broken) {
    cm::Connection& connection = *ids_.find(handle)->connection;
    constexpr wire::Rej rej{.reason = wire::RejectReason::no_qp};
    if (connection.state() == cm::State::established) {
      std::ignore = connection.disconnect(now);
      manager_.peer_gone(connection.local_id(), now);
    } else if (connection.reject(rej.reason, {}, now)) {
      on_rejected(connection, rej, now);
    }
  }
}

void Agent::describe_offer(Event& event, const cm::Offer& offer) {
  rdma_conn_param& param = event.param.conn;
  // What the peer may have outstanding is what we must respond to, and the reverse.
  param.responder_resources = offer.initiator_depth;
  param.initiator_depth = offer.responder_resources;
  param.flow_control = offer.flow_control;
  param.rnr_retry_count = offer.rnr_retry_count;
  param.srq = offer.srq;
  param.qp_num = raw(offer.qpn);
  event.ece = {offer.ece.vendor_id, offer.ece.options};
}

void Agent::on_reply(cm::Connection& connection, const cm::Offer& offer, Time /*now*/) {
  Event* event = raise(owner_of(connection), EventType::connect_response);
  if (!event) return;
  describe_offer(*event, offer);
  set_private_data(*event, offer.private_data);
}

void Agent::on_established(cm::Connection& connection, Bytes /*private_data*/, Time /*now*/) {
  raise(owner_of(connection), EventType::established);
}

void Agent::on_rejected(cm::Connection& connection, const wire::Rej& rej, Time /*now*/) {
  Id& id = owner_of(connection);
  if (id.state != State::connecting) return;
  if (Event* event = raise(id, EventType::rejected, raw(rej.reason))) {
    set_private_data(*event, rej.private_data);
  } else {
    VERBENA_TRACE(trace::Topic::connection, "{} withdrew its request before it was accepted",
                  to_string(id.destination));
  }
}

void Agent::on_unanswered(cm::Connection& connection, wire::CmAttribute message, cm::Silence why,
                          Time /*now*/) {
  Id& id = owner_of(connection);
  const bool silent = why == cm::Silence::timed_out;
  VERBENA_TRACE(trace::Topic::connection_failure, "no answer to our {} from {}: {}",
                wire::name(message), to_string(id.destination),
                silent ? "it timed out" : "nothing on that host receives RoCEv2");
  if (id.state != State::connecting) return;
  if (message == wire::CmAttribute::lap) {
    raise(id, EventType::route_error, -ETIMEDOUT);
  } else if (message == wire::CmAttribute::dreq) {
    id.state = State::disconnected;
    raise(id, EventType::disconnected, -ETIMEDOUT);
  } else {
    raise(id, EventType::unreachable, silent ? -ETIMEDOUT : -EHOSTUNREACH);
  }
}

void Agent::on_disconnected(cm::Connection& connection, Bytes /*private_data*/, Time /*now*/) {
  Id& id = owner_of(connection);
  if (id.state != State::connecting) return;
  id.state = State::disconnected;
  raise(id, EventType::disconnected);
}

void Agent::on_time_wait_exit(cm::Connection& connection, Time /*now*/) {
  Id& id = owner_of(connection);
  if (id.state == State::disconnected) raise(id, EventType::timewait_exit);
}

void Agent::on_lookup_answer(cm::Connection& connection, const cm::LookupAnswer& answer,
                             Time /*now*/) {
  Id& id = owner_of(connection);
  Event* event = nullptr;
  if (answer.status != wire::SidrStatus::valid) {
    event = raise(id, EventType::unreachable, raw(answer.status));
  } else if (answer.qkey != RDMA_UDP_QKEY) {
    VERBENA_TRACE(trace::Topic::connection_failure,
                  "{} uses the Q_Key {:#x}, and rdma_cm's QPs use {:#x}", to_string(id.destination),
                  answer.qkey, RDMA_UDP_QKEY);
    event = raise(id, EventType::addr_error, -EINVAL);
  } else {
    event = raise(id, EventType::established);
    if (event) {
      event->param.ud.ah_attr = address_handle(id, id.paths.front());
      event->param.ud.qp_num = raw(answer.qpn);
      event->param.ud.qkey = answer.qkey;
    }
  }
  if (event) set_private_data(*event, answer.private_data);
}

}  // namespace verbena::cma
