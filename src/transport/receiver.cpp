#include "transport/receiver.h"

#include "base/trace.h"
#include "transport/operations.h"

namespace verbena::transport {

using verbs::Verdict;

namespace {

// Shared memory carries longer packets than any MTU. On a wire, two QPs with different MTUs would
// disagree on the packets of any message that is longer than the smaller.
[[gnu::cold]] bool is_cut_differently(const Circuit& circuit, const Packet& packet) {
  const std::uint32_t ours = verbs::mtu_bytes(circuit.qp.attributes().path_mtu);
  const std::uint32_t theirs =
      verbs::mtu_bytes(static_cast<ibv_mtu>(std::min<int>(packet.path_mtu, IBV_MTU_4096)));
  const std::size_t length =
      packet.headers.has(wire::trait::read) ? packet.headers.reth.length : packet.payload.size();
  if (length <= std::min(ours, theirs)) return false;
  VERBENA_TRACE(trace::Topic::completion,
                "QP {:#x}: invalid request: its path MTU is {} and the peer's is {}; give both QPs "
                "the same path_mtu",
                raw(circuit.qp.number()), ours, theirs);
  return true;
}

bool mtus_differ(const Circuit& circuit, const Packet& packet) {
  return packet.path_mtu != circuit.route().path_mtu && packet.path_mtu != 0;
}

bool breaks_mtu(const Circuit& circuit, const Packet& packet) {
  return mtus_differ(circuit, packet) && is_cut_differently(circuit, packet);
}

}  // namespace

void Receiver::start(Psn first) {
  *this = {};
  expected_ = first;
}

void Receiver::on_request(Circuit& circuit, const Packet& packet) {
  if (!circuit.is_reliable()) return on_unreliable(circuit, packet);
  const std::int32_t ahead = packet.headers.bth.psn - expected_;
  if (ahead == 0) [[likely]] {
    on_expected(circuit, packet);
  } else if (ahead < 0) {
    on_duplicate(circuit, packet.headers);
  } else {
    on_early(packet.headers.bth.psn);
  }
}

// A gap is reported once, and again if the requester has gone back and the packet is still missing.
void Receiver::on_early(Psn psn) {
  const bool went_back = last_early_ && psn.precedes(*last_early_);
  if (!gap_reported_ || went_back) {
    acknowledgement_ = {expected_, wire::AckKind::nak, raw(wire::NakCode::psn_sequence)};
  }
  // After an RNR NAK the requester is to wait, and must not be hurried.
  if (!gap_reported_ || last_early_) last_early_ = psn;
  gap_reported_ = true;
}

void Receiver::on_unreliable(Circuit& circuit, const Packet& packet) {
  const wire::Headers& headers = packet.headers;
  Verdict verdict = Verdict::done;
  if (circuit.qp.type() == IBV_QPT_UD) {
    verdict = responder_.datagram(circuit.qp, headers, packet.payload, *packet.route);
  } else {
    // UC drops what is left of a message that has lost a packet, and starts anew with the next.
    const bool first = headers.has(wire::trait::first);
    if ((!first && (gap_reported_ || headers.bth.psn != expected_)) ||
        breaks_mtu(circuit, packet)) {
      gap_reported_ = true;
      return;
    }
    if (first) responder_.abandon_message();
    expected_ = headers.bth.psn + 1;
    verdict = responder_.place(circuit.qp, headers, packet.payload, circuit.segment_size());
    gap_reported_ = verdict != Verdict::done;
  }
  if (verdict == Verdict::not_ready) {
    VERBENA_TRACE(trace::Topic::completion,
                  "QP {:#x}: dropped a message: no receive is posted; UC and UD do not retry, so "
                  "post receives ahead of the sender",
                  raw(circuit.qp.number()));
  } else if (responder_.failure_completed()) {
    circuit.fail();
  }
}

void Receiver::on_expected(Circuit& circuit, const Packet& packet) {
  last_early_.reset();
  if (breaks_mtu(circuit, packet)) return refuse(circuit, expected_, Verdict::invalid_request);
  const wire::Headers& headers = packet.headers;
  const bool fetch = headers.has(wire::trait::read | wire::trait::atomic);
  const Verdict verdict =
      fetch ? accept_fetch(circuit, headers)
            : responder_.place(circuit.qp, headers, packet.payload, circuit.segment_size());
  if (verdict != Verdict::done) return refuse(circuit, expected_, verdict);

  gap_reported_ = false;
  expected_ = expected_ + (fetch ? fetches_.back().packets : 1);
  if (headers.has(wire::trait::last)) ++messages_;
  if (fetch) {
    // Its response acknowledges all before it.
    acknowledgement_.reset();
  } else if (headers.bth.ack_request || acknowledgement_) {
    owe_ack();
  }
  if (headers.has(wire::trait::reth) && responder_.last_region() != nullptr &&
      !mtus_differ(circuit, packet)) {
    circuit.grant(*responder_.last_region());
  }
}

Verdict Receiver::accept_fetch(Circuit& circuit, const wire::Headers& headers) {
  // Adapters round the depth up to a power of two.
  const std::size_t depth = std::bit_ceil(circuit.qp.attributes().max_dest_rd_atomic + 0U);
  if (unanswered_ >= depth) send_responses(circuit);
  if (unanswered_ >= depth) {
    VERBENA_TRACE(trace::Topic::completion,
                  "QP {:#x}: invalid request: more reads and atomics in flight than its "
                  "max_dest_rd_atomic of {}; raise that, or lower the peer's max_rd_atomic",
                  raw(circuit.qp.number()), depth);
    return Verdict::invalid_request;
  }
  // A peer with a deeper window than agreed may still repeat any of its requests.
  const std::size_t remembered = circuit.is_lossless() ? depth : verbs::limits::reads_in_flight;
  if (fetches_.full() && fetches_.capacity() < remembered) {
    fetches_.set_capacity(std::min(remembered, 2 * fetches_.capacity() + 1));
  }

  Fetch fetch{
      .first_psn = expected_, .packets = 1, .message = messages_ + 1, .next_psn = expected_};
  fetch.atomic = headers.has(wire::trait::atomic);
  if (headers.has(wire::trait::xrceth)) fetch.srq = headers.xrceth;
  if (!fetch.atomic) {
    fetch.rest = headers.reth;
    fetch.packets = circuit.packets_for(fetch.rest.length);
  }
  const Verdict verdict = fetch.atomic ? responder_.atomic(circuit.qp, headers, fetch.original)
                                       : responder_.begin_read(circuit.qp, headers);
  if (verdict != Verdict::done) return verdict;
  circuit.qp.traffic().sent += fetch.atomic ? sizeof fetch.original : fetch.rest.length;
  fetches_.push_back(fetch);
  ++unanswered_;
  return Verdict::done;
}

void Receiver::on_duplicate(Circuit& circuit, const wire::Headers& headers) {
  const Psn psn = headers.bth.psn;
  for (std::size_t back = 1;
       headers.has(wire::trait::read | wire::trait::atomic) && back <= fetches_.size(); ++back) {
    Fetch& fetch = fetches_[fetches_.size() - back];
    const std::uint32_t skipped = distance(fetch.first_psn, psn);
    if (skipped >= fetch.packets) continue;
    if (fetch.atomic != headers.has(wire::trait::atomic)) return;
    if (!fetch.atomic && circuit.packets_for(headers.reth.length) > fetch.packets - skipped) return;
    // An atomic is answered from memory, and never runs twice. A read runs again.
    fetch.next_psn = psn;
    fetch.rest = headers.reth;
    fetch.begun = false;
    if (back <= unanswered_) return;
    // The requester repeats all that came after it too, so this one need not wait in line.
    answer(circuit, fetch);
    return;
  }
  if (!acknowledgement_) owe_ack();
}

void Receiver::refuse(Circuit& circuit, Psn psn, Verdict verdict) {
  gap_reported_ = true;
  if (verdict == Verdict::not_ready) {
    acknowledgement_ = {psn, wire::AckKind::receiver_not_ready,
                        circuit.qp.attributes().min_rnr_timer};
    return;
  }
  const bool denied = verdict == Verdict::access_denied;
  const wire::NakCode code = denied ? wire::NakCode::remote_access
                             : verdict == Verdict::invalid_request
                                 ? wire::NakCode::invalid_request
                                 : wire::NakCode::remote_operation;
  acknowledgement_ = {psn, wire::AckKind::nak, raw(code)};
  if (!responder_.failure_completed()) {
    circuit.qp.traffic().count_error(denied ? IBV_WC_REM_ACCESS_ERR : IBV_WC_REM_INV_REQ_ERR);
    circuit.qp.report(denied ? IBV_EVENT_QP_ACCESS_ERR : IBV_EVENT_QP_REQ_ERR);
  }
  circuit.fail();
}

void Receiver::send_responses(Circuit& circuit) {
  while (unanswered_ != 0) {
    if (!answer(circuit, fetches_[fetches_.size() - unanswered_])) return;
    if (unanswered_ != 0) --unanswered_;
  }
  if (!acknowledgement_) return;
  wire::Headers headers = acknowledgement(circuit);
  if (circuit.send(wire::Operation::acknowledge, acknowledgement_->psn, headers, {})) {
    acknowledgement_.reset();
  }
}

// False if the link ran out of room first.
bool Receiver::answer(Circuit& circuit, Fetch& fetch) {
  wire::Headers headers;
  headers.aeth = {wire::AckKind::ack, wire::unlimited_credits, fetch.message};
  if (fetch.atomic) {
    headers.atomic_ack = {fetch.original};
    return circuit.send(wire::Operation::atomic_acknowledge, fetch.first_psn, headers, {});
  }
  for (bool last = false; !last; fetch.begun = true) {
    wire::Reth part = fetch.rest;
    part.length = std::min(part.length, circuit.segment_size());
    last = part.length == fetch.rest.length;
    const std::uint8_t* memory = responder_.read(circuit.qp, part, fetch.srq);
    if (memory == nullptr && part.length != 0) {
      unanswered_ = 0;
      refuse(circuit, fetch.next_psn, Verdict::access_denied);
      return true;
    }
    if (!circuit.send(read_response_operation(!fetch.begun, last), fetch.next_psn, headers,
                      verbs::Payload{{memory, part.length}})) {
      return false;
    }
    fetch.next_psn = fetch.next_psn + 1;
    fetch.rest.address += part.length;
    fetch.rest.length -= part.length;
  }
  return true;
}

}  // namespace verbena::transport
