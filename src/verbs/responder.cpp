#include "verbs/responder.h"

#include <endian.h>

#include "base/trace.h"
#include "verbs/names.h"

namespace verbena::verbs {
namespace {

namespace trait = wire::trait;

template <class... Args>
[[gnu::cold]] Verdict invalid(const QueuePair& qp, fmt::format_string<Args...> why,
                              Args&&... args) {
  VERBENA_TRACE(trace::Topic::completion, "QP {:#x}: invalid request: {}", raw(qp.number()),
                fmt::format(why, std::forward<Args>(args)...));
  return Verdict::invalid_request;
}

// Programs wait for a write by watching its last bytes, so those land last, in one store.
void copy_in_order(std::uint8_t* out, Bytes bytes) {
  constexpr std::size_t tail = sizeof(std::uint64_t);
  if (bytes.size() < tail) {
    for (volatile std::uint8_t* next = out; const std::uint8_t byte : bytes) *next++ = byte;
    return;
  }
  const std::size_t body = bytes.size() - tail;
  if (body != 0) std::memcpy(out, bytes.data(), body);
  std::atomic_thread_fence(std::memory_order_release);
  std::memcpy(out + body, bytes.data() + body, tail);
}

// RoCE has no service level. Adapters report the kind of packet there instead, and UCX relies on
// it.
std::uint8_t reported_service_level(const Route& from) {
  constexpr std::uint8_t over_udp = 8, over_ipv6 = 1, over_ipv4 = 2;
  if (from.source_lid != Lid{}) return from.service_level;
  return over_udp | (from.global.source.is_ipv4() ? over_ipv4 : over_ipv6);
}

ibv_wc completion_for(const wire::Headers& headers, ibv_wc_opcode opcode, std::uint64_t length) {
  ibv_wc completion{.opcode = opcode, .byte_len = static_cast<std::uint32_t>(length)};
  if (headers.has(trait::immediate)) {
    completion.imm_data = htobe32(headers.immediate.value);
    completion.wc_flags = IBV_WC_WITH_IMM;
  } else if (headers.has(trait::invalidate)) {
    completion.invalidated_rkey = headers.immediate.value;
    completion.wc_flags = IBV_WC_WITH_INV;
  }
  return completion;
}

wire::Grh grh_of(const Route& route, std::size_t transport_size) {
  if (!route.is_infiniband()) return wire::encode_grh(route.global, transport_size);
  constexpr std::uint8_t base_transport_header = 0x1b;
  wire::Ipv6 header = wire::ipv6_header(route.global, transport_size);
  header.payload_length = transport_size;
  header.next_header = base_transport_header;
  return wire::encode(header);
}

}  // namespace

Verdict Responder::admit(QueuePair& qp, const wire::Headers& headers) {
  const std::uint16_t traits = wire::traits(headers.bth.opcode);
  failure_completed_ = false;
  if ((traits & trait::xrceth) && !qp.aim_at_srq(headers.xrceth.srq_number)) {
    return invalid(qp, "this process has no SRQ {:#x} in its XRC domain",
                   headers.xrceth.srq_number);
  }
  const std::uint16_t expected =
      (traits & trait::first) ? 0 : traits & (trait::send | trait::write);
  if (under_way_ == expected) return Verdict::done;
  return invalid(qp, "a packet's opcode does not follow from the one before");
}

Verdict Responder::check_right(QueuePair& qp, unsigned access) {
  if ((qp.attributes().qp_access_flags & access) == 0) {
    return invalid(qp, "its qp_access_flags lack {}; add that with ibv_modify_qp",
                   access_names(access));
  }
  if (access != IBV_ACCESS_REMOTE_WRITE && qp.attributes().max_dest_rd_atomic == 0) {
    return invalid(qp,
                   "its max_dest_rd_atomic (responder_resources) is 0, so it takes no reads "
                   "or atomics; raise that when connecting or accepting");
  }
  return Verdict::done;
}

Verdict Responder::reach(QueuePair& qp, Reach wanted, const char* operation) {
  wanted.qp = qp.number();
  region_ = nullptr;
  if (wanted.length == 0) return Verdict::done;
  region_ = qp.keys().find(qp.target_domain(), wanted);
  if (region_ != nullptr) return Verdict::done;
  VERBENA_TRACE(trace::Topic::completion,
                "QP {:#x}: remote access error: the {} {}; compare the peer's rkey, address and "
                "length with the region that was registered",
                raw(qp.number()), operation, qp.keys().explain(qp.target_domain(), wanted));
  return Verdict::access_denied;
}

Verdict Responder::place(QueuePair& qp, const wire::Headers& headers, Bytes payload,
                         std::uint32_t segment) {
  const std::uint16_t traits = wire::traits(headers.bth.opcode);
  if (const Verdict order = admit(qp, headers); order != Verdict::done) return order;
  if ((traits & trait::last) ? payload.size() > segment : payload.size() != segment) {
    return invalid(
        qp, "a packet carries {} bytes on a path whose MTU is {}; give both QPs the same path_mtu",
        payload.size(), segment);
  }
  if (traits & trait::first) received_ = 0;

  Verdict verdict = Verdict::not_ready;
  if (traits & trait::write) {
    verdict = place_write(qp, headers, payload);
  } else if (ReceiveWork* work = qp.current_receive()) {
    verdict = scatter(qp, *work, payload);
    if (verdict == Verdict::done) qp.traffic().received += payload.size();
  }
  if (verdict != Verdict::done) return verdict;

  if ((traits & trait::invalidate) &&
      !qp.keys().invalidate(qp.target_domain(), qp.number(), headers.immediate.value)) {
    return fail_receive(qp, IBV_WC_MW_BIND_ERR, Verdict::access_denied);
  }
  under_way_ = (traits & trait::last) ? 0 : traits & (trait::send | trait::write);
  if ((traits & trait::last) && (traits & (trait::send | trait::immediate))) {
    const ibv_wc_opcode opcode = (traits & trait::send) ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM;
    qp.complete_receive(completion_for(headers, opcode, received_), headers.bth.solicited);
  }
  return Verdict::done;
}

Verdict Responder::place_write(QueuePair& qp, const wire::Headers& headers, Bytes payload) {
  if (headers.has(trait::first)) {
    target_ = headers.reth;
    const Verdict right = check_right(qp, IBV_ACCESS_REMOTE_WRITE);
    if (right != Verdict::done) return right;
  }
  const std::uint64_t left = target_.length - received_;
  if (headers.has(trait::last) ? payload.size() != left : payload.size() >= left) {
    return invalid(qp, "a write's packets do not add up to its {} bytes", target_.length);
  }
  // The first packet checks all of it, so that a write that ends out of bounds changes nothing.
  const Reach wanted{target_.rkey, target_.address + received_,
                     received_ == 0 ? left : payload.size(), IBV_ACCESS_REMOTE_WRITE};
  if (const Verdict found = reach(qp, wanted, "write"); found != Verdict::done) {
    const bool takes_receive =
        headers.has(trait::immediate) && qp.is_reliable() && qp.current_receive() != nullptr;
    return takes_receive ? fail_receive(qp, IBV_WC_LOC_ACCESS_ERR, found) : found;
  }
  if (headers.has(trait::immediate) && qp.current_receive() == nullptr) return Verdict::not_ready;

  if (!headers.has(trait::last)) {
    std::memcpy(region_->at(wanted.address), payload.data(), payload.size());
  } else if (region_ != nullptr) {
    copy_in_order(region_->at(wanted.address), payload);
  }
  received_ += payload.size();
  qp.traffic().received += payload.size();
  return Verdict::done;
}

Verdict Responder::scatter(QueuePair& qp, ReceiveWork& work, Bytes bytes) {
  if (received_ + bytes.size() > work.capacity) [[unlikely]] {
    VERBENA_TRACE(trace::Topic::completion,
                  "QP {:#x}: local length error: a message of at least {} bytes{} met a receive "
                  "of {}; post longer receives",
                  raw(qp.number()), received_ + bytes.size(),
                  qp.type() == IBV_QPT_UD ? ", 40 of them for the GRH," : "", work.capacity);
    return fail_receive(qp, IBV_WC_LOC_LEN_ERR, Verdict::invalid_request);
  }
  Payload pieces;
  if (!qp.keys().gather(qp.receive_domain(), work.entries(), received_, bytes.size(),
                        IBV_ACCESS_LOCAL_WRITE, pieces)) {
    return fail_receive(qp, IBV_WC_LOC_PROT_ERR, Verdict::operation_failed);
  }
  pieces.fill_from(bytes.data());
  received_ += bytes.size();
  return Verdict::done;
}

Verdict Responder::fail_receive(QueuePair& qp, ibv_wc_status status, Verdict verdict) {
  qp.complete_receive({.status = status, .opcode = IBV_WC_RECV}, true);
  failure_completed_ = true;
  return verdict;
}

Verdict Responder::begin_read(QueuePair& qp, const wire::Headers& headers) {
  const wire::Reth& request = headers.reth;
  Verdict verdict = admit(qp, headers);
  if (verdict == Verdict::done) verdict = check_right(qp, IBV_ACCESS_REMOTE_READ);
  if (verdict != Verdict::done) return verdict;
  if (request.length > limits::message_bytes) {
    return invalid(qp, "a read of {} bytes is too long", request.length);
  }
  return reach(qp, {request.rkey, request.address, request.length, IBV_ACCESS_REMOTE_READ}, "read");
}

const std::uint8_t* Responder::read(QueuePair& qp, const wire::Reth& part, wire::XrcEth srq) {
  if (qp.type() == IBV_QPT_XRC_RECV && !qp.aim_at_srq(srq.srq_number)) return nullptr;
  reach(qp, {part.rkey, part.address, part.length, IBV_ACCESS_REMOTE_READ}, "read");
  return region_ != nullptr ? region_->at(part.address) : nullptr;
}

Verdict Responder::atomic(QueuePair& qp, const wire::Headers& headers, std::uint64_t& original) {
  const wire::AtomicEth& request = headers.atomic;
  Verdict verdict = admit(qp, headers);
  if (verdict == Verdict::done) verdict = check_right(qp, IBV_ACCESS_REMOTE_ATOMIC);
  if (verdict == Verdict::done) {
    verdict = reach(qp, {request.rkey, request.address, sizeof original, IBV_ACCESS_REMOTE_ATOMIC},
                    "atomic");
  }
  if (verdict != Verdict::done) return verdict;

  std::uint8_t* place = region_->at(request.address);
  if ((request.address | reinterpret_cast<std::uintptr_t>(place)) % sizeof original != 0) {
    return invalid(qp, "an atomic's address, {:#x}, is not a multiple of 8; align it",
                   request.address);
  }
  const std::atomic_ref word{*reinterpret_cast<std::uint64_t*>(place)};
  if (wire::operation_of(headers.bth.opcode) == wire::Operation::fetch_add) {
    original = word.fetch_add(request.swap_or_add);
  } else {
    original = request.compare;
    word.compare_exchange_strong(original, request.swap_or_add);
  }
  return Verdict::done;
}

Verdict Responder::datagram(QueuePair& qp, const wire::Headers& headers, Bytes payload,
                            const Route& from) {
  failure_completed_ = false;
  if (headers.deth.qkey != qp.attributes().qkey) {
    return invalid(qp,
                   "a datagram has Q_Key {:#x}, and the QP {:#x}; correct the sender's remote_qkey",
                   headers.deth.qkey, qp.attributes().qkey);
  }
  ReceiveWork* work = qp.current_receive();
  if (work == nullptr) return Verdict::not_ready;

  // The first 40 bytes are set aside whether or not there is a GRH to put in them.
  received_ = wire::grh_size;
  Verdict verdict = scatter(qp, *work, payload);
  if (verdict == Verdict::done && from.has_grh) {
    const std::size_t size = wire::header_size(headers.bth.opcode) + payload.size() +
                             wire::padding_for(payload.size()) + wire::icrc_size;
    received_ = 0;
    verdict = scatter(qp, *work, grh_of(from, size));
  }
  if (verdict != Verdict::done) return verdict;

  ibv_wc completion = completion_for(headers, IBV_WC_RECV, wire::grh_size + payload.size());
  qp.traffic().received += payload.size();
  completion.src_qp = raw(headers.deth.source_qp);
  completion.slid = raw(from.source_lid);
  completion.sl = reported_service_level(from);
  completion.dlid_path_bits = from.path_bits;
  if (from.has_grh) completion.wc_flags |= IBV_WC_GRH;
  qp.complete_receive(completion, headers.bth.solicited);
  return Verdict::done;
}

}  // namespace verbena::verbs
