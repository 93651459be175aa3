#pragma once

// Giving an ID its addresses, its device and its route.

#include "rdmacm/id.h"

namespace verbena::rdmacm {

/// The address, unless it is null or of a family that rdma_cm does not have.
Result<const sockaddr*> valid_address(const sockaddr* address, const char* name);

Result<> bind_address(rdma_cm_id* public_id, const sockaddr* address);
Result<> listen(rdma_cm_id* public_id, int backlog);
Result<> resolve_address(rdma_cm_id* public_id, const sockaddr* source, const sockaddr* destination,
                         Duration timeout);
Result<> resolve_route(rdma_cm_id* public_id, Duration timeout);
/// Resolves the route from an array of `ibv_path_data` that the caller already has.
Result<> set_route(rdma_cm_id* public_id, Bytes paths);

/// Copies the wanted parts from the back end into the public ID, and opens its device. Returns the
/// parts that came, which may be more.
Result<cma::Query> update_route(const LockedId& id, cma::Query wanted);
/// Each asks only for what its event has made known.
Result<> learn_resolved_address(const LockedId& id);
Result<> learn_resolved_route(const LockedId& id);

}  // namespace verbena::rdmacm
