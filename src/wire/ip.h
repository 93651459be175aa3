#pragma once

// The network headers around a RoCEv2 packet, and the 40 bytes in front of a UD receive.

#include "wire/layout.h"

namespace verbena::wire {

inline constexpr std::uint16_t roce_udp_port = 4791;
inline constexpr std::uint8_t udp_protocol = 17;
inline constexpr std::size_t icrc_size = 4;
inline constexpr std::size_t grh_size = 40;

struct Ipv4 {
  std::uint8_t version = 4;
  std::uint8_t header_words = 5;
  std::uint8_t traffic_class = 0;
  std::uint16_t total_length = 0;
  std::uint16_t identification = 0;
  bool dont_fragment = true;
  bool more_fragments = false;
  std::uint16_t fragment_offset = 0;
  std::uint8_t time_to_live = 0;
  std::uint8_t protocol = udp_protocol;
  std::uint16_t checksum = 0;
  std::uint32_t source = 0, destination = 0;
  bool operator==(const Ipv4&) const = default;
};

/// InfiniBand's global route header has the same layout.
struct Ipv6 {
  std::uint8_t version = 6;
  std::uint8_t traffic_class = 0;
  std::uint32_t flow_label = 0;
  std::uint16_t payload_length = 0;
  std::uint8_t next_header = udp_protocol;
  std::uint8_t hop_limit = 0;
  Gid source, destination;
  bool operator==(const Ipv6&) const = default;
};

struct Udp {
  std::uint16_t source_port = roce_udp_port, destination_port = roce_udp_port;
  std::uint16_t length = 0, checksum = 0;
  bool operator==(const Udp&) const = default;
};

// clang-format off
template <> inline constexpr auto layout<Ipv4> = fields(20,
    field(&Ipv4::version, 0, 0, 4),          field(&Ipv4::header_words, 0, 4, 4),
    field(&Ipv4::traffic_class, 1, 0, 8),    field(&Ipv4::total_length, 2, 0, 16),
    field(&Ipv4::identification, 4, 0, 16),  reserved(6, 0, 1),
    field(&Ipv4::dont_fragment, 6, 1, 1),    field(&Ipv4::more_fragments, 6, 2, 1),
    field(&Ipv4::fragment_offset, 6, 3, 13), field(&Ipv4::time_to_live, 8, 0, 8),
    field(&Ipv4::protocol, 9, 0, 8),         field(&Ipv4::checksum, 10, 0, 16),
    field(&Ipv4::source, 12, 0, 32),         field(&Ipv4::destination, 16, 0, 32));
template <> inline constexpr auto layout<Ipv6> = fields(40,
    field(&Ipv6::version, 0, 0, 4),     field(&Ipv6::traffic_class, 0, 4, 8),
    field(&Ipv6::flow_label, 1, 4, 20), field(&Ipv6::payload_length, 4, 0, 16),
    field(&Ipv6::next_header, 6, 0, 8), field(&Ipv6::hop_limit, 7, 0, 8),
    field(&Ipv6::source, 8),            field(&Ipv6::destination, 24));
template <> inline constexpr auto layout<Udp> = fields(8,
    field(&Udp::source_port, 0, 0, 16), field(&Udp::destination_port, 2, 0, 16),
    field(&Udp::length, 4, 0, 16),      field(&Udp::checksum, 6, 0, 16));
// clang-format on

/// What a packet's IP header says, whichever its version. IPv4 has no flow label.
struct GlobalRoute {
  Gid source, destination;
  std::uint32_t flow_label = 0;
  std::uint8_t traffic_class = 0;
  std::uint8_t hop_limit = 0;
  bool operator==(const GlobalRoute&) const = default;
};

/// `transport_size` counts from the BTH to the ICRC, both included. The checksum is left zero.
Ipv4 ipv4_header(const GlobalRoute& route, std::size_t transport_size);
Ipv6 ipv6_header(const GlobalRoute& route, std::size_t transport_size);
/// The value that belongs in the header's checksum field.
std::uint16_t checksum_of(Ipv4 header);

using Grh = std::array<std::uint8_t, grh_size>;

/// An IPv6 header, or 20 zeros and an IPv4 header.
Grh encode_grh(const GlobalRoute& route, std::size_t transport_size);
/// Empty if the bytes hold neither.
std::optional<GlobalRoute> decode_grh(const Grh& grh);

/// The largest RDMA MTU, 256 to 4096 bytes, whose packets fit a link with this IP MTU.
std::uint32_t rdma_mtu_within(std::uint32_t link_mtu);

}  // namespace verbena::wire
