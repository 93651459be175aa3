#include "ibverbs/objects.h"

namespace verbena::ibverbs {
namespace {

using Locked = engine::Device::Locked;

int post_send(ibv_qp* qp, ibv_send_wr* requests, ibv_send_wr** bad) {
  return with_error_number("ibv_post_send", [&]() -> Result<> {
    const Locked endpoint{*TRY(checked(qp))->shared};
    Result<> posted =
        post_each(requests, bad, [&](auto& each) { return endpoint->post_send(each); });
    endpoint->advance();
    return posted;
  });
}

int post_receive(ibv_qp* qp, ibv_recv_wr* requests, ibv_recv_wr** bad) {
  return with_error_number("ibv_post_recv", [&]() -> Result<> {
    engine::Qp& shared = *TRY(checked(qp))->shared;
    const std::lock_guard lock{shared.mutex};
    return post_each(requests, bad, [&](auto& each) { return shared.endpoint.post_receive(each); });
  });
}

Result<ibv_qp*> create_qp(ibv_pd* pd, ibv_qp_init_attr* init) {
  engine::Device& device = TRY(engine_of(pd))->device();
  TRY(not_null(init));
  TRY(verbs::QueuePair::check(*init));
  if (init->send_cq == nullptr || init->recv_cq == nullptr) {
    return fail(EINVAL, "a QP needs both a send_cq and a recv_cq");
  }
  if (init->send_cq->context != pd->context || init->recv_cq->context != pd->context ||
      (init->srq != nullptr && init->srq->context != pd->context)) {
    return fail(ENOENT, "the QP's queues and its protection domain come from different contexts");
  }
  auto qp = std::make_unique<QueuePair>(ours(pd->context));
  const verbs::QueuePair::Parts parts{
      device.keys(),
      ours(pd).domain,
      TRY(checked(init->send_cq))->queue,
      TRY(checked(init->recv_cq))->queue,
      init->srq != nullptr ? &TRY(checked(init->srq))->queue : nullptr,
      *qp};
  qp->shared = TRY(device.create_qp(*init, parts));
  const Locked endpoint{*qp->shared};
  static_cast<ibv_qp&>(*qp) = {.context = pd->context,
                               .qp_context = init->qp_context,
                               .pd = pd,
                               .send_cq = init->send_cq,
                               .recv_cq = init->recv_cq,
                               .srq = init->srq,
                               .handle = raw(endpoint->number()),
                               .qp_num = raw(endpoint->number()),
                               .state = IBV_QPS_RESET,
                               .qp_type = init->qp_type};
  init->cap = endpoint->query().cap;
  return qp.release();
}

}  // namespace

void install_queue_pair_calls(Context& context) {
  context.context.ops.post_send = post_send;
  context.context.ops.post_recv = post_receive;
}

extern "C" {

ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* init) {
  return with_pointer(__func__, [&] { return create_qp(pd, init); });
}

int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* wanted, int mask) {
  return with_error_number(__func__, [&]() -> Result<> {
    TRY(not_null(wanted));
    engine::Device& device = TRY(engine_of(qp))->device();
    TRY(device.modify(*ours(qp).shared, *wanted, mask));
    if ((mask & IBV_QP_STATE) != 0) qp->state = wanted->qp_state;
    return {};
  });
}

int ibv_query_qp(ibv_qp* qp, ibv_qp_attr* attributes, int mask, ibv_qp_init_attr* init) {
  return with_error_number(__func__, [&]() -> Result<> {
    TRY(not_null(attributes, init));
    const Locked endpoint{*TRY(checked(qp))->shared};
    *attributes = endpoint->query();
    *init = {
        qp->qp_context,         qp->send_cq, qp->recv_cq, qp->srq, attributes->cap, qp->qp_type,
        endpoint->signals_all()};
    if ((mask & IBV_QP_STATE) != 0) qp->state = attributes->qp_state;
    return {};
  });
}

int ibv_destroy_qp(ibv_qp* qp) {
  return with_error_number(__func__, [&]() -> Result<> {
    engine::Device& device = TRY(engine_of(qp))->device();
    if (device.is_attached(*ours(qp).shared)) {
      return fail(EBUSY, "the QP is still attached to a multicast group");
    }
    device.withdraw(*ours(qp).shared);
    ours(qp).withdrawn = true;
    ours(qp).async.retire("ibv_destroy_qp");
    delete &ours(qp);
    return {};
  });
}

int ibv_attach_mcast(ibv_qp* qp, const ibv_gid* group, std::uint16_t /*lid*/) {
  return with_error_number(__func__, [&]() -> Result<> {
    TRY(not_null(group));
    return TRY(engine_of(qp))->device().attach(*ours(qp).shared, Gid::from_bytes(group));
  });
}

int ibv_detach_mcast(ibv_qp* qp, const ibv_gid* group, std::uint16_t /*lid*/) {
  return with_error_number(__func__, [&]() -> Result<> {
    TRY(not_null(group));
    return TRY(engine_of(qp))->device().detach(*ours(qp).shared, Gid::from_bytes(group));
  });
}

// Only the end of a write is ordered after the rest.
int ibv_query_qp_data_in_order(ibv_qp* /*qp*/, ibv_wr_opcode /*opcode*/, std::uint32_t /*flags*/) {
  return 0;
}

}  // extern "C"
}  // namespace verbena::ibverbs
