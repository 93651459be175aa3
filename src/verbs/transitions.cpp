#include "verbs/transitions.h"

#include <array>
#include <bit>

#include "verbs/limits.h"
#include "verbs/names.h"

namespace verbena::verbs {
namespace {

/// Attribute masks for the three kinds of QP. RC takes the connected ones and its own.
struct Masks {
  int datagram = 0, connected = 0, reliable = 0;

  int of(ibv_qp_type type) const {
    if (type == IBV_QPT_UD) return datagram;
    return type == IBV_QPT_UC ? connected : connected | reliable;
  }
};

struct Transition {
  ibv_qp_state from, to;
  Masks required, optional;
};

constexpr int port_mask = IBV_QP_PKEY_INDEX | IBV_QP_PORT;
constexpr int retry_mask =
    IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
constexpr int responder_mask = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
constexpr int path_mask = IBV_QP_ALT_PATH | IBV_QP_ACCESS_FLAGS | IBV_QP_PATH_MIG_STATE;
constexpr Masks init_masks{port_mask | IBV_QP_QKEY, port_mask | IBV_QP_ACCESS_FLAGS};
constexpr Masks running_masks{IBV_QP_CUR_STATE | IBV_QP_QKEY, IBV_QP_CUR_STATE | path_mask,
                              IBV_QP_MIN_RNR_TIMER};

// InfiniBand volume 1, "QP state transition properties". Moves to RESET and ERR take nothing.
// clang-format off
constexpr std::array<Transition, 9> transitions{{
    {IBV_QPS_RESET, IBV_QPS_INIT, init_masks, {}},
    {IBV_QPS_INIT, IBV_QPS_INIT, {}, init_masks},
    {IBV_QPS_INIT, IBV_QPS_RTR,
     {0, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN, responder_mask},
     {IBV_QP_PKEY_INDEX | IBV_QP_QKEY, IBV_QP_PKEY_INDEX | IBV_QP_ALT_PATH | IBV_QP_ACCESS_FLAGS}},
    {IBV_QPS_RTR, IBV_QPS_RTS, {IBV_QP_SQ_PSN, IBV_QP_SQ_PSN, retry_mask}, running_masks},
    {IBV_QPS_RTS, IBV_QPS_RTS, {}, running_masks},
    {IBV_QPS_RTS, IBV_QPS_SQD, {}, {IBV_QP_EN_SQD_ASYNC_NOTIFY, IBV_QP_EN_SQD_ASYNC_NOTIFY}},
    {IBV_QPS_SQD, IBV_QPS_RTS, {}, running_masks},
    {IBV_QPS_SQD, IBV_QPS_SQD, {},
     {IBV_QP_PKEY_INDEX | IBV_QP_QKEY, IBV_QP_PKEY_INDEX | IBV_QP_AV | path_mask,
      IBV_QP_PORT | retry_mask | responder_mask}},
    {IBV_QPS_SQE, IBV_QPS_RTS, {},
     {IBV_QP_CUR_STATE | IBV_QP_QKEY, IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS}},
}};
// clang-format on

/// An XRC QP is half of an RC QP, and pays no attention to the other half's attributes.
int ignored_by(ibv_qp_type type) {
  if (type == IBV_QPT_XRC_SEND) return responder_mask;
  return type == IBV_QPT_XRC_RECV ? retry_mask & ~IBV_QP_TIMEOUT : 0;
}

Result<Transition> transition_between(ibv_qp_state from, ibv_qp_state to) {
  if (to == IBV_QPS_RESET || (to == IBV_QPS_ERR && from != IBV_QPS_RESET)) {
    return Transition{from, to};
  }
  for (const Transition& transition : transitions) {
    if (transition.from == from && transition.to == to) return transition;
  }
  return fail(EINVAL, "a QP cannot move from {} to {}; the way up is RESET, INIT, RTR, RTS",
              name_of(from), name_of(to));
}

Result<> check_values(const ibv_qp_attr& wanted, int mask) {
  struct Range {
    int attribute;
    unsigned value, lowest, highest;
  };
  const std::array<Range, 9> ranges{{
      {IBV_QP_PORT, wanted.port_num, limits::port, limits::port},
      {IBV_QP_PATH_MTU, wanted.path_mtu, IBV_MTU_256, IBV_MTU_4096},
      {IBV_QP_TIMEOUT, wanted.timeout, 0, 31},
      {IBV_QP_RETRY_CNT, wanted.retry_cnt, 0, 7},
      {IBV_QP_RNR_RETRY, wanted.rnr_retry, 0, 7},
      {IBV_QP_MIN_RNR_TIMER, wanted.min_rnr_timer, 0, 31},
      {IBV_QP_MAX_QP_RD_ATOMIC, wanted.max_rd_atomic, 0, limits::reads_in_flight},
      {IBV_QP_MAX_DEST_RD_ATOMIC, wanted.max_dest_rd_atomic, 0, limits::reads_in_flight},
      {IBV_QP_PATH_MIG_STATE, wanted.path_mig_state, IBV_MIG_MIGRATED, IBV_MIG_ARMED},
  }};
  for (const auto& [attribute, value, lowest, highest] : ranges) {
    if ((mask & attribute) == 0 || (value >= lowest && value <= highest)) continue;
    return fail(EINVAL, "the value for {} is {}, outside {} to {}", attribute_names(attribute),
                value, lowest, highest);
  }
  return {};
}

}  // namespace

Result<> check_modification(ibv_qp_type type, ibv_qp_state current, const ibv_qp_attr& wanted,
                            int mask) {
  if ((mask & IBV_QP_CUR_STATE) != 0 && wanted.cur_qp_state != current) {
    return fail(EINVAL, "cur_qp_state is {}, but the QP is in {}", name_of(wanted.cur_qp_state),
                name_of(current));
  }
  const ibv_qp_state next = (mask & IBV_QP_STATE) != 0 ? wanted.qp_state : current;
  const Transition transition = TRY(transition_between(current, next));
  const int required = transition.required.of(type);
  const auto refuse = [&](unsigned attributes, const char* fault) {
    return fail(EINVAL, "{} to {} ({}): {} {} {}", name_of(current), name_of(next), name_of(type),
                attribute_names(attributes), std::has_single_bit(attributes) ? "is" : "are", fault);
  };
  if (const int missing = required & ~mask & ~ignored_by(type))
    return refuse(missing, "missing; set that in the attributes and the mask");
  if (const int extra =
          mask & ~(required | transition.optional.of(type) | IBV_QP_STATE | ignored_by(type))) {
    return refuse(extra, "not allowed; take that out of the mask");
  }
  return check_values(wanted, mask);
}

void copy_attributes(const ibv_qp_attr& from, int mask, ibv_qp_attr& to) {
  const auto copy = [&](int attribute, auto... members) {
    if ((mask & attribute) != 0) ((to.*members = from.*members), ...);
  };
  using A = ibv_qp_attr;
  copy(IBV_QP_EN_SQD_ASYNC_NOTIFY, &A::en_sqd_async_notify);
  copy(IBV_QP_ACCESS_FLAGS, &A::qp_access_flags);
  copy(IBV_QP_PKEY_INDEX, &A::pkey_index);
  copy(IBV_QP_PORT, &A::port_num);
  copy(IBV_QP_QKEY, &A::qkey);
  copy(IBV_QP_AV, &A::ah_attr);
  copy(IBV_QP_PATH_MTU, &A::path_mtu);
  copy(IBV_QP_TIMEOUT, &A::timeout);
  copy(IBV_QP_RETRY_CNT, &A::retry_cnt);
  copy(IBV_QP_RNR_RETRY, &A::rnr_retry);
  copy(IBV_QP_RQ_PSN, &A::rq_psn);
  copy(IBV_QP_MAX_QP_RD_ATOMIC, &A::max_rd_atomic);
  copy(IBV_QP_ALT_PATH, &A::alt_ah_attr, &A::alt_pkey_index, &A::alt_port_num, &A::alt_timeout);
  copy(IBV_QP_MIN_RNR_TIMER, &A::min_rnr_timer);
  copy(IBV_QP_SQ_PSN, &A::sq_psn);
  copy(IBV_QP_MAX_DEST_RD_ATOMIC, &A::max_dest_rd_atomic);
  copy(IBV_QP_PATH_MIG_STATE, &A::path_mig_state);
  copy(IBV_QP_DEST_QPN, &A::dest_qp_num);
}

}  // namespace verbena::verbs
