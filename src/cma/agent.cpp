// The lives of IDs and of their events.

#include "cma/agent.h"

#include <algorithm>

#include "base/trace.h"

namespace verbena::cma {

Agent::Agent(mad::Link& link, PortRegistry& ports, Resolver& resolver, Random random,
             const Config& config, cm::Ledger* ledger)
    : ports_(ports),
      resolver_(resolver),
      config_(config),
      random_(random.split()),
      manager_(link, *this, random.split(), config.cm, ledger) {}

Result<Id*> Agent::make_id(PortSpace space, ibv_qp_type type) {
  if (ids_.full()) return fail_setup(ENOMEM, "a process may have {} IDs at most", ids_.size());
  return &ids_.emplace(space, type, Psn{random_.next()});
}

Result<Id*> Agent::create_id(EventQueue& queue, Owner owner, rdma_port_space space,
                             ibv_qp_type type) {
  switch (space) {
    case RDMA_PS_TCP: type = IBV_QPT_RC; break;
    case RDMA_PS_UDP:
    case RDMA_PS_IPOIB: type = IBV_QPT_UD; break;
    case RDMA_PS_IB: break;
    default: return fail(EINVAL, "{:#x} is not a port space", raw(space));
  }
  Id* id = TRY(make_id(static_cast<PortSpace>(space), type));
  id->owner = owner;
  id->queue = &queue;
  queue.ids_.push_back(*id);
  return id;
}

Result<Id*> Agent::find_to_destroy(const EventQueue& queue, Handle handle) const {
  Id* id = ids_.find(handle);
  if (!id) return fail(ENOENT, "the ID has been destroyed");
  if (id->queue != &queue) return fail(EINVAL, "the ID belongs to another channel");
  return id;
}

Result<Id*> Agent::find(const EventQueue& queue, Handle handle) const {
  Id* id = TRY(find_to_destroy(queue, handle));
  if (id->state == State::device_removed) return fail(ENXIO, "the ID {}", describe(id->state));
  return id;
}

void Agent::shut_down(Id& id, Time now) {
  // First, so that a peer that hears of the end finds the port free.
  if (id.claim) ports_.release(*std::exchange(id.claim, std::nullopt));
  if (id.state == State::listening) stop_listening(id, now);
  if (id.connection) std::exchange(id.connection, nullptr)->release(now);
}

std::uint32_t Agent::destroy(Id& id, Time now) {
  shut_down(id, now);
  while (!id.joins.empty()) end_join(id.joins.front());
  for (const QueuedEvent& queued : id.events)
    if (queued.event.type == EventType::connect_request) destroy(*ids_.find(queued.event.id), now);

  EventQueue* changed = id.events.empty() ? nullptr : id.queue;
  const std::uint32_t reported = id.events_reported;
  ids_.erase(id.handle);
  if (changed) changed->on_removed();
  return reported;
}

std::uint32_t Agent::migrate(Id& id, EventQueue& to) {
  EventQueue& from = *std::exchange(id.queue, &to);
  id.Listed<EventQueue>::unlink();
  to.ids_.push_back(id);
  for (QueuedEvent& queued : id.events) {
    queued.Listed<EventQueue>::unlink();
    to.add(queued);
  }
  if (!id.events.empty()) from.on_removed();
  return id.events_reported;
}

void Agent::close(EventQueue& queue, Time now) {
  while (!queue.ids_.empty()) destroy(queue.ids_.front(), now);
}

QueuedEvent& Agent::make_event(Id& id, EventType type, int status) {
  // Without parentheses, so that the private data is not cleared for every event.
  QueuedEvent& queued = *new QueuedEvent;
  queued.id = &id;
  queued.event.owner = id.owner;
  queued.event.id = id.handle;
  queued.event.type = type;
  queued.event.status = status;
  return queued;
}

Event* Agent::raise(Id& id, EventType type, int status) {
  if (!id.owner) return nullptr;
  QueuedEvent& queued = make_event(id, type, status);
  id.events.push_back(queued);
  id.queue->add(queued);
  return &queued.event;
}

void Agent::set_private_data(Event& event, Bytes data) {
  std::ranges::copy(data, event.private_data.begin());
  // `ud` starts with the same two members.
  event.param.conn.private_data_len = data.size();
}

bool Agent::take_event(EventQueue& queue, Event& event, Time now) {
  if (queue.empty()) return false;
  std::unique_ptr<QueuedEvent> queued{&queue.events_.front()};
  Id& id = *queued->id;
  event = queued->event;
  ++id.events_reported;
  if (queued->join) ++queued->join->events_reported;
  queued.reset();

  if (event.type == EventType::connect_request) {
    Id& requested = *ids_.find(event.id);
    requested.queue = &queue;
    queue.ids_.push_back(requested);
    if (id.backlog) {
      ++id.backlog->room;
      refill_backlog(id, now);
    }
  }
  queue.on_removed();
  return true;
}

Result<> Agent::write_event(Id& id, EventType type, int status, std::uint64_t argument) {
  if (type != EventType::user && type != EventType::internal)
    return fail(EINVAL, "a program may write only user events, not type {}", raw(type));
  Event* event = raise(id, type, status);
  if (!event) return fail(EINVAL, "the ID has no events until it is accepted");
  event->param.argument = argument;
  return {};
}

void Agent::device_changed(std::uint32_t device) {
  ids_.for_each([&](Id& id) {
    if (id.attachment && id.attachment->device == device && id.state != State::device_removed)
      raise(id, EventType::addr_change);
  });
}

void Agent::device_removed(std::optional<std::uint32_t> device, Time now) {
  ids_.for_each([&](Id& id) {
    if (!id.attachment || (device && id.attachment->device != device) ||
        id.state == State::device_removed)
      return;
    VERBENA_TRACE(trace::Topic::connection, "the {} device of {} is gone",
                  device ? "network" : "RDMA", to_string(id.source));
    shut_down(id, now);
    id.state = State::device_removed;
    raise(id, EventType::device_removal);
  });
}

}  // namespace verbena::cma
