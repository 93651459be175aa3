#include "sim/network.h"

#include "cm/routing.h"

namespace verbena::sim {

void Network::send(const Packet& packet) {
  Random& random = run_.random;
  if (packet.from.is_local()) {
    if (packet.kind == Packet::Kind::mad && random.chance(faults.local_loss)) return lose(packet);
    last_local_arrival_ = std::max(last_local_arrival_, run_.now + run_.up_to(100us));
    in_flight_.emplace(last_local_arrival_, packet);
    return;
  }
  const auto cut = cuts_.find({packet.from.remote_gid, packet.from.local_gid});
  if ((cut != cuts_.end() && run_.now < cut->second) || random.chance(faults.loss)) {
    return lose(packet);
  }
  do {
    in_flight_.emplace(run_.now + run_.up_to(faults.delay), packet);
  } while (random.chance(faults.repetition));
}

void Network::heal() {
  faults = {};
  cuts_.clear();
}

void Network::lose(const Packet& packet) {
  ++run_.tally["packets lost"];
  if (run_.verbose) run_.log("lost: {}", describe(packet));
  if (const auto recipient = cm::recipient_of(packet.mad)) {
    ++losses_[{wire::CmAttribute{wire::header_of(packet.mad).attribute}, *recipient}];
  }
}

int Network::losses(wire::CmAttribute message, cm::CommId recipient) const {
  const auto found = losses_.find({message, recipient});
  return found == losses_.end() ? 0 : found->second;
}

std::string describe(const Packet& packet) {
  const std::string sender = packet.from.is_local()
                                 ? fmt::format("process {}", raw(packet.from.peer))
                                 : to_string(packet.from.remote_gid);
  if (packet.kind == Packet::Kind::peer_gone) return "news that " + sender + " is gone";
  const wire::CmAttribute message{wire::header_of(packet.mad).attribute};
  const auto rej = wire::body_of<wire::Rej>(packet.mad);
  return fmt::format("{}{} {:#x} -> {:#x} from {} to {}", wire::name(message),
                     message == rej.attribute ? fmt::format("({})", raw(rej.reason)) : "",
                     raw(rej.local_id), raw(cm::recipient_of(packet.mad).value_or(cm::CommId{})),
                     sender, to_string(packet.from.local_gid));
}

}  // namespace verbena::sim
