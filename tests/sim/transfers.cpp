#include "sim/transfers.h"

#include "sim/qp.h"
#include "verbs/names.h"

namespace verbena::sim {
namespace {

constexpr std::uint32_t patterns = 4096;
/// Marks the IDs of receives, since a completion that fails has no opcode.
constexpr std::uint64_t receive_bit = 1ULL << 32;

/// Random bytes, none of them zero.
const std::uint8_t* noise(std::uint32_t pattern) {
  static const auto bytes = [] {
    std::array<std::uint8_t, 2 * patterns> all{};
    Random random{0};
    for (std::uint8_t& byte : all) byte = 1 + random.below(255);
    return all;
  }();
  return &bytes[pattern % patterns];
}

/// Whether the slot holds those bytes and then only zeros. It is left empty.
bool take(MutableBytes slot, std::uint32_t pattern, std::size_t length) {
  static constexpr std::array<std::uint8_t, patterns> zeros{};
  const bool matches = std::memcmp(slot.data(), noise(pattern), length) == 0 &&
                       std::memcmp(slot.data() + length, zeros.data(), slot.size() - length) == 0;
  std::memset(slot.data(), 0, length);
  return matches;
}

std::uint64_t address_of(const void* memory) { return reinterpret_cast<std::uintptr_t>(memory); }

}  // namespace

Transfers::Transfers(Run& run, const Network& network, const End& end)
    : run_(run), network_(network), end_(end) {
  std::memcpy(memory_.readable.data(), noise(end.number), slot_size);
}

verbs::Region Transfers::region(const verbs::Domain& domain) {
  return {.domain = &domain,
          .memory = reinterpret_cast<std::uint8_t*>(&memory_),
          .iova = address_of(&memory_),
          .length = sizeof memory_,
          .access = IBV_ACCESS_LOCAL_WRITE | verbs::remote_access};
}

/// A QP that has no peer yet sends nothing, so any keys will do.
Transfers& Transfers::peer() const { return *(end_.peer ? *end_.peer : end_).transfers; }

void Transfers::expect(bool holds, const char* otherwise) const {
  require(holds, "the QP of ID {}: {}", end_.number, otherwise);
}

Transfers::Work Transfers::invent_work(bool faulty) {
  Random& random = run_.random;
  // Without a signalled request, a full queue would stay full.
  Work work{.opcode = static_cast<ibv_wr_opcode>(random.below(IBV_WR_ATOMIC_FETCH_AND_ADD + 1)),
            .length = run_.one_of({0U, mtu, 2 * mtu, 1 + random.below(most_inline),
                                   random.below(receive_size), random.below(receive_size)}),
            .pattern = random.below(patterns),
            .signalled = sent_.size() - finished_ >= 2 || sent_.empty() || random.chance(0.7)};
  if (end_.datagram) return {IBV_WR_SEND_WITH_IMM, work.length % (mtu + 1), work.pattern, true};
  if (faulty) {
    work.mistake =
        work.is_send()
            ? run_.one_of({Mistake::local_key, Mistake::too_long})
            : run_.one_of({Mistake::local_key, Mistake::remote_key, Mistake::remote_address});
    work.length = work.mistake == Mistake::too_long ? slot_size : std::max(work.length, 1U);
  }
  if (work.is_atomic()) {
    work.length = sizeof work.original;
    work.original = atomics_;
  }
  return work;
}

void Transfers::aim(ibv_send_wr& request, const Work& work) const {
  const Memory& far = peer().memory_;
  std::uint64_t address = work.is_atomic()  ? address_of(&far.counter)
                          : work.is_write() ? address_of(&far.written[request.wr_id % depth])
                                            : address_of(&far.readable);
  if (work.mistake == Mistake::remote_address) address = address_of(&far + 1) - work.length + 8;
  const std::uint32_t rkey = peer().key ^ (work.mistake == Mistake::remote_key ? 1 : 0);
  if (work.opcode == IBV_WR_ATOMIC_CMP_AND_SWP) {
    request.wr.atomic = {address, work.original, work.original + 1, rkey};
  } else if (work.is_atomic()) {
    request.wr.atomic = {address, 1, 0, rkey};
  } else {
    request.wr.rdma = {address, rkey};
  }
}

void Transfers::post_send(Qp& qp, bool faulty) {
  const Work work = invent_work(faulty);
  const std::size_t index = sent_.size();
  Slot& slot = memory_.local[index % depth];
  const std::uint32_t lkey = key ^ (work.mistake == Mistake::local_key ? 1 : 0);
  const std::uint32_t split = run_.random.below(work.length + 1);
  std::array entries{ibv_sge{address_of(&slot), split, lkey},
                     ibv_sge{address_of(&slot) + split, work.length - split, lkey}};
  ibv_send_wr request{.wr_id = index, .sg_list = entries.data(), .num_sge = 2};
  request.opcode = work.opcode;
  request.imm_data = work.pattern;
  request.send_flags = run_.one_of<unsigned>({0, 0, IBV_SEND_FENCE, IBV_SEND_SOLICITED});
  if (work.signalled) request.send_flags |= IBV_SEND_SIGNALED;
  if (!faulty && work.length < most_inline) request.send_flags |= IBV_SEND_INLINE;
  aim(request, work);

  if (qp.state() < IBV_QPS_RTS || index - finished_ == depth) {
    return expect(!qp.post(request), "it took a request while full or not ready");
  }
  run_.log("ID {}: posts {}: opcode {}, {} bytes, mistake {}", end_.number, index, raw(work.opcode),
           work.length, raw(work.mistake));
  slot = {};
  if (work.is_send() || work.is_write()) std::memcpy(&slot, noise(work.pattern), work.length);
  sent_.push_back(work);
  atomics_ += work.is_atomic() ? 1 : 0;
  made_mistake_ |= work.mistake != Mistake::none;
  expect(qp.post(request).has_value(), "it refused a request that it has room for");
}

bool Transfers::post_receives(Qp& qp) {
  const bool has_room =
      !stopped_ && qp.state() != IBV_QPS_ERR && receives_posted_ - receives_completed_ < depth;
  while (has_room && receives_posted_ - receives_completed_ < depth) {
    ibv_sge entry{address_of(&memory_.received[receives_posted_ % depth]), receive_size, key};
    const ibv_recv_wr request{receive_bit | receives_posted_++, nullptr, &entry, 1};
    expect(qp.post(request).has_value(), "it refused a receive that it has room for");
  }
  return has_room;
}

void Transfers::on_move(ibv_qp_state state) {
  stopped_ |= state == IBV_QPS_ERR || state == IBV_QPS_RESET;
  if (state != IBV_QPS_RESET) return;
  finished_ = sent_.size();
  receives_completed_ = receives_posted_;
}

void Transfers::on_completion(Qp& qp, const ibv_wc& completion) {
  run_.log("ID {}: {:#x} completes with status {}", end_.number, completion.wr_id,
           raw(completion.status));
  expect(completion.qp_num == end_.qpn, "a completion names another QP");
  expect(completion.status == IBV_WC_SUCCESS || qp.state() == IBV_QPS_ERR,
         "a request failed, but the QP goes on");
  if ((completion.wr_id & receive_bit) != 0) return on_received(completion);

  expect(completion.wr_id >= finished_ && completion.wr_id < sent_.size(),
         "a request completed twice, or was never made");
  for (; finished_ < completion.wr_id; ++finished_) {
    expect(!sent_[finished_].signalled, "a request's completion is missing");
    check_success(finished_);
  }
  const Work& work = sent_[finished_++];
  if (completion.status != IBV_WC_SUCCESS) return check_failure(qp, work, completion.status);
  expect(work.signalled, "a request that was not signalled has a completion");
  check_success(completion.wr_id);
}

void Transfers::check_success(std::size_t index) {
  const Work& work = sent_[index];
  Slot& slot = memory_.local[index % depth];
  ++run_.tally["work requests checked"];
  expect(!failed_, "a request succeeded after one had failed");
  expect(work.mistake == Mistake::none, "a faulty request succeeded");
  if (end_.datagram) return;
  expect(!work.takes_receive() || index < delivered_, "a message was sent, but never received");
  if (work.is_write()) {
    expect(take(peer().memory_.written[index % depth], work.pattern, work.length),
           "a write left the wrong bytes");
  } else if (work.is_atomic()) {
    expect(std::memcmp(&slot, &work.original, work.length) == 0 &&
               peer().memory_.counter > work.original && peer().memory_.counter <= atomics_,
           "an atomic did not run exactly once");
  } else if (!work.is_send()) {
    expect(take(slot, end_.peer->number, work.length), "a read brought the wrong bytes");
  }
}

void Transfers::check_failure(Qp& qp, const Work& work, ibv_wc_status status) {
  const bool is_first = !std::exchange(failed_, failed_ || status != IBV_WC_WR_FLUSH_ERR);
  bool has_cause = false;
  switch (status) {
    case IBV_WC_WR_FLUSH_ERR: ++run_.tally["work requests flushed"]; return;
    case IBV_WC_LOC_PROT_ERR: has_cause = work.mistake == Mistake::local_key; break;
    case IBV_WC_REM_INV_REQ_ERR: has_cause = work.mistake == Mistake::too_long; break;
    case IBV_WC_REM_ACCESS_ERR:
      ++run_.tally["remote access errors"];
      has_cause = work.mistake == Mistake::remote_key || work.mistake == Mistake::remote_address;
      break;
    case IBV_WC_RNR_RETRY_EXC_ERR:
      ++run_.tally["receivers not ready"];
      has_cause = work.takes_receive() && qp.query().rnr_retry != 7 && peer().ran_out_of_receives_;
      break;
    case IBV_WC_RETRY_EXC_ERR: {
      ++run_.tally["retries exceeded"];
      const End& far = *end_.peer;
      has_cause = far.qp == nullptr || peer().stopped_ || far.qp->state() == IBV_QPS_ERR ||
                  network_.losses(end_) + network_.losses(far) > qp.query().retry_cnt ||
                  far.peer != &end_;
      break;
    }
    default: break;
  }
  require(has_cause && is_first, "the QP of ID {}: status {} has no cause", end_.number,
          raw(status));
}

void Transfers::on_received(const ibv_wc& completion) {
  expect(receives_completed_ < receives_posted_ &&
             completion.wr_id == (receive_bit | receives_completed_),
         "receives did not complete once each and in order");
  Slot& slot = memory_.received[receives_completed_++ % depth];
  ran_out_of_receives_ |= receives_completed_ == receives_posted_;
  if (completion.status != IBV_WC_SUCCESS) {
    return expect(completion.status == IBV_WC_WR_FLUSH_ERR || peer().made_mistake_,
                  "a receive failed without a cause");
  }
  if (end_.datagram) {
    ++run_.tally["datagrams received"];
    std::fill_n(slot.begin(), wire::grh_size, 0);
    return expect(take(std::span{slot}.subspan(wire::grh_size), completion.imm_data,
                       completion.byte_len - wire::grh_size),
                  "a datagram arrived damaged");
  }

  Transfers& from = peer();
  std::size_t& next = from.delivered_;
  while (next < from.sent_.size() && !from.sent_[next].takes_receive()) ++next;
  expect(next < from.sent_.size(), "a message arrived twice, or was never sent");
  const Work& work = from.sent_[next];
  const bool has_immediate = (completion.wc_flags & IBV_WC_WITH_IMM) != 0;
  const Slot& written = memory_.written[next++ % depth];
  expect(completion.byte_len == work.length && has_immediate == (work.opcode != IBV_WR_SEND) &&
             (!has_immediate || completion.imm_data == work.pattern) &&
             take(slot, work.pattern, work.is_send() ? work.length : 0) &&
             (work.is_send() || std::memcmp(&written, noise(work.pattern), work.length) == 0),
         "a message arrived damaged or out of order");
}

void Transfers::check_flushed() const {
  expect(stopped_ || failed_ || peer().made_mistake_, "it is in the error state without a cause");
  expect(receives_completed_ == receives_posted_, "a receive was not flushed");
  check_settled();
}

void Transfers::check_settled() const {
  expect(std::ranges::none_of(std::span{sent_}.subspan(finished_), &Work::signalled),
         "a request never completed");
}

}  // namespace verbena::sim
