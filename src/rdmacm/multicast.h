#pragma once

#include "rdmacm/id.h"

namespace verbena::rdmacm {

Result<> join_group(rdma_cm_id* public_id, const sockaddr* group, bool send_only, void* context);
Result<> join_group(rdma_cm_id* public_id, const rdma_cm_join_mc_attr_ex* attributes,
                    void* context);
Result<> leave_group(rdma_cm_id* public_id, const sockaddr* group);

/// Attaches the ID's QP, if it has one, to the group that the join found. The ID must be locked.
Result<> attach(Membership& membership, const ibv_ah_attr& group);
void detach(Membership& membership);

}  // namespace verbena::rdmacm
