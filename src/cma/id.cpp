#include "cma/id.h"

namespace verbena::cma {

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
  return fail(EINVAL, "this needs {}, but the ID {}", needed, describe(id.state));
}

Result<const Attachment*> attachment_of(const Id& id) {
  if (id.attachment) return &*id.attachment;
  return fail(EINVAL, "the ID has no device yet; resolve an address, or bind to a specific one");
}

}  // namespace verbena::cma
