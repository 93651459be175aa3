// The requester's handling of responses and of silence.

#include "base/trace.h"
#include "transport/requester.h"

namespace verbena::transport {
namespace {

constexpr std::uint8_t endless_not_ready_retries = 7;

// 10 µs for 1, then alternately 1.5 and 1.33 times longer from 20 µs. The longest is coded as 0.
constexpr Duration not_ready_interval(unsigned code) {
  const unsigned n = code == 0 ? 32 : code;
  return n == 1 ? 10us : (n % 2 == 0 ? 10us : 15us) * (1 << n / 2);
}
static_assert(not_ready_interval(12) == 640us && not_ready_interval(31) == 491'520us &&
              not_ready_interval(0) == 655'360us);

// How long the QP's attributes say to bear silence. A peer in software answers only when it is
// scheduled, so timeouts made for an adapter get a floor.
Duration patience(const ibv_qp_attr& attributes) {
  constexpr Duration least = 100ms;
  return std::max(ib_timeout(attributes.timeout) * (attributes.retry_cnt + 1), least);
}

}  // namespace

void Requester::on_response(Circuit& circuit, const Packet& packet) {
  const wire::Headers& headers = packet.headers;
  const Psn psn = headers.bth.psn;
  if (!circuit.qp.is_sending()) return;
  if (distance(unacknowledged_, psn) >= distance(unacknowledged_, unsent_psn_)) {
    // A late duplicate, or a peer that was given another first PSN and will never agree.
    troubled_ = true;
    return;
  }

  const Psn before = unacknowledged_;
  const std::uint32_t sent_since = distance(before, send_psn_);
  const bool is_loss = take_response(circuit, packet);
  if (!circuit.is_lossless() && unacknowledged_ != before) {
    const std::uint32_t packets = distance(before, unacknowledged_);
    congestion_.on_acknowledged(packets, packets > sent_since);
    if (congestion_.ends_timing(unacknowledged_)) congestion_.end_timing(circuit.host.now());
  }
  if (is_loss) recover(circuit, headers);
}

// True if the response shows that a packet was lost.
bool Requester::take_response(Circuit& circuit, const Packet& packet) {
  const wire::Headers& headers = packet.headers;
  const Psn psn = headers.bth.psn;
  const bool fetched = headers.has(wire::trait::read | wire::trait::atomic);
  const bool nak = !fetched && headers.aeth.kind == wire::AckKind::nak;
  const bool fatal = nak && headers.aeth.detail != raw(wire::NakCode::psn_sequence);
  const bool plain_ack = !fetched && headers.aeth.kind == wire::AckKind::ack;
  if (!acknowledge_before(circuit, plain_ack ? psn + 1 : psn)) {
    // The responder has got past a read or an atomic whose answer is missing, or has given up on
    // it.
    if (!fatal) return true;
    while (distance(circuit.qp.sends().front().first_psn, psn) >=
           circuit.qp.sends().front().packets) {
      circuit.qp.complete_send(IBV_WC_WR_FLUSH_ERR);
    }
  }
  if (fetched) {
    on_fetched(circuit, packet);
  } else if (headers.aeth.kind == wire::AckKind::receiver_not_ready) {
    on_not_ready(circuit, headers.aeth.detail);
  } else if (fatal) {
    on_nak(circuit, static_cast<wire::NakCode>(headers.aeth.detail));
  }
  return nak && !fatal;
}

// False if it had to stop at a request that only its own response can complete.
bool Requester::acknowledge_before(Circuit& circuit, Psn end) {
  while (unacknowledged_ != end) {
    const verbs::SendWork& work = circuit.qp.sends().front();
    if (work.fetches()) return false;
    acknowledge(circuit, std::min(work.packets - distance(work.first_psn, unacknowledged_),
                                  distance(unacknowledged_, end)));
  }
  return true;
}

// The packets all belong to the oldest request.
void Requester::acknowledge(Circuit& circuit, std::uint32_t packets) {
  const verbs::SendWork& work = circuit.qp.sends().front();
  const bool overtakes = distance(unacknowledged_, send_psn_) < packets;
  unacknowledged_ = unacknowledged_ + packets;
  if (!fetch_ends_.empty() && fetch_ends_.front() == unacknowledged_) fetch_ends_.pop_front();
  if (distance(work.first_psn, unacknowledged_) == work.packets) {
    circuit.qp.complete_send(IBV_WC_SUCCESS);
  }
  if (overtakes) rewind(circuit);

  maybe_bounced_ -= std::min(maybe_bounced_, packets);
  troubled_ = maybe_bounced_ != 0;
  recovering_ = waiting_for_receiver_ = false;
  not_ready_retries_ = not_ready_probes_ = 0;
  deadline_ = give_up_at_ = never;
  not_ready_until_ = {};
}

void Requester::on_fetched(Circuit& circuit, const Packet& packet) {
  verbs::SendWork& work = circuit.qp.sends().front();
  const bool atomic = packet.headers.has(wire::trait::atomic);
  const Bytes bytes = atomic ? bytes_of(packet.headers.atomic_ack.original) : packet.payload;
  const std::uint32_t offset = distance(work.first_psn, unacknowledged_) * circuit.segment_size();
  if (!work.fetches() || work.is_atomic() != atomic ||
      bytes.size() != std::min(work.length - offset, circuit.segment_size())) {
    VERBENA_TRACE(trace::Topic::completion,
                  "QP {:#x}: bad response: it does not fit the request; do the path MTUs differ?",
                  raw(circuit.qp.number()));
    return fail(circuit, IBV_WC_BAD_RESP_ERR);
  }
  verbs::Payload pieces;
  if (!circuit.qp.gather(work, offset, bytes.size(), pieces)) {
    return fail(circuit, IBV_WC_LOC_PROT_ERR);
  }
  pieces.fill_from(bytes.data());
  acknowledge(circuit, 1);
}

void Requester::on_nak(Circuit& circuit, wire::NakCode code) {
  const auto refused = [&](ibv_wc_status status, const char* why) {
    VERBENA_TRACE(trace::Topic::completion,
                  "QP {:#x}: the peer's QP {:#x} {}; the peer's trace says which",
                  raw(circuit.qp.number()), raw(circuit.destination()), why);
    fail(circuit, status);
  };
  switch (code) {
    case wire::NakCode::psn_sequence: return;
    case wire::NakCode::invalid_request:
      return refused(IBV_WC_REM_INV_REQ_ERR,
                     "found the request invalid: its receive is too short, its access flags "
                     "forbid the operation, or an atomic is misaligned");
    case wire::NakCode::remote_access:
      return refused(
          IBV_WC_REM_ACCESS_ERR,
          "denied access: the rkey is wrong, or its region lacks the bytes or the right");
    case wire::NakCode::remote_operation:
      return refused(IBV_WC_REM_OP_ERR, "could not finish: its receive has a bad address or lkey");
  }
  refused(IBV_WC_BAD_RESP_ERR, "sent a NAK with an unknown code");
}

void Requester::on_not_ready(Circuit& circuit, std::uint8_t timer) {
  if (waiting_for_receiver_) return;
  const Time now = circuit.host.now();
  if (now >= not_ready_until_) {
    const std::uint8_t allowed = circuit.qp.attributes().rnr_retry;
    if (allowed != endless_not_ready_retries && not_ready_retries_++ == allowed) {
      VERBENA_TRACE(trace::Topic::completion,
                    "QP {:#x}: receiver not ready: the peer has no receive posted, after {} "
                    "retries; post receives first, or raise rnr_retry",
                    raw(circuit.qp.number()), allowed);
      return fail(circuit, IBV_WC_RNR_RETRY_EXC_ERR);
    }
    not_ready_until_ = now + not_ready_interval(timer);
  }
  // A local peer is also tried in between, at no cost in retries: rdma_cm asks for 655 ms.
  constexpr Duration first_probe = 20us;
  constexpr std::uint8_t most_doublings = 10;
  deadline_ = circuit.is_lossless()
                  ? std::min(not_ready_until_, now + first_probe * (1 << not_ready_probes_))
                  : not_ready_until_;
  not_ready_probes_ = std::min<std::uint8_t>(not_ready_probes_ + 1, most_doublings);
  give_up_at_ = never;
  waiting_for_receiver_ = true;
  troubled_ = recovering_ = false;
  rewind(circuit);
}

void Requester::recover(Circuit& circuit, const wire::Headers& sign) {
  troubled_ = true;
  // The responses behind one lost packet keep rising. A step back, or another NAK, comes from the
  // repeat, which has lost it too.
  const bool stepped_back = sign.bth.psn.precedes(std::exchange(last_sign_, sign.bth.psn));
  const bool fetched = sign.has(wire::trait::read | wire::trait::atomic);
  const bool lost_again = fetched ? stepped_back : sign.aeth.kind == wire::AckKind::nak;
  if (std::exchange(recovering_, true) && !lost_again) return;
  congestion_.on_loss();
  deadline_ = never;
  rewind(circuit);
}

void Requester::rewind(Circuit& circuit) {
  current_ = circuit.qp.sends().head();
  send_psn_ = unacknowledged_;
  fetch_ends_.clear();
}

void Requester::watch_for_silence(Circuit& circuit) {
  if (!circuit.qp.is_sending() || is_idle(circuit)) return;
  if (!circuit.is_reliable()) {
    // The link drops unreliable packets once it sees that the peer has stopped reading.
    constexpr Duration look_again = 50ms;
    deadline_ = circuit.host.now() + look_again;
    return;
  }
  if (circuit.peer_died()) {
    // On hardware DISCONNECTED comes long before the retries run out, and programs count on that.
    constexpr Duration head_start = 100ms;
    deadline_ = give_up_at_ = std::min(give_up_at_, circuit.host.now() + head_start);
    return;
  }
  if (unacknowledged_ == unsent_psn_ || (circuit.is_lossless() && !troubled_)) return;

  const ibv_qp_attr& attributes = circuit.qp.attributes();
  const Time now = circuit.host.now();
  if (give_up_at_ == never && attributes.timeout != 0) give_up_at_ = now + patience(attributes);
  // Retries come sooner and more often than the attributes say, but end no sooner.
  constexpr int fewest_tries = 32;
  Duration interval = congestion_.retry_interval();
  if (attributes.timeout != 0) interval = std::min(interval, patience(attributes) / fewest_tries);
  deadline_ = attributes.retry_cnt == 0 ? give_up_at_ : std::min(give_up_at_, now + interval);
}

void Requester::on_timer(Circuit& circuit, Time now) {
  if (now < deadline_ && !circuit.peer_died()) return;
  deadline_ = never;
  if (!circuit.qp.is_sending() || is_idle(circuit)) return;
  if (!circuit.is_reliable()) return circuit.unblock();
  if (std::exchange(waiting_for_receiver_, false)) return;
  if (now >= give_up_at_) return give_up(circuit);
  congestion_.on_timeout();
  recovering_ = false;
  rewind(circuit);
}

void Requester::on_migration(Circuit& circuit, bool was_lossless) {
  if (was_lossless && !troubled_) return;
  deadline_ = give_up_at_ = never;
  recovering_ = waiting_for_receiver_ = false;
  rewind(circuit);
}

void Requester::give_up(Circuit& circuit) {
  VERBENA_TRACE(trace::Topic::completion, "QP {:#x}: retries exceeded: {} {}",
                raw(circuit.qp.number()), circuit.peer_name(),
                circuit.peer_died()
                    ? "belonged to a process that has ended; connect again with a new QP"
                    : "does not answer; check that it exists, is in RTR or RTS, and was given our "
                      "QP number, address, partition and PSN");
  fail(circuit, IBV_WC_RETRY_EXC_ERR);
}

}  // namespace verbena::transport
