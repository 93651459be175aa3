#include "transport/endpoint.h"

#include "base/trace.h"
#include "verbs/names.h"
#include "verbs/transitions.h"
#include "wire/subnet.h"

namespace verbena::transport {

namespace {

// These are the values that two QPs which are connected by hand must agree on.
void trace_progress(const Circuit& circuit) {
  const ibv_qp_attr& set = circuit.qp.attributes();
  const std::string head = fmt::format("{} QP {:#x} is in {}", verbs::name_of(circuit.qp.type()),
                                       raw(circuit.qp.number()), verbs::name_of(set.qp_state));
  if (circuit.qp.type() == IBV_QPT_UD) {
    if (set.qp_state == IBV_QPS_RTS)
      VERBENA_TRACE(trace::Topic::qp, "{}: Q_Key {:#x}", head, set.qkey);
  } else if (set.qp_state == IBV_QPS_RTR) {
    VERBENA_TRACE(trace::Topic::qp, "{}: peer {}, MTU {}, expects PSN {:#x}", head,
                  circuit.peer_name(), verbs::mtu_bytes(set.path_mtu), set.rq_psn);
  } else if (set.qp_state == IBV_QPS_RTS) {
    VERBENA_TRACE(trace::Topic::qp, "{}: first PSN {:#x}, timeout {}, retry_cnt {}, rnr_retry {}",
                  head, set.sq_psn, set.timeout, set.retry_cnt, set.rnr_retry);
  }
}

}  // namespace

ibv_qp_attr Endpoint::query() {
  ibv_qp_attr attributes = circuit_.qp.attributes();
  attributes.cur_qp_state = state();
  attributes.sq_draining = state() == IBV_QPS_SQD && !requester_.is_idle(circuit_);
  if (state() >= IBV_QPS_RTR) attributes.rq_psn = receiver_.expected_psn().value();
  if (state() >= IBV_QPS_RTS) attributes.sq_psn = requester_.next_psn().value();
  return attributes;
}

void Endpoint::modify(const ibv_qp_attr& wanted, int mask, const verbs::Route& route,
                      const verbs::Route* alternate) {
  verbs::QueuePair& qp = circuit_.qp;
  const ibv_qp_state previous = state();
  const ibv_qp_state next = (mask & IBV_QP_STATE) != 0 ? wanted.qp_state : previous;
  circuit_.revoke_grants();
  if (next == IBV_QPS_RESET) hang_up();
  if (next == IBV_QPS_ERR) stop_responding();
  const bool was_armed = circuit_.is_armed();
  qp.modify(wanted, mask);

  const ibv_qp_attr& attributes = qp.attributes();
  if ((mask & IBV_QP_AV) != 0) circuit_.aim_at(route, Qpn{attributes.dest_qp_num});
  if (alternate != nullptr || next == IBV_QPS_RESET) circuit_.load_alternate(alternate);
  circuit_.read_attributes();
  if (next == IBV_QPS_RESET || next == IBV_QPS_RTR) {
    receiver_.start(Psn{attributes.rq_psn});
    heard_from_peer_ = false;
    silent_rounds_ = 0;
  }
  if (next == IBV_QPS_RESET || previous == IBV_QPS_RTR) {
    requester_.start(circuit_, Psn{attributes.sq_psn});
  } else if (previous == IBV_QPS_SQE) {
    requester_.start(circuit_, requester_.next_psn());
  }
  if (next != previous) {
    if (trace::enabled()) trace_progress(circuit_);
    owes_drained_event_ = next == IBV_QPS_SQD && (mask & IBV_QP_EN_SQD_ASYNC_NOTIFY) != 0 &&
                          wanted.en_sqd_async_notify != 0;
  }
  if (was_armed && circuit_.has_alternate() && attributes.path_mig_state == IBV_MIG_MIGRATED) {
    migrate();
    // Otherwise the peer of an idle QP would not hear of it.
    if (type() == IBV_QPT_RC) probe();
  }
  advance();
}

void Endpoint::migrate() {
  const bool was_lossless = circuit_.is_lossless();
  circuit_.migrate();
  requester_.on_migration(circuit_, was_lossless);
}

// A peer clears its packets' MigReq bit once it has an alternate path too, and sets it to migrate.
void Endpoint::follow_peer(bool migrated) {
  if (migrated && circuit_.is_armed()) {
    migrate();
  } else if (!migrated && circuit_.qp.attributes().path_mig_state == IBV_MIG_REARM) {
    circuit_.qp.arm();
  }
}

bool Endpoint::is_in_partition(const wire::Bth& bth) const {
  if (wire::may_communicate(bth.pkey, circuit_.pkey())) [[likely]]
    return true;
  VERBENA_TRACE(trace::Topic::completion,
                "QP {:#x}: dropped a packet: its P_Key {:#x} does not match the QP's {:#x}; put "
                "both QPs in one partition",
                raw(number()), raw(bth.pkey), raw(circuit_.pkey()));
  return false;
}

// A lossless requester runs no timer, so it has to be told that its answer will never come.
void Endpoint::stop_responding() {
  if (receiver_.abandon_fetches() && circuit_.path() != nullptr) {
    circuit_.path()->bounce(circuit_.destination(), number());
  }
}

void Endpoint::hang_up() {
  if (std::exchange(holds_ack_, false)) receiver_.respond(circuit_);
  if (receiver_.owes_response() && circuit_.path() != nullptr) {
    circuit_.path()->bounce(circuit_.destination(), number());
  }
  circuit_.disconnect(false);
}

bool Endpoint::receive(const Packet& packet) {
  const wire::Headers& headers = packet.headers;
  if (!circuit_.qp.can_receive() || wire::service_of(headers.bth.opcode) != circuit_.service()) {
    return false;
  }
  if (!is_in_partition(headers.bth)) return false;
  if (type() != IBV_QPT_UD) {
    if (!circuit_.is_from_peer(packet)) return false;
    if (circuit_.has_alternate()) [[unlikely]]
      follow_peer(headers.bth.migrated);
    silent_rounds_ = 0;
    if (!std::exchange(heard_from_peer_, true) && state() == IBV_QPS_RTR) {
      circuit_.qp.report(IBV_EVENT_COMM_EST);
    }
  }
  if (headers.has(wire::trait::response)) {
    requester_.on_response(circuit_, packet);
  } else {
    receiver_.on_request(circuit_, packet);
  }
  return true;
}

void Endpoint::advance() { send_all(true); }

bool Endpoint::advance_and_await_reply() {
  awaits_reply_ = !circuit_.is_lossless() && receiver_.owes_only_an_ack();
  const bool holds = awaits_reply_ && prompt_replies_ == replies_to_trust;
  send_all(!holds);
  holds_ack_ = holds && receiver_.owes_only_an_ack();
  return awaits_reply_;
}

void Endpoint::stop_awaiting_reply() {
  if (std::exchange(awaits_reply_, false)) prompt_replies_ = 0;
  if (holds_ack_) advance();
}

void Endpoint::send_all(bool with_responses) try {
  // A link can join packets only if the shortest comes last.
  if (std::exchange(holds_ack_, false)) [[unlikely]]
    requester_.transmit(circuit_);
  if (with_responses) receiver_.respond(circuit_);
  requester_.transmit(circuit_);
  circuit_.flush();

  verbs::QueuePair& qp = circuit_.qp;
  if (qp.has_overrun() && state() != IBV_QPS_ERR) [[unlikely]] {
    qp.report(IBV_EVENT_QP_FATAL);
    circuit_.fail();
  }
  if (owes_drained_event_ && state() == IBV_QPS_SQD && requester_.is_idle(circuit_)) {
    owes_drained_event_ = false;
    qp.report(IBV_EVENT_SQ_DRAINED);
  }
  // A deadline that moves later costs nothing: the timer fires early, and is set again then.
  if (requester_.deadline() < wake_at_) {
    wake_at_ = requester_.deadline();
    circuit_.host.wake_at(number(), wake_at_);
  }
} catch (const std::bad_alloc&) {
  // The requests have been taken, so only their completions can report it.
  trace::tell_user("out of memory: a QP has gone to the error state");
  circuit_.qp.report(IBV_EVENT_QP_FATAL);
  circuit_.fail();
}

void Endpoint::resume() {
  circuit_.unblock();
  advance();
}

void Endpoint::on_timer(Time now) {
  wake_at_ = never;
  if (circuit_.is_armed() && !circuit_.peer_died() && requester_.is_out_of_retries(now)) migrate();
  requester_.on_timer(circuit_, now);
  advance();
}

unsigned Endpoint::count_silent_round() {
  if (!circuit_.is_reliable() || state() != IBV_QPS_RTS || !is_linked_to(0)) return 0;
  if (silent_rounds_ != UINT8_MAX) ++silent_rounds_;
  return silent_rounds_;
}

// A responder acknowledges a write that it has seen before, and does not carry it out.
void Endpoint::probe() {
  wire::Headers headers{.bth = {.ack_request = true}};
  circuit_.send(wire::Operation::write_only, requester_.last_acknowledged(), headers, {});
  circuit_.flush();
}

void Endpoint::give_up_on_peer() {
  if (heard_from_peer_ && state() == IBV_QPS_RTS) fail(IBV_EVENT_QP_FATAL);
}

void Endpoint::fail(std::optional<ibv_event_type> event) {
  if (event) circuit_.qp.report(*event);
  stop_responding();
  circuit_.fail();
}

void Endpoint::renew_path() {
  if (circuit_.path() == nullptr) return;
  circuit_.disconnect(false);
  circuit_.aim_at(circuit_.route(), circuit_.destination());
  advance();
}

bool Endpoint::is_linked_to(std::uint64_t peer) const {
  return circuit_.path() != nullptr && circuit_.path()->traits().peer == peer;
}

void Endpoint::on_bounce(std::uint64_t peer, Qpn responder) {
  if (!is_linked_to(peer) || responder != circuit_.destination()) return;
  requester_.on_bounce();
  advance();
}

void Endpoint::on_peer_died(std::uint64_t peer) {
  if (!is_linked_to(peer)) return;
  circuit_.disconnect(true);
  on_timer(circuit_.host.now());
}

}  // namespace verbena::transport
