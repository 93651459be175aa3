// The ibv_cq_ex way of polling, and the clock of its timestamps.

#include "base/clock.h"
#include "ibverbs/objects.h"

namespace verbena::ibverbs {
namespace {

int next_poll(ibv_cq_ex* handle) {
  CompletionQueue& cq = ours(handle);
  const int count = cq.poll(1, &cq.current, &cq.current_time);
  if (count != 1) return count == 0 ? ENOENT : -count;
  cq.wr_id = cq.current.wr_id;
  cq.status = cq.current.status;
  return 0;
}

int start_poll(ibv_cq_ex* handle, ibv_poll_cq_attr* attributes) {
  if (attributes != nullptr && attributes->comp_mask != 0)
    return report_failure("ibv_start_poll", {EINVAL, "comp_mask is not 0"});
  ours(handle).reading.lock();
  const int error = next_poll(handle);
  if (error != 0) ours(handle).reading.unlock();
  return error;
}

template <auto Member, class Value>
void read_through(Value (*&slot)(ibv_cq_ex*)) {
  slot = [](ibv_cq_ex* cq) -> Value { return ours(cq).current.*Member; };
}

void install_readers(ibv_cq_ex& cq) {
  cq.start_poll = start_poll;
  cq.next_poll = next_poll;
  cq.end_poll = [](ibv_cq_ex* handle) { ours(handle).reading.unlock(); };
  read_through<&ibv_wc::opcode>(cq.read_opcode);
  read_through<&ibv_wc::vendor_err>(cq.read_vendor_err);
  read_through<&ibv_wc::byte_len>(cq.read_byte_len);
  read_through<&ibv_wc::qp_num>(cq.read_qp_num);
  read_through<&ibv_wc::src_qp>(cq.read_src_qp);
  read_through<&ibv_wc::wc_flags>(cq.read_wc_flags);
  read_through<&ibv_wc::slid>(cq.read_slid);
  read_through<&ibv_wc::sl>(cq.read_sl);
  read_through<&ibv_wc::dlid_path_bits>(cq.read_dlid_path_bits);
  cq.read_imm_data = [](ibv_cq_ex* handle) { return ours(handle).current.imm_data; };
  cq.read_completion_ts = [](ibv_cq_ex* handle) -> std::uint64_t {
    return ours(handle).current_time.time_since_epoch().count();
  };
  cq.read_completion_wallclock_ns = [](ibv_cq_ex* handle) -> std::uint64_t {
    const Duration age = now() - ours(handle).current_time;
    return Duration{std::chrono::system_clock::now().time_since_epoch() - age}.count();
  };
}

ibv_cq_ex* create_extended_cq(ibv_context* context, ibv_cq_init_attr_ex* init) {
  return with_pointer("ibv_create_cq_ex", [&]() -> Result<ibv_cq_ex*> {
    TRY(not_null(init));
    constexpr std::uint64_t timestamps =
        IBV_WC_EX_WITH_COMPLETION_TIMESTAMP | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK;
    if (const auto unknown = init->wc_flags & ~(IBV_WC_STANDARD_FLAGS | timestamps)) {
      return fail(EOPNOTSUPP, "completions do not have the fields {:#x}", unknown);
    }
    if ((init->comp_mask & ~(IBV_CQ_INIT_ATTR_MASK_FLAGS | IBV_CQ_INIT_ATTR_MASK_PD)) != 0) {
      return fail(EINVAL, "unknown bits in comp_mask");
    }
    if ((init->comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS) != 0 &&
        (init->flags & ~IBV_CREATE_CQ_ATTR_SINGLE_THREADED) != 0) {
      return fail(EOPNOTSUPP, "the only flag is IBV_CREATE_CQ_ATTR_SINGLE_THREADED");
    }
    CompletionQueue* cq = TRY(create_cq(context, static_cast<int>(init->cqe), init->cq_context,
                                        init->channel, static_cast<int>(init->comp_vector)));
    if ((init->wc_flags & timestamps) != 0) cq->queue.stamp_with(now);
    install_readers(*cq);
    return cq;
  });
}

// The device's clock ticks in nanoseconds, and like an adapter's is given whole in tv_nsec.
int query_clock(ibv_context* /*context*/, ibv_values_ex* values) {
  if ((values->comp_mask & ~IBV_VALUES_MASK_RAW_CLOCK) != 0)
    return report_failure("ibv_query_rt_values_ex", {EINVAL, "the only value is the raw clock"});
  values->raw_clock = {0, now().time_since_epoch().count()};
  return 0;
}

}  // namespace

void install_extended_cq_calls(Context& context) {
  context.create_cq_ex = create_extended_cq;
  context.query_rt_values = query_clock;
}

}  // namespace verbena::ibverbs
