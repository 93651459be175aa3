#include "mad/agent.h"

namespace verbena::mad {
namespace {

// The low half of a transaction ID is a serial number and then the attempt, so a late response to
// any attempt still finds its send. The kernel overwrites the high half.
constexpr unsigned attempt_bits = 8;
constexpr std::uint32_t serial_mask = ~std::uint32_t{0} >> attempt_bits;

std::uint32_t serial_of(std::uint64_t tid) { return tid >> attempt_bits & serial_mask; }

void stamp(wire::Mad& mad, std::uint32_t serial, std::uint8_t attempt) {
  wire::MadHeader header = wire::header_of(mad);
  header.tid = header.tid >> 32 << 32 | serial << attempt_bits | attempt;
  // Only as far as the ID: an ACM MAD has its record where other classes have reserved bits.
  constexpr std::size_t through_tid = 16;
  std::memcpy(mad.data(), wire::encode(header).data(), through_tid);
}

bool has_response(wire::Method method) {
  return method != wire::Method::send && !wire::is_response(method);
}

bool is_multicast(const Address& address) {
  return address.remote_qpn == multicast_qpn || address.remote_gid.is_multicast();
}

// Within a subnet a MAD need not carry GIDs, and on RoCE it has no LIDs.
bool may_answer(const Address& from, const Address& asked) {
  if (is_multicast(asked)) return true;
  if (from.peer != asked.peer) return false;
  return asked.remote_lid != Lid{} ? from.remote_lid == asked.remote_lid
                                   : from.remote_gid == asked.remote_gid;
}

}  // namespace

Send::Send(Agent& agent, const Address& destination, const wire::Mad& bytes, Patience patience,
           Requester& requester, void* context)
    : to(destination),
      mad(bytes),
      agent_(agent),
      requester_(requester),
      context_(context),
      patience_(patience) {}

Send::~Send() { agent_.finish(*this); }

Agent::Agent(Link& link, Random random, Options options)
    : link_(link),
      random_(random),
      options_(options),
      window_(options.window),
      last_serial_(random_.next()) {}

SendPtr Agent::allocate(const Address& to, const wire::Mad& mad, Patience patience,
                        Requester& requester, void* context) {
  return SendPtr{new Send(*this, to, mad, patience, requester, context)};
}

void Agent::post(Send& send, Time now) {
  finish(send);
  if (queue_.empty() && has_room()) return start(send, now);
  send.stage_ = Send::Stage::queued;
  queue_.push_back(send);
  ++queued_;
}

void Agent::send_once(const Address& to, const wire::Mad& mad) {
  ++counters_.sent;
  link_.transmit(to, mad, {});
}

void Agent::repeat(Send& send) {
  if (send.stage_ == Send::Stage::in_flight) transmit(send);
}

void Agent::extend(Send& send, Duration more, Time now) {
  if (send.stage_ != Send::Stage::in_flight) return;
  send.give_up_at_ = std::max(send.give_up_at_, now + more);
  send.interval_ = send.patience_.timeout;
  schedule_retry(send, now);
}

void Agent::expire_in(Send& send, Duration limit, Time now) {
  if (send.stage_ != Send::Stage::in_flight) return;
  send.give_up_at_ = std::min(send.give_up_at_, now + limit);
  if (send.give_up_at_ < send.deadline()) timers_.schedule(send, send.give_up_at_);
}

bool Agent::receive(const Address& from, Bytes mad, Time now) {
  const auto header = wire::decode<wire::MadHeader>(mad);
  if (!header || !wire::is_response(header->method)) return false;

  const auto found = by_serial_.find(serial_of(header->tid));
  if (found == by_serial_.end() ||
      !(options_.any_responder || may_answer(from, found->second->to)) ||
      wire::header_of(found->second->mad).mad_class != header->mad_class) {
    ++counters_.unmatched;
    return true;
  }
  Send& send = *found->second;
  if (header->status & wire::mad_status::busy) {
    // The send keeps its place, and its next retry is the back-off.
    ++counters_.busy;
    window_ -= window_ / 2;
    return true;
  }
  ++counters_.responses;
  window_ = std::min(window_ + 1, options_.window);
  finish(send);
  start_queued(now);
  send.requester_.on_response(send, from, mad, now);
  return true;
}

Time Agent::deadline() const { return !queue_.empty() && has_room() ? Time{} : timers_.deadline(); }

void Agent::advance(Time now) {
  while (Send* send = timers_.pop_due(now)) {
    if (now >= send->give_up_at_) {
      ++counters_.timeouts;
      finish(*send);
      send->requester_.on_timeout(*send, now);
      continue;
    }
    send->interval_ = std::min(send->interval_ * 2, send->patience_.timeout);
    schedule_retry(*send, now);
    send->requester_.on_retry(*send);
    transmit(*send);
  }
  start_queued(now);
}

void Agent::start_queued(Time now) {
  while (!queue_.empty() && has_room()) {
    Send& send = queue_.front();
    finish(send);
    start(send, now);
  }
}

void Agent::start(Send& send, Time now) {
  if (has_response(wire::header_of(send.mad).method)) {
    std::uint32_t serial = 0;
    while (serial == 0 || !by_serial_.emplace(serial, &send).second) {
      serial = ++last_serial_ & serial_mask;
    }
    send.serial_ = serial;
  }
  send.stage_ = Send::Stage::in_flight;
  ++in_flight_;
  send.attempts_ = 0;
  send.interval_ = std::min(options_.first_retry, send.patience_.timeout);
  send.give_up_at_ = link_.is_lossless(send.to) ? never : now + send.patience_.total();
  schedule_retry(send, now);
  transmit(send);
}

void Agent::transmit(Send& send) {
  ++(send.attempts_ == 0 ? counters_.sent : counters_.retries);
  const bool awaits_response = send.serial_ != 0;
  if (awaits_response) {
    stamp(send.mad, send.serial_, options_.fresh_tid_per_attempt ? send.attempts_ : 0);
  }
  ++send.attempts_;
  link_.transmit(send.to, send.mad, awaits_response ? send.patience_.timeout : Duration{});
}

void Agent::schedule_retry(Send& send, Time now) {
  // A peer may state a timeout of microseconds, which must not become a busy loop.
  constexpr Duration shortest = 1ms;
  send.interval_ = std::max(send.interval_, shortest);
  Duration wait = send.interval_;
  // Early retries are spread by an eighth either way, so that a burst that was lost together is not
  // repeated together.
  if (wait < send.patience_.timeout) wait += wait / 1024 * (int(random_.below(257)) - 128);
  timers_.schedule(send, std::min(now + wait, send.give_up_at_));
}

void Agent::finish(Send& send) {
  switch (std::exchange(send.stage_, Send::Stage::idle)) {
    case Send::Stage::idle: return;
    case Send::Stage::queued: --queued_; return send.queue_hook_.unlink();
    case Send::Stage::in_flight:
      --in_flight_;
      if (send.serial_ != 0) by_serial_.erase(std::exchange(send.serial_, 0));
      return send.cancel_deadline();
  }
}

}  // namespace verbena::mad
