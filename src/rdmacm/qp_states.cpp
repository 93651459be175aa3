#include "rdmacm/qp_states.h"

#include <cstring>

#include "rdmacm/checks.h"

namespace verbena::rdmacm {
namespace {

Result<> modify_qp(Id& id, ibv_qp_attr& attributes, int mask) {
  return verb_status(ibv_modify_qp(id.qp, &attributes, mask), "ibv_modify_qp");
}

struct QpMove {
  ibv_qp_attr attributes;
  int mask;
};

Result<QpMove> plan_move(const LockedId& id, ibv_qp_state state) {
  QpMove move{{.qp_state = state}};
  move.mask = TRY(id.backend().init_qp_attr(id->handle, move.attributes));
  return move;
}

Result<> make_move(Id& id, QpMove move) { return modify_qp(id, move.attributes, move.mask); }

// RDMA_MAX_RESP_RES and RDMA_MAX_INIT_DEPTH leave the limits to the back end.
Result<> start_qp(const LockedId& id, std::uint8_t responder_resources,
                  std::uint8_t initiator_depth) {
  // Only now are the access rights known. On the IB transport they may ride on the move from INIT
  // to RTR, which saves a command to the adapter.
  const QpMove init = TRY(plan_move(id, IBV_QPS_INIT));
  const bool rides = id->qp->state == IBV_QPS_INIT && id->device->has_ib_transport();
  if (!rides) TRY(make_move(*id, init));

  QpMove receive = TRY(plan_move(id, IBV_QPS_RTR));
  // Some old kernels ask for their private MAC and VLAN attributes on InfiniBand too.
  constexpr int ethernet_attributes = 0b111 << 21;
  if (id->device->is_infiniband(id->port_num)) receive.mask &= ~ethernet_attributes;
  if (rides) {
    receive.attributes.qp_access_flags = init.attributes.qp_access_flags;
    receive.attributes.pkey_index = init.attributes.pkey_index;
    receive.mask |= init.mask & (IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX);
  }
  if (responder_resources != RDMA_MAX_RESP_RES) {
    receive.attributes.max_dest_rd_atomic = responder_resources;
  }
  TRY(make_move(*id, receive));

  QpMove send = TRY(plan_move(id, IBV_QPS_RTS));
  if (initiator_depth != RDMA_MAX_INIT_DEPTH) send.attributes.max_rd_atomic = initiator_depth;
  return make_move(*id, send);
}

// Reads the options that the provider has chosen for the QP.
Result<> read_ece(Id& id) {
  if (!id.device->may_have_ece.load(std::memory_order_relaxed)) return {};
  ibv_ece ece{};
  const int status = ibv_query_ece(id.qp, &ece);
  if (status == EOPNOTSUPP) {
    id.device->may_have_ece = false;
    return {};
  }
  TRY(verb_status(status, "ibv_query_ece"));
  id.local_ece = {ece.vendor_id, ece.options};
  return {};
}

// Tells the provider the peer's options. Another vendor's mean nothing, so it gets none.
Result<> offer_ece(Id& id) {
  if (!id.device->may_have_ece.load(std::memory_order_relaxed)) return {};
  const bool same_vendor = id.remote_ece.vendor_id == id.local_ece.vendor_id;
  ibv_ece ece{.vendor_id = id.local_ece.vendor_id,
              .options = same_vendor ? id.remote_ece.options : 0};
  const int status = ibv_set_ece(id.qp, &ece);
  return verb_status(status == EOPNOTSUPP ? 0 : status, "ibv_set_ece");
}

}  // namespace

Result<> get_qp_attributes(rdma_cm_id* public_id, ibv_qp_attr* attributes, int* mask) {
  const LockedId id = TRY(LockedId::from(public_id));
  TRY(required(mask, "the mask"));
  ibv_qp_attr filled{.qp_state = TRY(required(attributes, "the attribute structure"))->qp_state};
  *mask = TRY(id.backend().init_qp_attr(id->handle, filled));
  // Programs built against old headers have a structure that ends here.
  std::memcpy(attributes, &filled, offsetof(ibv_qp_attr, rate_limit));
  return {};
}

Result<> prepare_new_qp(const LockedId& id) {
  const bool peer_offers = id->remote_ece.vendor_id != 0;
  id->local_ece = {};
  TRY(read_ece(*id));
  if (peer_offers) TRY(offer_ece(*id));
  TRY(make_move(*id, TRY(plan_move(id, IBV_QPS_INIT))));
  if (id->is_datagram()) {
    TRY(set_qp_state(*id, IBV_QPS_RTR));
    ibv_qp_attr sending{.qp_state = IBV_QPS_RTS, .sq_psn = 0};
    TRY(modify_qp(*id, sending, IBV_QP_STATE | IBV_QP_SQ_PSN));
  }
  return peer_offers ? read_ece(*id) : Result<>{};
}

Result<> start_passive_qp(const LockedId& id) {
  if (id->qp == nullptr || id->is_datagram()) return {};
  return start_qp(id, id->responder_resources, id->initiator_depth);
}

Result<> start_active_qp(const LockedId& id, cma::Ece replied) {
  id->remote_ece = replied;
  if (id->qp == nullptr) return {};
  if (replied.vendor_id != 0 && replied.vendor_id != id->local_ece.vendor_id) {
    return fail(EINVAL, "the reply has options of vendor {:#x}, but the request named {:#x}",
                replied.vendor_id, id->local_ece.vendor_id);
  }
  TRY(offer_ece(*id));
  TRY(start_qp(id, RDMA_MAX_RESP_RES, RDMA_MAX_INIT_DEPTH));
  return read_ece(*id);
}

Result<> set_qp_state(Id& id, ibv_qp_state state) {
  if (id.qp == nullptr) return {};
  ibv_qp_attr attributes{.qp_state = state};
  return modify_qp(id, attributes, IBV_QP_STATE);
}

}  // namespace verbena::rdmacm
