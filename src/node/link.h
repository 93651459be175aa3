#pragma once

#include <array>
#include <atomic>

#include "node/direct.h"
#include "node/ring.h"

namespace verbena::node {

/// Everything that one process sends to another. The sender creates it, dials the receiver, and
/// passes it with a Hello. Two processes that talk both ways have two, so neither ever waits for
/// the other to agree.
struct LinkMemory {
  static constexpr unsigned lane_count = 4;

  /// A bit for each lane that has been written, so that the others' pages stay untouched.
  std::atomic<std::uint32_t> lanes_in_use;
  /// What the receiver may do to the sender's memory.
  GrantTable grants;
  RingMemory messages;
  /// QPs' packets: the tag is the sending QP, and the head is the transport headers as on the
  /// wire, followed for a datagram by its verbs::Route.
  std::array<RingMemory, lane_count> lanes;
};

struct Hello {
  std::uint64_t member;
};

/// The tag of a record in LinkMemory::messages.
enum class MessageKind : std::uint32_t { management = 1, bounce };

struct Bounce {
  Qpn requester, responder;
};

}  // namespace verbena::node
