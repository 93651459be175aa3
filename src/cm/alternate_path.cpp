// Loading an alternate path into an established connection (LAP and APR), and moving to it.

#include "cm/fields.h"
#include "cm/manager.h"

namespace verbena::cm {
namespace {

// Our successive LAPs count up in the high half of the transaction ID, which lets the receiver
// tell a late copy of an earlier one from a new proposal.
constexpr std::uint64_t lap_tid_step = std::uint64_t{1} << 32;

bool is_earlier_lap(std::uint64_t tid, std::uint64_t latest) {
  constexpr std::uint64_t remembered_laps = 1024;
  const std::uint64_t behind = latest - tid;
  return behind != 0 && behind % lap_tid_step == 0 && behind / lap_tid_step <= remembered_laps;
}

}  // namespace

Connection::Alternate& Connection::alternate() {
  if (!alternate_) alternate_ = std::make_unique<Alternate>();
  return *alternate_;
}

const wire::PathRecord* Connection::alternate_path() const {
  return alternate_ && alternate_->loaded ? &*alternate_->loaded : nullptr;
}

bool Connection::owes_apr() const {
  return state_ == State::established &&
         (lap_state_ == LapState::lap_received || lap_state_ == LapState::mra_lap_sent);
}

bool Connection::awaits_apr() const {
  return state_ == State::established &&
         (lap_state_ == LapState::lap_sent || lap_state_ == LapState::mra_lap_received);
}

Result<> Connection::propose_alternate(const wire::PathRecord& path, Bytes private_data, Time now) {
  if (state_ != State::established) return wrong_state("load an alternate path");
  if (passive_) return fail(EINVAL, "only the side that connected can load an alternate path");
  if (owes_apr() || awaits_apr()) return fail(EINVAL, "an alternate path is already being loaded");
  wire::Lap lap{local_id_, remote_id_, remote_qpn_, our_timeout_};
  TRY(set_private_data(lap, private_data));
  state_path(lap, path, manager_.config_.ack_delay);
  Alternate& slot = alternate();
  slot.proposed = path;
  slot.tid = (slot.tid == 0 ? tid_ : slot.tid) + lap_tid_step;
  slot.answer.reset();
  lap_state_ = LapState::lap_sent;
  send_reliably(wire::make_cm_mad(slot.tid, lap), now);
  return {};
}

bool Connection::on(const Arrival& arrival, const wire::Lap& lap) {
  if (state_ != State::established || awaits_apr()) return false;
  const std::uint64_t tid = arrival.header.tid;
  if (lap.remote_qpn != local_qpn_) {
    send_once(
        wire::make_cm_mad(tid, wire::Apr{local_id_, remote_id_, 0, wire::AprStatus::invalid_qpn}));
    return true;
  }
  const wire::PathRecord path = stated_path(lap, arrival.from, path_);
  Alternate& slot = alternate();
  if (owes_apr() || slot.answer) {
    if (is_earlier_lap(tid, slot.tid)) return duplicate(lap.attribute);
    if (tid == slot.tid && path == slot.proposed) {
      if (slot.answer) {
        send_once(wire::make_cm_mad(tid, *slot.answer));
      } else {
        send_mra(wire::Answered::other);
      }
      return duplicate(lap.attribute);
    }
    if (owes_apr()) return false;
  }
  slot.proposed = path;
  slot.tid = tid;
  slot.answer.reset();
  lap_state_ = LapState::lap_received;
  const auto status =
      manager_.handler_.on_alternate_proposed(*this, path, lap.private_data, arrival.now);
  if (status && owes_apr()) send_apr({.status = *status});
  return true;
}

Result<> Connection::answer_alternate(wire::AprStatus status, Bytes private_data) {
  if (!owes_apr()) return fail(EINVAL, "the peer has proposed no alternate path");
  wire::Apr apr{.status = status};
  TRY(set_private_data(apr, private_data));
  send_apr(apr);
  return {};
}

void Connection::send_apr(wire::Apr apr) {
  apr.local_id = local_id_;
  apr.remote_id = remote_id_;
  alternate_->answer = apr;
  if (apr.status == wire::AprStatus::loaded) alternate_->loaded = alternate_->proposed;
  lap_state_ = LapState::idle;
  send_once(wire::make_cm_mad(alternate_->tid, apr));
}

bool Connection::on(const Arrival& arrival, const wire::Apr& apr) {
  if (!awaits_apr() || arrival.header.tid != alternate_->tid) return false;
  send_.reset();
  if (apr.status == wire::AprStatus::loaded) alternate_->loaded = alternate_->proposed;
  lap_state_ = LapState::idle;
  manager_.handler_.on_alternate_answer(*this, apr, arrival.now);
  return true;
}

Result<> Connection::migrate() {
  if (state_ != State::established) return wrong_state("migrate");
  if (alternate_path() == nullptr) return fail(EINVAL, "no alternate path is loaded");
  if (owes_apr() || awaits_apr()) return fail(EINVAL, "an alternate path is still being loaded");
  const std::uint64_t service_id = path_.service_id;
  path_ = *std::exchange(alternate_->loaded, std::nullopt);
  path_.service_id = service_id;
  address_ = mad::Address::along(path_, address_.device, address_.peer);
  // The ledger's record has the address.
  enter(State::established);
  return {};
}

}  // namespace verbena::cm
