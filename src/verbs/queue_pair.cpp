#include "verbs/queue_pair.h"

#include "base/trace.h"
#include "verbs/names.h"
#include "verbs/transitions.h"

namespace verbena::verbs {
namespace {

ReceiveQueue receive_queue_for(const ibv_qp_cap& cap, const QueuePair::Parts& parts) {
  if (parts.xrc != nullptr) return {1, limits::scatter_entries};
  if (parts.shared_receives != nullptr) return {1, parts.shared_receives->query().max_sge};
  return {cap.max_recv_wr, std::max(cap.max_recv_sge, 1U)};
}

}  // namespace

Result<> QueuePair::check(const ibv_qp_init_attr& init) {
  if (init.qp_type < IBV_QPT_RC) return fail(EINVAL, "qp_type is not set to a type of QP");
  if (!supports(init.qp_type, IBV_WR_SEND) && init.qp_type != IBV_QPT_XRC_RECV) {
    return fail(EOPNOTSUPP, "{} QPs are not supported", name_of(init.qp_type));
  }
  TRY(ReceiveQueue::check_size(init.cap.max_send_wr, init.cap.max_send_sge));
  if (init.srq == nullptr) {
    TRY(ReceiveQueue::check_size(init.cap.max_recv_wr, init.cap.max_recv_sge));
  }
  if (init.cap.max_inline_data <= limits::inline_bytes) return {};
  return fail(EINVAL, "max_inline_data is {}, above the limit of {}", init.cap.max_inline_data,
              limits::inline_bytes);
}

QueuePair::QueuePair(const ibv_qp_init_attr& init, const Parts& parts, Qpn number)
    : keys_(parts.keys),
      domain_(&parts.domain),
      number_(number),
      type_(init.qp_type),
      sends_(init, parts.send_completions),
      receives_(receive_queue_for(init.cap, parts)),
      shared_receives_(parts.shared_receives),
      receive_completions_(&parts.receive_completions),
      xrc_(parts.xrc),
      target_{&parts.domain, parts.shared_receives, &parts.receive_completions},
      observer_(parts.observer) {
  const bool borrows = shared_receives_ || xrc_;
  attributes_.cap = {.max_send_wr = sends_.depth(),
                     .max_recv_wr = borrows ? 0 : receives_.depth(),
                     .max_send_sge = sends_.max_entries(),
                     .max_recv_sge = borrows ? 0 : receives_.max_entries(),
                     .max_inline_data = sends_.max_inline()};
}

void QueuePair::modify(const ibv_qp_attr& wanted, int mask) {
  copy_attributes(wanted, mask, attributes_);
  if ((mask & IBV_QP_STATE) != 0) enter(wanted.qp_state);
}

void QueuePair::migrate() {
  attributes_.ah_attr = attributes_.alt_ah_attr;
  attributes_.pkey_index = attributes_.alt_pkey_index;
  attributes_.timeout = attributes_.alt_timeout;
  attributes_.path_mig_state = IBV_MIG_MIGRATED;
  report(IBV_EVENT_PATH_MIG);
}

void QueuePair::enter(ibv_qp_state state) {
  const ibv_qp_state previous = std::exchange(attributes_.qp_state, state);
  if (state == IBV_QPS_RESET) {
    sends_.completions().purge(raw(number_));
    receive_completions_->purge(raw(number_));
    sends_.reset();
    receives_.clear();
    attributes_ = {.cap = attributes_.cap};
    overrun_ = false;
  }
  flush();
  if (state == IBV_QPS_ERR && previous != IBV_QPS_ERR && shared_receives_) {
    report(IBV_EVENT_QP_LAST_WQE_REACHED);
  }
}

void QueuePair::flush() {
  if (state() != IBV_QPS_ERR && state() != IBV_QPS_SQE) return;
  if (!sends_.is_empty() || (state() == IBV_QPS_ERR && !receives_.is_empty())) {
    VERBENA_TRACE(trace::Topic::qp,
                  "QP {:#x} is in {}, so its work requests complete with IBV_WC_WR_FLUSH_ERR; {}",
                  raw(number_), name_of(state()),
                  traffic_.errors != 0 ? "the cause is the QP's earlier error"
                                       : "this is usual when a connection ends");
  }
  while (!sends_.is_empty()) complete_send(IBV_WC_WR_FLUSH_ERR);
  if (xrc_) aim_at_srq(srq_number_);
  while (state() == IBV_QPS_ERR && !receives_.is_empty()) {
    complete_receive({.status = IBV_WC_WR_FLUSH_ERR, .opcode = IBV_WC_RECV}, false);
  }
}

void QueuePair::note_failure(ibv_wc_status status, std::uint64_t id, const SendWork* send) {
  if (status == IBV_WC_WR_FLUSH_ERR) return;
  traffic_.count_error(status);
  VERBENA_TRACE(trace::Topic::completion, "QP {:#x}: the {} with wr_id {:#x} completes with {}",
                raw(number_),
                send != nullptr ? name_of(static_cast<ibv_wr_opcode>(send->opcode)) : "receive", id,
                name_of(status));
}

Result<> QueuePair::check_sending() const {
  if (state() >= IBV_QPS_RTS) return {};
  return fail(
      EINVAL,
      "the QP is in {}, and sends need RTS; connect it first, or with rdma_cm wait for ESTABLISHED",
      name_of(state()));
}

Result<> QueuePair::check_sends(const ibv_send_wr* list) const {
  TRY(check_sending());
  for (std::uint32_t ahead = 0; list != nullptr; list = list->next)
    TRY(sends_.check(*list, ahead++));
  return {};
}

ibv_wc_status QueuePair::run_local(const SendWork& work) {
  const bool done = work.opcode == IBV_WR_BIND_MW
                        ? keys_.bind(*domain_, number_, work.rkey, work.binding)
                        : keys_.invalidate(*domain_, number_, work.immediate);
  return done ? IBV_WC_SUCCESS : IBV_WC_MW_BIND_ERR;
}

bool QueuePair::aim_at_srq(std::uint32_t number) {
  if (!xrc_) return false;
  target_ = xrc_->find(number);
  // A request that was borrowed from an SRQ goes with it, and never to another.
  if (target_.domain == nullptr && number == srq_number_) receives_.clear();
  if (receives_.is_empty()) srq_number_ = number;
  return target_.domain != nullptr && (receives_.is_empty() || number == srq_number_);
}

Result<> QueuePair::post_send(const ibv_send_wr& request) {
  TRY(check_sending());
  TRY(sends_.post(request));
  flush();
  return {};
}

Result<> QueuePair::post_receive(const ibv_recv_wr& request) {
  if (shared_receives_ || type_ == IBV_QPT_XRC_SEND || xrc_) {
    return fail(EINVAL, "the QP has no receive queue of its own; use ibv_post_srq_recv");
  }
  if (state() == IBV_QPS_RESET)
    return fail(EINVAL, "the QP is in RESET, and receives need INIT; call ibv_modify_qp first");
  TRY(receives_.post(request));
  flush();
  return {};
}

void QueuePair::complete_receive(ibv_wc completion, bool solicited) {
  completion.wr_id = receives_.front().id;
  completion.qp_num = raw(number_);
  if (completion.status != IBV_WC_SUCCESS) [[unlikely]]
    note_failure(completion.status, completion.wr_id, nullptr);
  receives_.pop();
  overrun_ |= !target_.completions->push_receive(completion, solicited);
}

}  // namespace verbena::verbs
