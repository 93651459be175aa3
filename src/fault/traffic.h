#pragma once

// Packets, as rules tell them apart.

#include <optional>
#include <string>
#include <string_view>

#include "wire/cm_codes.h"
#include "wire/mad.h"
#include "wire/opcode.h"

namespace verbena::fault {

/// As the process that has the faults sees it.
enum class Direction { in, out };

/// A bit for each CM message, and for each kind of packet that a QP sends.
using Kinds = std::uint32_t;

Kinds kind_of(wire::Opcode opcode);
/// 0 for a MAD that is no CM message.
Kinds kind_of(const wire::Mad& mad);
/// 0 for an unknown name, which must be in lower case.
Kinds kinds_named(std::string_view name);

struct Traffic {
  Kinds kind = 0;
  Direction direction{};
  /// Its sender has the same faults, and has applied them.
  bool judged_by_sender = false;
  /// The same for a REQ or SIDR_REQ and its repeats. Empty for anything else.
  std::optional<std::uint64_t> request;
};

std::optional<std::uint64_t> request_in(const wire::Mad& mad);
/// The REJ or SIDR_REP that refuses a message for which `request_in` has a value.
wire::Mad rejection_of(const wire::Mad& request, wire::RejectReason reason);

}  // namespace verbena::fault
