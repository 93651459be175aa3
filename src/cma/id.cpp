#include "cma/id.h"

namespace verbena::cma {
namespace {

const char* next_step(State state) {
  switch (state) {
    case State::idle:
    case State::bound: return "a client calls rdma_resolve_addr next, and a server rdma_listen";
    case State::resolving_address: return "wait for RDMA_CM_EVENT_ADDR_RESOLVED";
    case State::address_resolved: return "call rdma_resolve_route next";
    case State::resolving_route: return "wait for RDMA_CM_EVENT_ROUTE_RESOLVED";
    case State::route_resolved: return "call rdma_connect next";
    case State::listening: return "each request comes with an ID of its own, in event->id";
    case State::connecting:
    case State::disconnected:
    case State::device_removed: break;
  }
  return "each connection needs a new ID";
}

}  // namespace

const char* describe(State state) {
  switch (state) {
    case State::idle: return "is new";
    case State::bound: return "is only bound";
    case State::resolving_address: return "is still resolving its address";
    case State::address_resolved: return "has resolved its address, and no route";
    case State::resolving_route: return "is still resolving its route";
    case State::route_resolved: return "has resolved its route, and not connected";
    case State::connecting: return "has already been used to connect";
    case State::disconnected: return "is disconnected";
    case State::listening: return "is listening";
    case State::device_removed: return "has lost its network device";
  }
  return "is in no known state";
}

Failure wrong_state(const Id& id, const char* needed) {
  return fail(EINVAL, "this needs {}, but the ID {}; {}", needed, describe(id.state),
              next_step(id.state));
}

Result<const Attachment*> attachment_of(const Id& id) {
  if (id.attachment) return &*id.attachment;
  return fail(EINVAL, "the ID has no device yet; resolve an address, or bind to a specific one");
}

}  // namespace verbena::cma
