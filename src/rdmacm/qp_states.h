#pragma once

// Moving an ID's QP through its states as the connection advances. With no QP, the program does
// this itself, and the calls here do nothing.

#include "rdmacm/id.h"

namespace verbena::rdmacm {

/// `rdma_init_qp_attr`.
Result<> get_qp_attributes(rdma_cm_id* public_id, ibv_qp_attr* attributes, int* mask);

/// Takes a connected QP to INIT, and a UD QP all the way to RTS.
Result<> prepare_new_qp(const LockedId& id);
/// To RTS, with the read limits that the program gives to `rdma_accept`.
Result<> start_passive_qp(const LockedId& id);
/// To RTS, with what the peer's reply says.
Result<> start_active_qp(const LockedId& id, cma::Ece replied);
Result<> set_qp_state(Id& id, ibv_qp_state state);

}  // namespace verbena::rdmacm
