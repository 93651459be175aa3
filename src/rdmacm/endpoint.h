#pragma once

// The shorthand for synchronous programs: `rdma_create_ep`, `rdma_get_request`, `rdma_destroy_ep`.

#include "rdmacm/id.h"

namespace verbena::rdmacm {

Result<rdma_cm_id*> create_endpoint(const rdma_addrinfo* info, ibv_pd* pd,
                                    ibv_qp_init_attr* qp_attributes);
Result<rdma_cm_id*> get_request(rdma_cm_id* listener);
Result<> destroy_endpoint(rdma_cm_id* id);

/// Destroys an ID, with its queues, that has not reached the program.
struct DestroyEndpoint {
  void operator()(rdma_cm_id* id) const;
};
using Endpoint = std::unique_ptr<rdma_cm_id, DestroyEndpoint>;

}  // namespace verbena::rdmacm
