#pragma once

// The words of the trace. They rest only on commands and events, so both back ends share them.

#include <string>

#include "base/trace.h"
#include "rdmacm/id.h"

namespace verbena::rdmacm {

/// "RDMA_CM_EVENT_ESTABLISHED", as `rdma_event_str` gives it.
const char* full_name_of(cma::EventType type);
/// "ESTABLISHED".
std::string_view name_of(cma::EventType type);

std::string local_name(const Id& id);
/// Both ends, the local one first.
std::string connection_name(const Id& id);

std::string describe(const Id& id, const rdma_conn_param& param);
trace::Topic topic_of(const Event& event);
/// What happened, and for a failure why and what to do.
std::string describe(const Id& id, const Event& event);
/// "1 unacknowledged DISCONNECTED event".
std::string describe_unacknowledged(const Id& id, const Membership* membership,
                                    std::uint32_t count);

}  // namespace verbena::rdmacm
