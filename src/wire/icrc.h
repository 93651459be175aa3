#pragma once

// RoCEv2's invariant CRC. It covers the IP, UDP and transport headers and the payload, with every
// field that a router may change set to ones.

#include "wire/ip.h"

namespace verbena::wire {

/// What the ICRC covers of the IP and UDP headers, apart from their lengths and constants.
struct Envelope {
  Gid source, destination;
  std::uint16_t source_port = roce_udp_port;
  std::uint16_t identification = 0;  ///< IPv4 only.
};

inline constexpr std::size_t smallest_packet = 12 + icrc_size;

// In each of these, `packet` runs from the BTH to the ICRC and holds `smallest_packet` or more.

/// Writes the ICRC into the last four bytes.
void seal(const Envelope& envelope, MutableBytes packet);

/// A UDP socket does not show the IPv4 identification, so the envelope's is only a guess. If it is
/// wrong, an ICRC is accepted that fits some other, which leaves 16 bits of checking.
bool is_intact(const Envelope& envelope, Bytes packet);

}  // namespace verbena::wire
