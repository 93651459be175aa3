#include "fault/traffic.h"

#include <algorithm>

#include "cm/routing.h"

namespace verbena::fault {
namespace {

using wire::CmAttribute;

constexpr Kinds bit_of(CmAttribute message) { return 1U << (raw(message) - raw(CmAttribute::req)); }

constexpr Kinds sends = bit_of(CmAttribute::apr) << 1, writes = sends << 1, reads = sends << 2,
                atomics = sends << 3, acknowledgements = sends << 4;
constexpr Kinds cm_messages = sends - 1;
constexpr Kinds qp_packets = sends | writes | reads | atomics | acknowledgements;

constexpr std::array<std::pair<std::string_view, Kinds>, 8> groups{{
    {"cm", cm_messages},
    {"send", sends},
    {"write", writes},
    {"read", reads},
    {"atomic", atomics},
    {"ack", acknowledgements},
    {"data", qp_packets},
    {"all", cm_messages | qp_packets},
}};

}  // namespace

Kinds kind_of(wire::Opcode opcode) {
  const std::uint16_t has = wire::traits(opcode);
  if ((has & wire::trait::send) != 0) return sends;
  if ((has & wire::trait::write) != 0) return writes;
  if ((has & wire::trait::read) != 0) return reads;
  return (has & wire::trait::atomic) != 0 ? atomics : acknowledgements;
}

Kinds kind_of(const wire::Mad& mad) {
  const auto message = wire::cm_attribute(wire::header_of(mad));
  return message && *message >= CmAttribute::req && *message <= CmAttribute::apr ? bit_of(*message)
                                                                                 : 0;
}

Kinds kinds_named(std::string_view name) {
  for (const auto& [group, kinds] : groups)
    if (name == group) return kinds;
  for (auto number = raw(CmAttribute::req); number <= raw(CmAttribute::apr); ++number) {
    const CmAttribute message{number};
    const auto same = [](char ours, char theirs) {
      return (ours == '_' ? ours : ours - 'A' + 'a') == theirs;
    };
    if (std::ranges::equal(wire::name(message), name, same)) return bit_of(message);
  }
  return 0;
}

std::optional<std::uint64_t> request_in(const wire::Mad& mad) {
  if (!cm::wanted_by(mad)) return std::nullopt;
  const std::uint64_t sender = raw(wire::body_of<wire::Rtu>(mad).local_id);
  return wire::header_of(mad).tid * 31 + sender;
}

wire::Mad rejection_of(const wire::Mad& request, wire::RejectReason reason) {
  const wire::Mad no_listener = *cm::answer_for_nobody(request);
  if (reason == wire::RejectReason::invalid_service_id) return no_listener;
  const wire::MadHeader header = wire::header_of(no_listener);
  if (wire::cm_attribute(header) == CmAttribute::sidr_rep) {
    auto answer = wire::body_of<wire::SidrRep>(no_listener);
    answer.status = wire::SidrStatus::rejected;
    return wire::make_cm_mad(header.tid, answer);
  }
  auto answer = wire::body_of<wire::Rej>(no_listener);
  answer.reason = reason;
  return wire::make_cm_mad(header.tid, answer);
}

}  // namespace verbena::fault
