// Incoming requests: their listeners, their new IDs and the backlog.

#include "base/trace.h"
#include "cma/agent.h"

namespace verbena::cma {
namespace {

ibv_qp_type passive_qp_type(wire::CmTransport transport) {
  switch (transport) {
    case wire::CmTransport::rc: return IBV_QPT_RC;
    case wire::CmTransport::uc: return IBV_QPT_UC;
    case wire::CmTransport::extended: return IBV_QPT_XRC_RECV;
    case wire::CmTransport::rd: break;
  }
  return {};
}

/// The kernel tells a closed port from a listener that does not want the request.
constexpr int closed_port = ECONNREFUSED;

void refuse(cm::Connection& connection, bool port_is_closed, Time now) {
  if (port_is_closed && connection.state() == cm::State::sidr_req_received) {
    std::ignore = connection.answer_lookup({.status = wire::SidrStatus::unsupported}, now);
  } else if (port_is_closed) {
    std::ignore = connection.reject(wire::RejectReason::invalid_service_id, {}, now);
  }
  connection.release(now);
}

SocketAddress arrival_of(const mad::Address& from) {
  SocketAddress arrival{{.host = from.local_gid, .family = Family::ib}};
  arrival.pkey = from.pkey;
  return arrival;
}

bool awaits_answer(const Id& id) {
  if (!id.connection) return false;
  const cm::State state = id.connection->state();
  return state == cm::State::req_received || state == cm::State::mra_req_sent ||
         state == cm::State::sidr_req_received;
}

}  // namespace

Result<Id*> Agent::find_listener(const ListenerQuery& query, ibv_qp_type type) const {
  const auto [first, last] =
      listeners_.equal_range(wire::ip_service_id(raw(query.space), query.destination.port));
  if (first == last)
    return fail(closed_port, "nothing listens on {}", to_string(query.destination));
  for (auto it = first; it != last; ++it) {
    Id* listener = it->second;
    if (!takes_request(binding_of(*listener), query)) continue;
    if (listener->qp_type == type || listener->qp_type == ibv_qp_type{}) return listener;
    return fail(EINVAL, "it is for a QP of type {}, and the listener on {} for type {}", raw(type),
                to_string(listener->source), raw(listener->qp_type));
  }
  return fail(EINVAL,
              "it is for {}, and that port's listener is on {}; connect to that address, or listen "
              "on the wildcard",
              to_string(query.destination), to_string(first->second->source));
}

Result<Id*> Agent::make_request_id(const Id& listener, const RequestHeader& header,
                                   const mad::Address& from, ibv_qp_type type) {
  SocketAddress arrival = arrival_of(from);
  // Between local processes, `from.device` is the sender's, which matters only as a scope.
  const bool on_device = !from.is_local() || from.local_gid.is_link_local();
  const Attachment attachment = TRY(resolver_.attach(arrival, on_device ? from.device : 0));

  Id* id = TRY(make_id(listener.space, type));
  if (listener.source.family == Family::ib) {
    arrival.flow_info = from.flow_label;
    id->source = id->destination = arrival;
    id->source.port = listener.source.port;
    id->source.service_id = listener.source.service_id;
    id->source.service_mask = listener.source.service_mask;
    id->destination.host = from.remote_gid;
  } else {
    id->source = {header.query.destination};
    id->destination = {header.requester};
  }
  id->attachment = attachment;
  id->neighbour = {.gid = from.remote_gid, .local = from.is_local()};
  id->state = State::connecting;
  return id;
}

Event* Agent::admit(cm::Connection& connection, const cm::Wanted& wanted, ibv_qp_type type,
                    Time now) {
  const mad::Address& from = connection.address();
  const auto refused = [&](const Error& error) {
    VERBENA_TRACE(trace::Topic::connection_failure, "rejected a request from {}: {}",
                  to_string(from.remote_gid), error.why);
    refuse(connection, error.code == closed_port, now);
    return nullptr;
  };
  if (config_.is_infiniband() && type != IBV_QPT_UD && !resolver_.attach(arrival_of(from), 0)) {
    VERBENA_TRACE(trace::Topic::connection_failure,
                  "rejected a request for {}: LID {} is another port's", to_string(from.local_gid),
                  raw(from.local_lid));
    std::ignore = connection.reject(wire::RejectReason::invalid_gid, {}, now);
    connection.release(now);
    return nullptr;
  }
  const std::optional<RequestHeader> header = RequestHeader::read(wanted, from);
  if (!header) return refused({closed_port, "its service ID is not a port of rdma_cm"});
  const Result<Id*> found = find_listener(header->query, type);
  if (!found) return refused(found.error());

  Id& listener = **found;
  Backlog& backlog = *listener.backlog;
  if (backlog.room == 0) {
    VERBENA_TRACE(trace::Topic::connection,
                  "{} must wait: the backlog of {} is full; take requests sooner, or give "
                  "rdma_listen a larger backlog",
                  to_string(header->requester), to_string(listener.source));
    if (!from.is_local() || backlog.overflow_size >= config_.max_overflow) {
      connection.ignore();
      return nullptr;
    }
  }
  const Result<Id*> made = make_request_id(listener, *header, from, type);
  if (!made) return refused(made.error());
  Id& id = **made;
  id.connection = &connection;
  connection.context = &id;

  QueuedEvent& queued = make_event(listener, EventType::connect_request, 0);
  queued.event.id = id.handle;
  set_private_data(queued.event, wanted.private_data.subspan(listener.header_size()));
  backlog.overflow.push_back(queued);
  ++backlog.overflow_size;
  refill_backlog(listener, now);
  return &queued.event;
}

void Agent::refill_backlog(Id& listener, Time now) {
  Backlog& backlog = *listener.backlog;
  while (backlog.room > 0 && !backlog.overflow.empty()) {
    QueuedEvent& queued = backlog.overflow.front();
    backlog.overflow.pop_front();
    --backlog.overflow_size;
    if (Id& id = *ids_.find(queued.event.id); !awaits_answer(id)) {
      // Withdrawn while it waited, so the listener need never know.
      destroy(id, now);
      delete &queued;
      continue;
    }
    --backlog.room;
    listener.events.push_back(queued);
    listener.queue->add(queued);
  }
}

void Agent::stop_listening(Id& listener, Time now) {
  auto entry = listeners_.lower_bound(listener.source.service(listener.space));
  while (entry->second != &listener) ++entry;
  listeners_.erase(entry);

  listener.backlog->overflow.clear_and_dispose([&](QueuedEvent* queued) {
    Id& id = *ids_.find(queued->event.id);
    if (id.connection) refuse(*std::exchange(id.connection, nullptr), true, now);
    destroy(id, now);
    delete queued;
  });
  listener.backlog.reset();
}

void Agent::on_request(cm::Connection& connection, const cm::Request& request, Time now) {
  Event* event = admit(connection, {request.service_id, request.offer.private_data},
                       passive_qp_type(request.transport), now);
  if (!event) return;
  describe_offer(*event, request.offer);
  event->param.conn.retry_count = request.offer.retry_count;
  Paths& paths = static_cast<Id*>(connection.context)->paths;
  paths.push_back(request.path);
  if (request.alternate) paths.push_back(*request.alternate);
}

void Agent::on_lookup(cm::Connection& connection, const cm::Lookup& lookup, Time now) {
  admit(connection, {lookup.service_id, lookup.private_data}, IBV_QPT_UD, now);
}

}  // namespace verbena::cma
