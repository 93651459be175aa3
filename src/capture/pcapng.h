#pragma once

// RoCEv2 packets as the blocks of a pcapng file, in this machine's byte order.

#include <string_view>
#include <vector>

#include "base/time.h"
#include "verbs/payload.h"
#include "wire/ip.h"
#include "wire/packet.h"

namespace verbena::capture {

struct Packet {
  wire::GlobalRoute route;
  const wire::Headers& headers;
  const verbs::Payload& payload;
};

/// Every block starts like this, and ends with its length again.
struct BlockStart {
  std::uint32_t type, length;
};
inline constexpr std::uint32_t section_block = 0x0a0d'0d0a, interface_block = 1, packet_block = 6;

using Buffer = std::vector<std::uint8_t>;

/// One section with one interface, which carries bare IP packets timed in nanoseconds.
Buffer file_header();

/// Fills `block` with the packet behind IP and UDP headers, of which `snap_length` bytes are kept.
void encode(const Packet& packet, Duration since_1970, std::size_t snap_length,
            std::string_view comment, Buffer& block);

}  // namespace verbena::capture
