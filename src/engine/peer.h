#pragma once

#include <atomic>

#include "engine/inbound_link.h"
#include "engine/outbound_link.h"

namespace verbena::engine {

/// Another member of the node, with our link to it and its link to us. Each is set once, when it is
/// first needed, and lasts as long as this object.
struct Peer {
  Peer(node::Member who, node::Doorbell& bell) : member(who), doorbell(bell) {}
  Peer(const Peer&) = delete;
  ~Peer() {
    delete outbound.load();
    delete inbound.load();
  }

  const node::Member member;
  node::Doorbell& doorbell;
  std::atomic<OutboundLink*> outbound{nullptr};
  std::atomic<InboundLink*> inbound{nullptr};
  std::atomic<bool> dead{false};
};

}  // namespace verbena::engine
