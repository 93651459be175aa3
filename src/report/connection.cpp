#include "report/connection.h"

namespace verbena::report {
namespace {

// `tcpdump -i any` captures a packet once for each stacked device that it crosses. Nothing is
// really sent again so soon.
constexpr Duration message_echo = 1ms;
constexpr Duration data_echo = 50us;

constexpr std::size_t steps_for_data = 32;
constexpr std::size_t steps_for_trouble = 56;
constexpr std::size_t steps_for_messages = 80;

std::size_t room_for(const Step& step) {
  if (step.kind == Step::Kind::message) return steps_for_messages;
  return step.kind == Step::Kind::nak || step.is_repeat ? steps_for_trouble : steps_for_data;
}

}  // namespace

Sightings* Connection::sightings_of(Side from, wire::CmAttribute attribute) {
  using enum wire::CmAttribute;
  End& sender = end(from);
  switch (attribute) {
    case req:
    case rep:
    case sidr_req:
    case sidr_rep: return &sender.opening;
    case mra: return &sender.mra;
    case rtu: return &sender.rtu;
    case rej: return &sender.rej;
    case dreq: return &sender.dreq;
    case drep: return &sender.drep;
    default: return nullptr;
  }
}

bool Connection::saw_message(Side from, wire::CmAttribute attribute, Duration time,
                             std::uint32_t detail) {
  Sightings* seen = sightings_of(from, attribute);
  if (seen != nullptr) {
    if (*seen && abs(time - seen->last) < message_echo) return false;
    if (seen->count++ == 0) seen->first = time;
    seen->last = time;
  }
  last_seen = time;
  add({time, from, Step::Kind::message, static_cast<std::uint8_t>(attribute),
       seen != nullptr && seen->count > 1, detail});
  return true;
}

void Connection::saw_data(Side from, const Packet& packet) {
  last_seen = packet.time;
  if (!service) service = service_of(packet.headers->bth.opcode);
  if (packet.headers->has(wire::trait::response)) {
    saw_response(from, packet);
  } else {
    saw_request(from, packet);
  }
}

void Connection::saw_request(Side from, const Packet& packet) {
  const wire::Headers& headers = *packet.headers;
  const wire::Bth& bth = headers.bth;
  Traffic& traffic = end(from).traffic;
  const bool is_reliable = service == wire::Service::rc || service == wire::Service::xrc;
  const bool is_first = traffic.packets == 0;
  if (!is_first && bth.psn == traffic.previous_psn && !traffic.answered_since_previous &&
      abs(packet.time - traffic.previous_time) < data_echo)
    return;

  const bool is_resent = is_reliable && !is_first && !traffic.highest_psn.precedes(bth.psn);
  ++traffic.packets;
  if (is_resent) {
    ++traffic.resent;
    // A window that is sent again is one attempt, however many packets it has.
    if (!traffic.previous_psn.precedes(bth.psn)) ++traffic.resent_unanswered;
  } else {
    traffic.highest_psn = bth.psn;
    traffic.bytes += headers.has(wire::trait::read) ? headers.reth.length : packet.payload_size;
  }
  traffic.previous_psn = bth.psn;
  traffic.previous_opcode = bth.opcode;
  traffic.previous_time = packet.time;
  traffic.answered_since_previous = false;

  if (!headers.has(wire::trait::first)) return;
  const auto size = headers.has(wire::trait::reth) ? headers.reth.length
                    : headers.has(wire::trait::last)
                        ? static_cast<std::uint32_t>(packet.payload_size)
                        : 0;
  add({packet.time, from, Step::Kind::request, raw(bth.opcode), is_resent, size});
}

void Connection::saw_response(Side from, const Packet& packet) {
  const wire::Headers& headers = *packet.headers;
  Traffic& traffic = end(other(from)).traffic;
  const wire::AckKind answer =
      headers.has(wire::trait::aeth) ? headers.aeth.kind : wire::AckKind::ack;
  traffic.answered_since_previous = true;
  traffic.resent_unanswered = 0;
  traffic.stuck_on_not_ready = answer == wire::AckKind::receiver_not_ready;
  if (answer != wire::AckKind::nak && answer != wire::AckKind::receiver_not_ready) return;

  const std::uint8_t code = answer == wire::AckKind::nak ? headers.aeth.detail : 0;
  const Step step{packet.time, from, Step::Kind::nak, raw(answer), false, code};
  if (!steps.empty() && steps.back().kind == step.kind && steps.back().from == from &&
      steps.back().detail == code && abs(packet.time - steps.back().time) < data_echo)
    return;
  if (answer == wire::AckKind::receiver_not_ready) {
    ++traffic.not_ready_naks;
  } else if (wire::NakCode{code} == wire::NakCode::psn_sequence) {
    ++traffic.sequence_naks;
  } else if (!traffic.fatal_nak) {
    traffic.fatal_nak = wire::NakCode{code};
    if (traffic.packets > 0 && traffic.previous_psn == headers.bth.psn)
      traffic.refused_opcode = traffic.previous_opcode;
  }
  add(step);
}

void Connection::add(const Step& step) {
  const auto looks = [](const Step& s) {
    return std::tie(s.from, s.kind, s.code, s.is_repeat, s.detail);
  };
  const bool is_full = steps.size() >= room_for(step);
  const bool is_like_last =
      !steps.empty() && step.kind == Step::Kind::request && looks(steps.back()) == looks(step);
  if (is_like_last || (is_full && steps.back().kind == Step::Kind::omission)) {
    ++steps.back().count;
  } else {
    steps.push_back(is_full ? Step{.time = step.time, .kind = Step::Kind::omission} : step);
  }
}

}  // namespace verbena::report
