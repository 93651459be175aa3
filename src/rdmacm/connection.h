#pragma once

// The commands that make and end a connection.

#include "rdmacm/id.h"
#include "wire/cm_codes.h"
#include "wire/ids.h"

namespace verbena::rdmacm {

Result<> connect(rdma_cm_id* public_id, const rdma_conn_param* given);
Result<> accept(rdma_cm_id* public_id, const rdma_conn_param* given);
Result<> establish(rdma_cm_id* public_id);
Result<> reject(rdma_cm_id* public_id, wire::RejectReason reason, const void* private_data,
                std::uint8_t size);
Result<> notify(rdma_cm_id* public_id, ibv_event_type event);
Result<> disconnect(rdma_cm_id* public_id);

/// For programs that manage their own QP.
Result<> set_local_ece(rdma_cm_id* public_id, const ibv_ece* ece);
Result<> get_remote_ece(rdma_cm_id* public_id, ibv_ece* ece);

}  // namespace verbena::rdmacm
