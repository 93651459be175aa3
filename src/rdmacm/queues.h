#pragma once

// The QP, SRQ and completion queues that an ID owns.

#include "rdmacm/id.h"

namespace verbena::rdmacm {

Result<> create_qp(rdma_cm_id* public_id, ibv_qp_init_attr_ex* attributes);
Result<> create_qp(rdma_cm_id* public_id, ibv_pd* pd, ibv_qp_init_attr* attributes);
Result<> destroy_qp(rdma_cm_id* public_id);

Result<> create_srq(rdma_cm_id* public_id, ibv_srq_init_attr_ex* attributes);
Result<> create_srq(rdma_cm_id* public_id, ibv_pd* pd, ibv_srq_init_attr* attributes);
Result<> destroy_srq(rdma_cm_id* public_id);

}  // namespace verbena::rdmacm
