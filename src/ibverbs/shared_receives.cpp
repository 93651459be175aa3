#include "ibverbs/objects.h"

namespace verbena::ibverbs {
namespace {

int post_shared_receive(ibv_srq* srq, ibv_recv_wr* requests, ibv_recv_wr** bad) {
  return with_error_number("ibv_post_srq_recv", [&]() -> Result<> {
    verbs::SharedReceiveQueue& queue = TRY(checked(srq))->queue;
    return post_each(requests, bad, [&](auto& each) { return queue.post(each); });
  });
}

}  // namespace

void install_shared_receive_calls(Context& context) {
  context.context.ops.post_srq_recv = post_shared_receive;
}

extern "C" {

ibv_srq* ibv_create_srq(ibv_pd* pd, ibv_srq_init_attr* init) {
  return with_pointer(__func__, [&]() -> Result<ibv_srq*> {
    verbs::Domain& domain = TRY(checked(pd))->domain;
    TRY(not_null(init));
    TRY(verbs::SharedReceiveQueue::check_size(init->attr));
    auto* srq = new SharedReceiveQueue{ours(pd->context), domain, init->attr};
    static_cast<ibv_srq&>(*srq) = {
        .context = pd->context, .srq_context = init->srq_context, .pd = pd};
    const ibv_srq_attr made = srq->queue.query();
    init->attr.max_wr = made.max_wr;
    init->attr.max_sge = made.max_sge;
    return srq;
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
    ours(srq).async.retire("ibv_destroy_srq");
    delete &ours(srq);
    return {};
  });
}

}  // extern "C"
}  // namespace verbena::ibverbs
