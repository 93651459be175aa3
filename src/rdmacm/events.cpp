#include "rdmacm/events.h"

#include <cstring>

#include "base/trace.h"
#include "rdmacm/addressing.h"
#include "rdmacm/cached_routes.h"
#include "rdmacm/explain.h"
#include "rdmacm/multicast.h"
#include "rdmacm/qp_states.h"
#include "rdmacm/service_lookup.h"

namespace verbena::rdmacm {
namespace {

using cma::EventType;

// From here on the event counts as reported, and dropping it acknowledges it.
void find_holder(Event& event) {
  const cma::Event& reported = event.reported;
  if (reported.type == EventType::multicast_join || reported.type == EventType::multicast_error) {
    event.membership = static_cast<Membership*>(reported.owner);
    event.holder = event.membership->id;
  } else {
    event.holder = static_cast<Id*>(reported.owner);
  }
  event.id = event.holder;
}

void set_type(Event& event, EventType type) { event.event = static_cast<rdma_cm_event_type>(type); }

void publish_parameters(Event& event) {
  cma::Event& reported = event.reported;
  set_type(event, reported.type);
  event.status = reported.status;
  static_assert(sizeof event.param == sizeof reported.param);
  std::memcpy(&event.param, &reported.param, sizeof event.param);
  // `conn` and `ud` start with the same two members.
  if (event.membership != nullptr) {
    event.param.ud.private_data = event.membership->context;
  } else if (event.param.ud.private_data_len != 0) {
    event.param.ud.private_data = reported.private_data.data();
  }
}

// Returns whether the step succeeded. If not, the event becomes its `failed` counterpart.
bool unless_failed(Event& event, const Result<>& step, EventType failed) {
  if (step) return true;
  VERBENA_TRACE(trace::Topic::connection_failure, "{} becomes {}: {}", name_of(event.reported.type),
                name_of(failed), step.error().why);
  set_type(event, failed);
  event.status = -step.error().code;
  return false;
}

void take_reply(const LockedId& id, Event& event) {
  Result<> step = start_active_qp(id, event.reported.ece);
  if (id->qp == nullptr) return;
  if (step) step = id.backend().establish(id->handle);
  if (unless_failed(event, step, EventType::connect_error)) {
    set_type(event, EventType::established);
  } else {
    std::ignore = set_qp_state(*id, IBV_QPS_ERR);
    id->connect_failed = true;
  }
}

bool is_last_of_connection(const Id& id, EventType type) {
  switch (type) {
    case EventType::connect_error:
    case EventType::unreachable:
    case EventType::rejected:
    case EventType::timewait_exit:
    case EventType::device_removal: return true;
    case EventType::disconnected: return id.device && !id.device->has_ib_transport();
    default: return false;
  }
}

// Does the library's part for an event of an existing ID. Returns whether the program gets it.
bool handle(const LockedId& id, Event& event) {
  switch (event.reported.type) {
    case EventType::addr_resolved:
      unless_failed(event, learn_resolved_address(id), EventType::addr_error);
      break;
    case EventType::route_resolved:
      unless_failed(event, learn_resolved_route(id), EventType::route_error);
      break;
    case EventType::connect_response: take_reply(id, event); break;
    case EventType::rejected:
      if (id->connect_failed) return false;
      std::ignore = set_qp_state(*id, IBV_QPS_ERR);
      break;
    case EventType::disconnected: return !id->connect_failed;
    case EventType::multicast_join:
      if (event.membership->left) return false;
      unless_failed(event, attach(*event.membership, event.param.ud.ah_attr),
                    EventType::multicast_error);
      break;
    case EventType::multicast_error: return !event.membership->left;
    case EventType::addrinfo_resolved:
      id->resolving_info = unless_failed(event, fetch_services(id), EventType::addrinfo_error);
      break;
    case EventType::addrinfo_error: id->resolving_info = false; break;
    case EventType::internal:
      // The library writes these for a name that it resolved itself.
      set_type(event, static_cast<EventType>(event.reported.param.argument));
      event.param = {};
      id->resolving_info = event.status == 0;
      break;
    default: break;
  }
  return true;
}

bool deliver(Event& event) {
  // The ID may be on its way out in another thread, which then waits for this event.
  const Result<LockedId> id = LockedId::from(event.holder);
  if (!id || !handle(*id, event)) return false;
  if (is_last_of_connection(**id, static_cast<EventType>(event.event))) {
    (*id)->connection_open = false;
  }
  (*id)->unacknowledged.push_back(event);
  report_stale_path(**id, event);
  VERBENA_TRACE(topic_of(event), "{}", describe(**id, event));
  return true;
}

Result<> introduce(Id& requested, bool synchronous) {
  if (synchronous) TRY(migrate_id(&requested, nullptr));
  const LockedId id = TRY(LockedId::from(&requested));
  TRY(update_route(id, {.address = true, .gids = true, .paths = true}));
  if (!id->device) return fail(ENODEV, "the back end named no device");
  return {};
}

bool deliver_request(const std::shared_ptr<EventChannel>& channel, Event& event) {
  Id& listener = *event.holder;
  std::unique_lock lock{listener.mutex};
  listener.unacknowledged.push_back(event);
  const bool synchronous = listener.is_synchronous();
  lock.unlock();

  auto* id = new Id{channel, listener.ps, listener.qp_type, listener.context};
  id->handle = event.reported.id;
  id->unaccepted = true;
  id->remote_ece = event.reported.ece;
  if (!id->is_datagram()) {
    id->initiator_depth = event.param.conn.initiator_depth;
    id->responder_resources = event.param.conn.responder_resources;
  }
  if (const Result<> introduced = introduce(*id, synchronous); !introduced) {
    VERBENA_TRACE(trace::Topic::connection_failure, "turning away a request to {}: {}",
                  local_name(listener), introduced.error().why);
    if (!destroy_id(id)) delete id;
    return false;
  }
  event.listen_id = &listener;
  event.id = id;
  VERBENA_TRACE(trace::Topic::connection, "{}", describe(*id, event));
  return true;
}

}  // namespace

void release_holder(Event& event) {
  // A thread that is cancelled as its wait ends has taken an event and never looked at it.
  if (event.id == nullptr && event.reported.owner != nullptr) find_holder(event);
  Id* holder = std::exchange(event.holder, nullptr);
  if (holder == nullptr) return;
  const std::lock_guard lock{holder->mutex};
  if (event.is_linked()) holder->unacknowledged.erase(holder->unacknowledged.iterator_to(event));
  ++holder->acknowledged.count;
  if (event.membership != nullptr) ++event.membership->acknowledged.count;
  holder->on_acknowledge.notify_all();
}

void Acknowledge::operator()(Event* event) const {
  if (event->holder != nullptr && event->holder->process.is_inherited()) return;
  release_holder(*event);
  delete event;
}

Result<EventPtr> next_event(const std::shared_ptr<EventChannel>& channel) {
  for (;;) {
    EventPtr event{new Event};
    TRY(channel->backend().get_event(event->reported));
    if (event->reported.owner == nullptr) continue;
    find_holder(*event);
    publish_parameters(*event);
    const bool is_request = event->reported.type == EventType::connect_request;
    if (is_request ? deliver_request(channel, *event) : deliver(*event)) return event;
  }
}

Result<EventPtr> await_event(LockedId& id) {
  EventPtr previous = id->take_event();
  id.unlock();
  previous.reset();
  return next_event(id.channel());
}

Result<> keep_event(Id& id, EventPtr event) {
  const int error = event->event == RDMA_CM_EVENT_REJECTED ? ECONNREFUSED : std::abs(event->status);
  EventPtr replaced;
  const LockedId locked = TRY(LockedId::from(&id));
  replaced = id.take_event();
  id.event = event.release();
  // The event has been traced with its cause.
  return error == 0 ? Result<>{} : fail(error);
}

Result<> complete(LockedId& id) {
  if (!id->is_synchronous()) return {};
  return keep_event(*id, TRY(await_event(id)));
}

Result<> write_event(const LockedId& id, EventType type, int status, std::uint64_t argument) {
  if (id->unaccepted)
    return fail(EINVAL, "an ID from a request has no events until it is accepted");
  return id.backend().write_event(id->handle, type, status, argument);
}

}  // namespace verbena::rdmacm
