#include "ibverbs/objects.h"

namespace verbena::ibverbs {
namespace {

int post_shared_receive(ibv_srq* srq, ibv_recv_wr* requests, ibv_recv_wr** bad) {
  return with_bad_request("ibv_post_srq_recv", requests, bad, [&]() -> Result<> {
    verbs::SharedReceiveQueue& queue = TRY(checked(srq))->queue;
    return post_each(requests, [&](auto& each) { return queue.post(each); });
  });
}

Result<std::unique_ptr<SharedReceiveQueue>> create_srq(ibv_pd* pd, void* user, ibv_srq_attr& size) {
  verbs::Domain& domain = TRY(checked(pd))->domain();
  TRY(verbs::SharedReceiveQueue::check_size(size));
  auto srq = std::make_unique<SharedReceiveQueue>(ours(pd->context), domain, size);
  static_cast<ibv_srq&>(*srq) = {.context = pd->context, .srq_context = user, .pd = pd};
  const ibv_srq_attr made = srq->queue.query();
  size.max_wr = made.max_wr;
  size.max_sge = made.max_sge;
  return srq;
}

ibv_srq* create_extended_srq(ibv_context* /*context*/, ibv_srq_init_attr_ex* init) {
  return with_pointer("ibv_create_srq_ex", [&]() -> Result<ibv_srq*> {
    TRY(not_null(init));
    const auto has = [&](unsigned field) { return (init->comp_mask & field) != 0; };
    const ibv_srq_type type = has(IBV_SRQ_INIT_ATTR_TYPE) ? init->srq_type : IBV_SRQT_BASIC;
    if (type > IBV_SRQT_XRC) return fail(EOPNOTSUPP, "tag matching is not supported");
    auto srq = TRY(
        create_srq(has(IBV_SRQ_INIT_ATTR_PD) ? init->pd : nullptr, init->srq_context, init->attr));
    if (type == IBV_SRQT_BASIC) return srq.release();

    srq->completions =
        verbs::Use{&TRY(checked(has(IBV_SRQ_INIT_ATTR_CQ) ? init->cq : nullptr))->queue};
    srq->xrc = verbs::Use{TRY(checked(has(IBV_SRQ_INIT_ATTR_XRCD) ? init->xrcd : nullptr))};
    srq->handle = TRY(ours(srq->context).engine.device().reserve_number());
    srq->xrc->domain->add(srq->handle, {&srq->queue.domain(), &srq->queue, srq->completions.get()});
    return srq.release();
  });
}

int srq_number(ibv_srq* srq, std::uint32_t* number) {
  return with_error_number("ibv_get_srq_num", [&]() -> Result<> {
    if (!TRY(checked(srq))->xrc) return fail(EOPNOTSUPP, "only an XRC SRQ has a number");
    *number = srq->handle;
    return {};
  });
}

}  // namespace

void SharedReceiveQueue::leave_xrc_domain() {
  if (handle == 0) return;
  xrc->domain->remove(handle);
  engine::wait_for_readers(engine::Guarded::objects);
  ours(context).engine.device().release_number(std::exchange(handle, 0));
}

void install_shared_receive_calls(Context& context) {
  context.context.ops.post_srq_recv = post_shared_receive;
  context.create_srq_ex = create_extended_srq;
  context.get_srq_num = srq_number;
}

extern "C" {

ibv_srq* ibv_create_srq(ibv_pd* pd, ibv_srq_init_attr* init) {
  return with_pointer(__func__, [&]() -> Result<ibv_srq*> {
    TRY(not_null(init));
    return TRY(create_srq(pd, init->srq_context, init->attr)).release();
  });
}

int ibv_modify_srq(ibv_srq* srq, ibv_srq_attr* wanted, int mask) {
  return with_error_number(__func__, [&]() -> Result<> {
    TRY(not_null(wanted));
    return TRY(checked(srq))->queue.modify(*wanted, mask);
  });
}

int ibv_query_srq(ibv_srq* srq, ibv_srq_attr* attributes) {
  return with_error_number(__func__, [&]() -> Result<> {
    TRY(not_null(attributes));
    *attributes = TRY(checked(srq))->queue.query();
    return {};
  });
}

int ibv_destroy_srq(ibv_srq* srq) {
  return with_error_number(__func__, [&]() -> Result<> {
    TRY(check_unused(TRY(checked(srq))->queue, "SRQ", "QPs"));
    ours(srq).leave_xrc_domain();
    ours(srq).async.retire("ibv_destroy_srq");
    delete &ours(srq);
    return {};
  });
}

}  // extern "C"
}  // namespace verbena::ibverbs
