#include "sim/network.h"

#include "cm/routing.h"
#include "wire/packet.h"

namespace verbena::sim {
namespace {

std::string describe_cm(const wire::Mad& mad) {
  const wire::CmAttribute message{wire::header_of(mad).attribute};
  const auto rej = wire::body_of<wire::Rej>(mad);
  return fmt::format("{}{} {:#x} -> {:#x}", wire::name(message),
                     message == rej.attribute ? fmt::format("({})", raw(rej.reason)) : "",
                     raw(rej.local_id), raw(cm::recipient_of(mad).value_or(cm::CommId{})));
}

std::string describe_content(const Packet& packet) {
  switch (packet.kind) {
    case Packet::Kind::mad: return describe_cm(packet.mad());
    case Packet::Kind::peer_gone: return "news of a death";
    case Packet::Kind::room: return fmt::format("room for QP {:#x}", raw(packet.qpn));
    case Packet::Kind::bounce: return fmt::format("a bounce for QP {:#x}", raw(packet.qpn));
    case Packet::Kind::sa: {
      const auto header = wire::decode_at<wire::MadHeader>(packet.bytes.data());
      return fmt::format("SA method {:#x}, attribute {:#x}, status {:#x}, TID {:#x}",
                         raw(header.method), header.attribute, header.status, header.tid);
    }
    case Packet::Kind::data: break;
  }
  wire::Headers headers;
  decode_headers(packet.bytes, headers);
  return fmt::format("opcode {:#x}, PSN {:#x}, AETH kind {}, QP {:#x} -> {:#x}",
                     raw(headers.bth.opcode), headers.bth.psn.value(), raw(headers.aeth.kind),
                     raw(packet.from.remote_qpn), raw(packet.qpn));
}

}  // namespace

void Network::send(Packet packet) {
  Random& random = run_.random;
  if (packet.from.is_local()) {
    if (packet.kind == Packet::Kind::mad && random.chance(faults.local_loss)) return lose(packet);
    last_local_arrival_ = std::max(last_local_arrival_, run_.now + run_.up_to(100us));
    in_flight_.emplace(last_local_arrival_, std::move(packet));
    return;
  }
  const auto cut = cuts_.find({packet.from.remote_gid, packet.from.local_gid});
  if ((cut != cuts_.end() && run_.now < cut->second) || random.chance(faults.loss)) {
    return lose(packet);
  }
  const auto arrival = [&] { return run_.now + run_.up_to(faults.delay); };
  while (random.chance(faults.repetition)) in_flight_.emplace(arrival(), packet);
  in_flight_.emplace(arrival(), std::move(packet));
}

void Network::heal() {
  faults = {};
  cuts_.clear();
}

void Network::lose(const Packet& packet) {
  ++run_.tally["packets lost"];
  if (run_.verbose) run_.log("lost: {}", describe(packet));
  if (packet.kind == Packet::Kind::data) ++data_losses_[packet.sender];
  if (packet.kind != Packet::Kind::mad) return;
  const wire::Mad mad = packet.mad();
  if (const auto recipient = cm::recipient_of(mad)) {
    ++losses_[{wire::CmAttribute{wire::header_of(mad).attribute}, *recipient}];
  }
}

int Network::losses(const End& sender) const {
  const auto found = data_losses_.find(&sender);
  return found == data_losses_.end() ? 0 : found->second;
}

int Network::losses(wire::CmAttribute message, cm::CommId recipient) const {
  const auto found = losses_.find({message, recipient});
  return found == losses_.end() ? 0 : found->second;
}

std::string describe(const Packet& packet) {
  const std::string sender = packet.from.is_local()
                                 ? fmt::format("process {}", raw(packet.from.peer))
                                 : to_string(packet.from.remote_gid);
  return fmt::format("{} from {} to {}", describe_content(packet), sender,
                     to_string(packet.from.local_gid));
}

}  // namespace verbena::sim
