// The requester's way from a work request to packets.

#include "base/trace.h"
#include "transport/operations.h"
#include "transport/requester.h"

namespace verbena::transport {
namespace {

// Far inside half the PSN space, so that "before" and "after" stay clear.
constexpr std::uint32_t lossless_window = 1U << 20;

// A responder sends all of a read at once. On a lossy path a long one is therefore asked for in
// pieces, which brings it under the congestion window. A repeated request must lie within the one
// that it repeats, so pieces are aligned powers of two, and repeats take the smallest.
std::uint32_t packets_per_read(std::uint32_t window, bool repeat) {
  constexpr std::uint32_t fewest = 2, most = 256;
  return repeat ? fewest : std::clamp(std::bit_floor(window / 2), fewest, most);
}

// On a lossy path, so that acknowledgements keep the window open during a long message, even if one
// of them is lost.
std::uint32_t packets_per_ack(std::uint32_t window) { return std::clamp(window / 2, 1U, 16U); }

ibv_wc_status check_length(Circuit& circuit, const verbs::SendWork& work) {
  const bool datagram = circuit.qp.type() == IBV_QPT_UD;
  const std::uint64_t most = datagram ? circuit.segment_size() : verbs::limits::message_bytes;
  if (work.is_atomic() ? work.length == sizeof(std::uint64_t) : work.length <= most) {
    return IBV_WC_SUCCESS;
  }
  VERBENA_TRACE(trace::Topic::completion, "QP {:#x}: local length error: {} bytes, but {}",
                raw(circuit.qp.number()), work.length,
                work.is_atomic() ? "an atomic has 8"
                                 : fmt::format("a {} has at most {}; split it",
                                               datagram ? "datagram" : "message", most));
  return IBV_WC_LOC_LEN_ERR;
}

}  // namespace

void Requester::start(Circuit& circuit, Psn first) {
  *this = {};
  current_ = started_ = circuit.qp.sends().head();
  unacknowledged_ = send_psn_ = unsent_psn_ = first;
}

void Requester::transmit(Circuit& circuit) {
  verbs::SendQueue& sends = circuit.qp.sends();
  while (current_ != sends.tail() && circuit.qp.is_sending() && !waiting_for_receiver_) {
    verbs::SendWork& work = sends[current_];
    Step step = Step::stop;
    if (current_ == started_) {
      step = begin(circuit, work);
    } else if (distance(unacknowledged_, send_psn_) <
               (circuit.is_lossless() ? lossless_window : congestion_.window())) {
      step = work.fetches() ? send_fetch(circuit, work) : send_data(circuit, work);
    }
    if (step == Step::stop) break;
  }
  if (deadline_ == never && (troubled_ || circuit.is_blocked() || !circuit.is_lossless())) {
    watch_for_silence(circuit);
  }
}

Requester::Step Requester::begin(Circuit& circuit, verbs::SendWork& work) {
  verbs::QueuePair& qp = circuit.qp;
  if (qp.state() != IBV_QPS_RTS) return Step::stop;
  if ((work.flags & IBV_SEND_FENCE) != 0 && !fetch_ends_.empty()) return Step::stop;
  if (work.is_local()) return run_local(circuit, work);
  if (qp.type() == IBV_QPT_UD) {
    const verbs::Destination& to = qp.sends().destination_of(work);
    circuit.aim_at(to.route, to.qpn);
  }
  if (const ibv_wc_status status = check_length(circuit, work))
    return fail_in_turn(circuit, status);

  if (circuit.screens_work()) [[unlikely]] {
    if (screened_ == IBV_WC_SUCCESS) screened_ = circuit.path()->screen_work(qp.number());
    if (screened_ != IBV_WC_SUCCESS) return fail_in_turn(circuit, screened_);
  }

  work.first_psn = send_psn_;
  work.packets = circuit.packets_for(work.length);
  // A message of one packet is checked as it is sent. No other may leave with a bad entry in it.
  if (verbs::Payload all;
      (work.packets > 1 || work.fetches()) && !qp.gather(work, 0, work.length, all)) {
    return fail_in_turn(circuit, IBV_WC_LOC_PROT_ERR);
  }
  if (finishes_directly(circuit, work)) {
    (work.fetches() ? qp.traffic().received_directly : qp.traffic().sent_directly) += work.length;
    qp.complete_send(IBV_WC_SUCCESS);
    ++current_;
  }
  ++started_;
  return Step::sent;
}

Requester::Step Requester::run_local(Circuit& circuit, verbs::SendWork& work) {
  if (!is_idle(circuit)) return Step::stop;
  if (const ibv_wc_status status = circuit.qp.run_local(work)) return fail_in_turn(circuit, status);
  circuit.qp.complete_send(IBV_WC_SUCCESS);
  current_ = ++started_;
  return Step::sent;
}

bool Requester::finishes_directly(Circuit& circuit, verbs::SendWork& work) {
  const bool write = work.opcode == IBV_WR_RDMA_WRITE;
  if (!write && work.opcode != IBV_WR_RDMA_READ) return false;
  // Only when all earlier work has run, since nothing else would keep the order.
  if (!is_idle(circuit) || !circuit.is_lossless() || !circuit.is_reliable()) return false;
  verbs::Payload local;
  if (!circuit.qp.gather(work, 0, work.length, local) || local.pieces().size() != 1) return false;
  const verbs::SendQueue& sends = circuit.qp.sends();
  return circuit.path()->access_directly(
      {.responder = circuit.destination(),
       .requester = circuit.qp.number(),
       .write = write,
       .alone = sends.slots_in_use() == 1 && sends.completions().is_empty(),
       .rkey = work.rkey,
       .address = work.remote.address,
       .local = {static_cast<std::uint8_t*>(local.pieces()[0].iov_base), work.length}});
}

Requester::Step Requester::send_data(Circuit& circuit, verbs::SendWork& work) {
  const std::uint32_t index = distance(work.first_psn, send_psn_);
  const std::uint32_t offset = index * circuit.segment_size();
  const bool last = index + 1 == work.packets;
  verbs::Payload payload;
  if (!circuit.qp.gather(work, offset, last ? work.length - offset : circuit.segment_size(),
                         payload)) {
    return fail_in_turn(circuit, IBV_WC_LOC_PROT_ERR);
  }

  wire::Headers headers;
  headers.reth = {work.remote.address, work.rkey, work.length};
  headers.immediate = {work.immediate};
  headers.xrceth = {work.srq_number};
  headers.bth.solicited =
      last && (work.flags & IBV_SEND_SOLICITED) != 0 && work.opcode != IBV_WR_RDMA_WRITE;
  if (circuit.is_reliable()) {
    headers.bth.ack_request =
        last || (!circuit.is_lossless() &&
                 ((index + 1) % packets_per_ack(congestion_.window()) == 0 ||
                  distance(unacknowledged_, send_psn_) + 1 >= congestion_.window()));
  } else if (circuit.qp.type() == IBV_QPT_UD) {
    // A Q_Key with its top bit set stands for the QP's own.
    const std::uint32_t qkey = circuit.qp.sends().destination_of(work).qkey;
    headers.deth = {qkey >> 31 != 0 ? circuit.qp.attributes().qkey : qkey, circuit.qp.number()};
  }
  if (!circuit.send(request_operation(work.opcode, index == 0, last), send_psn_, headers,
                    payload)) {
    return Step::stop;
  }
  count_sent(circuit, work, 1, headers.bth.ack_request);
  if (!circuit.is_reliable()) acknowledge(circuit, 1);
  return Step::sent;
}

Requester::Step Requester::send_fetch(Circuit& circuit, verbs::SendWork& work) {
  const std::size_t allowed = std::max<std::size_t>(circuit.qp.attributes().max_rd_atomic, 1);
  if (fetch_ends_.size() >= allowed) return Step::stop;
  if (fetch_ends_.capacity() < allowed) fetch_ends_.set_capacity(allowed);

  wire::Headers headers;
  headers.bth.ack_request = true;
  headers.xrceth = {work.srq_number};
  auto operation = wire::Operation::read_request;
  std::uint32_t packets = 1;
  if (work.is_atomic()) {
    operation = work.opcode == IBV_WR_ATOMIC_CMP_AND_SWP ? wire::Operation::compare_swap
                                                         : wire::Operation::fetch_add;
    headers.atomic = {work.remote.address, work.rkey, work.remote.swap_or_add, work.remote.compare};
  } else {
    // Pieces end at fixed places, since a repeated request must lie within the one it repeats.
    const std::uint32_t piece =
        circuit.is_lossless() ? lossless_window
                              : packets_per_read(congestion_.window(), send_psn_ != unsent_psn_);
    const std::uint32_t index = distance(work.first_psn, send_psn_);
    const std::uint32_t offset = index * circuit.segment_size();
    packets = std::min(work.packets - index, piece - index % piece);
    const std::uint64_t length = std::uint64_t{packets} * circuit.segment_size();
    headers.reth = {
        work.remote.address + offset, work.rkey,
        static_cast<std::uint32_t>(std::min<std::uint64_t>(length, work.length - offset))};
  }
  if (!circuit.send(operation, send_psn_, headers, {})) return Step::stop;
  count_sent(circuit, work, packets, true);
  fetch_ends_.push_back(send_psn_);
  return Step::sent;
}

void Requester::count_sent(Circuit& circuit, verbs::SendWork& work, std::uint32_t packets,
                           bool answered) {
  if (send_psn_ == unsent_psn_) {
    if (answered && !circuit.is_lossless() && !congestion_.is_timing()) {
      congestion_.start_timing(send_psn_, circuit.host.now());
    }
    unsent_psn_ = send_psn_ + packets;
  } else {
    ++circuit.qp.traffic().retries;
  }
  send_psn_ = send_psn_ + packets;
  if (distance(work.first_psn, send_psn_) == work.packets) ++current_;
}

// Completions come in order, so a bad request waits until those before it are done.
Requester::Step Requester::fail_in_turn(Circuit& circuit, ibv_wc_status status) {
  if (current_ == circuit.qp.sends().head()) fail(circuit, status);
  return Step::stop;
}

void Requester::fail(Circuit& circuit, ibv_wc_status status) {
  circuit.revoke_grants();
  circuit.qp.complete_send(status);
  // An unreliable QP goes on receiving.
  circuit.qp.enter(circuit.is_reliable() ? IBV_QPS_ERR : IBV_QPS_SQE);
  deadline_ = never;
}

}  // namespace verbena::transport
