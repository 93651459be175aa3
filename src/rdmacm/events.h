#pragma once

// Turning a back end's events into the program's, and synchronous calls as a wait for one.

#include "rdmacm/id.h"

namespace verbena::rdmacm {

/// Blocks as the channel's descriptor does. A cancellation point.
Result<EventPtr> next_event(const std::shared_ptr<EventChannel>& channel);

/// Unlocks a synchronous ID, acknowledges the event that it kept, and waits for the next.
Result<EventPtr> await_event(LockedId& id);
/// Leaves the event in `id.event`, and returns the failure that it stands for, if any.
Result<> keep_event(Id& id, EventPtr event);
/// Ends a command: a synchronous ID waits for the command's event and keeps it.
Result<> complete(LockedId& id);

/// Lets the event's holder be destroyed while the program still reads the event.
void release_holder(Event& event);

/// `rdma_write_cm_event`, and the library's own events.
Result<> write_event(const LockedId& id, cma::EventType type, int status, std::uint64_t argument);

}  // namespace verbena::rdmacm
