// What every exchange of a connection shares: its state, its one pending send, and its end.

#include "cm/manager.h"

namespace verbena::cm {
namespace {

/// Whether the peer would have to be told if this process died.
bool owes_peer(State state) {
  return state != State::idle && state != State::time_wait && state != State::sidr_req_sent;
}

}  // namespace

std::string_view describe(State state) {
  switch (state) {
    case State::idle: return "closed";
    case State::req_sent:
    case State::mra_req_received: return "waiting for the peer to accept";
    case State::req_received:
    case State::mra_req_sent: return "waiting to be accepted";
    case State::rep_received:
    case State::mra_rep_sent: return "accepted, and waiting to be confirmed";
    case State::rep_sent:
    case State::mra_rep_received: return "waiting for the peer to confirm";
    case State::established: return "established";
    case State::dreq_sent: return "disconnecting";
    case State::dreq_received: return "disconnected by the peer";
    case State::time_wait: return "closed, and in time-wait";
    case State::sidr_req_sent: return "waiting for a datagram service's answer";
    case State::sidr_req_received: return "an unanswered request for a datagram service";
  }
  return "in no known state";
}

Connection::Connection(Manager& manager, CommId id, const mad::Address& address)
    : manager_(manager),
      address_(address),
      origin_(address),
      local_id_(id),
      ca_guid_(manager.config_.ca_guid),
      our_timeout_(manager.config_.response_timeout),
      peer_timeout_(manager.config_.response_timeout),
      max_retries_(manager.config_.max_retries),
      service_timeout_(manager.config_.service_timeout) {}

Record Connection::record() const {
  return {address_, tid_, path_.service_id, ca_guid_, local_id_, remote_id_, remote_qpn_, state_};
}

void Connection::enter(State state) {
  if (address_.is_local()) {
    state_ = state;
    return;
  }
  const auto takes_a_slot = [&] { return is_half_open() || state_ == State::sidr_req_received; };
  const bool was_recorded = owes_peer(state_);
  manager_.half_open_ -= takes_a_slot() ? 1 : 0;
  state_ = state;
  manager_.half_open_ += takes_a_slot() ? 1 : 0;

  if (manager_.ledger_ == nullptr) return;
  if (owes_peer(state)) {
    manager_.ledger_->write(record());
  } else if (was_recorded) {
    manager_.ledger_->erase(local_id_);
  }
}

void Connection::finish(State state, Time now, const wire::Mad* last_word) {
  const Duration packets_linger = ib_timeout(ack_timeout_);
  if (last_word != nullptr && remote_id_ != CommId{}) {
    // The peer may miss it, and then repeats itself for as long as it would wait.
    const Duration repeats = patience(peer_timeout_).total() + packets_linger;
    manager_.history_.remember({origin_, remote_id_}, fingerprint_, last_word, repeats, now);
  } else if (passive_) {
    manager_.history_.remember({origin_, remote_id_}, fingerprint_, nullptr, packets_linger, now);
  }
  send_.reset();
  unindex();
  enter(state);
  if (state == State::time_wait && !released_) {
    manager_.time_wait_.schedule(*this, now + packets_linger);
  }
}

void Connection::unindex() {
  manager_.unindex_request(*this);
  manager_.unindex_remote_qpn(*this);
  manager_.unindex_origin(*this);
}

bool Connection::is_peer(const mad::Address& from) const {
  if (Origin{from} == origin_) return true;
  if (from.is_local() || address_.is_local()) {
    return from.is_local() && address_.is_local() && awaits_first_answer();
  }
  if (!alternate_) return false;
  return from.remote_gid == path_.dgid ||
         (alternate_->loaded && from.remote_gid == alternate_->loaded->dgid);
}

bool Connection::duplicate(wire::CmAttribute message) {
  ++manager_.counters_.duplicates[message];
  return true;
}

Failure Connection::wrong_state(std::string_view action) const {
  return fail(EINVAL, "cannot {}: the connection is {}", action, describe(state_));
}

std::uint64_t Connection::fresh_tid() {
  return std::uint64_t{manager_.random_.next()} << 32 | raw(local_id_);
}

mad::Patience Connection::patience(std::uint8_t timeout) const {
  // A peer that states hours must not hold our resources for hours: these are 69 s and 17 s.
  constexpr std::uint8_t longest_timeout = 24, longest_lifetime = 22;
  return {ib_timeout(std::min(timeout, longest_timeout)) +
              2 * ib_timeout(std::min(path_.packet_lifetime, longest_lifetime)),
          max_retries_};
}

void Connection::send_reliably(const wire::Mad& mad, Time now) {
  mad::Patience wait = patience(our_timeout_);
  wait.limit = manager_.config_.connect_timeout;
  ++manager_.counters_.sent[wire::CmAttribute{wire::header_of(mad).attribute}];
  send_ = manager_.agent_.allocate(address_, mad, wait, manager_, this);
  manager_.agent_.post(*send_, now);
}

void Connection::send_once(const wire::Mad& mad) { manager_.send_once(address_, mad); }

}  // namespace verbena::cm
