// The calls on a QP that exists.

#include "ibverbs/objects.h"

namespace verbena::ibverbs {
namespace {

using Locked = engine::Device::Locked;

int post_send(ibv_qp* qp, ibv_send_wr* requests, ibv_send_wr** bad) {
  return with_bad_request("ibv_post_send", requests, bad, [&]() -> Result<> {
    return post_sends(Locked{TRY(checked(qp))->shared}, requests);
  });
}

int post_receive(ibv_qp* qp, ibv_recv_wr* requests, ibv_recv_wr** bad) {
  return with_bad_request("ibv_post_recv", requests, bad, [&]() -> Result<> {
    engine::Qp& shared = TRY(checked(qp))->shared;
    const std::lock_guard lock{shared.mutex};
    return post_each(requests, [&](auto& each) { return shared.endpoint.post_receive(each); });
  });
}

}  // namespace

void install_queue_pair_calls(Context& context) {
  context.context.ops.post_send = post_send;
  context.context.ops.post_recv = post_receive;
}

extern "C" {

int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* wanted, int mask) {
  return with_error_number(__func__, [&]() -> Result<> {
    TRY(not_null(wanted));
    engine::Device& device = TRY(engine_of(qp))->device();
    TRY(device.modify(ours(qp).shared, *wanted, mask));
    if ((mask & IBV_QP_STATE) != 0) qp->state = wanted->qp_state;
    return {};
  });
}

int ibv_query_qp(ibv_qp* qp, ibv_qp_attr* attributes, int mask, ibv_qp_init_attr* init) {
  return with_error_number(__func__, [&]() -> Result<> {
    TRY(not_null(attributes, init));
    const Locked endpoint{TRY(checked(qp))->shared};
    *attributes = endpoint->query();
    *init = {
        qp->qp_context,         qp->send_cq, qp->recv_cq, qp->srq, attributes->cap, qp->qp_type,
        endpoint->signals_all()};
    if ((mask & IBV_QP_STATE) != 0) qp->state = attributes->qp_state;
    return {};
  });
}

int ibv_attach_mcast(ibv_qp* qp, const ibv_gid* group, std::uint16_t lid) {
  return with_error_number(__func__, [&]() -> Result<> {
    TRY(not_null(group));
    return TRY(engine_of(qp))->device().attach(ours(qp).shared, Gid::from_bytes(group), Lid{lid});
  });
}

int ibv_detach_mcast(ibv_qp* qp, const ibv_gid* group, std::uint16_t /*lid*/) {
  return with_error_number(__func__, [&]() -> Result<> {
    TRY(not_null(group));
    return TRY(engine_of(qp))->device().detach(ours(qp).shared, Gid::from_bytes(group));
  });
}

// Only the end of a write is ordered after the rest.
int ibv_query_qp_data_in_order(ibv_qp* /*qp*/, ibv_wr_opcode /*opcode*/, std::uint32_t /*flags*/) {
  return 0;
}

}  // extern "C"
}  // namespace verbena::ibverbs
