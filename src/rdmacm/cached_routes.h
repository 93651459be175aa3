#pragma once

// Routes on an InfiniBand subnet from the host's path daemon, for the kernel back end. Whenever the
// daemon has no answer, or is absent or stuck, the kernel is left to ask the SA as usual.

#include "rdmacm/id.h"
#include "sa/path_key.h"

namespace verbena::rdmacm {

/// What the kernel would ask the SA for this ID. Empty unless the daemon could know.
std::optional<sa::PathKey> path_key_of(const Id& id);

/// The `ibv_path_data` for RDMA_OPTION_IB_PATH, or nothing. A miss blocks for a moment.
std::vector<std::uint8_t> cached_route(const sa::PathKey& key, Duration timeout);

/// Tells the daemon if `event` suggests that the ID's path is stale.
void report_stale_path(const Id& id, const rdma_cm_event& event);

/// For `rdma_getaddrinfo`: adds the route and the source, and puts an AF_IB twin in front.
void add_cached_route(AddressInfo& info, const rdma_addrinfo& hints);

}  // namespace verbena::rdmacm
