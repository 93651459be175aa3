#include "report/framing.h"

#include <linux/if_ether.h>
#include <netinet/in.h>

#include "wire/ip.h"

namespace verbena::report {
namespace {

using wire::size_of;

Bytes after(Bytes bytes, std::size_t count) { return bytes.subspan(std::min(count, bytes.size())); }

/// Follows an EtherType through any VLAN tags. Empty unless it leads to IP.
Bytes by_ether_type(Bytes type, Bytes rest) {
  for (; type.size() >= 2; type = after(rest, 2), rest = after(rest, 4)) {
    const unsigned protocol = type[0] << 8 | type[1];
    if (protocol == ETH_P_IP || protocol == ETH_P_IPV6) return rest;
    if (protocol != ETH_P_8021Q && protocol != ETH_P_8021AD && protocol != ETH_P_QINQ1) break;
  }
  return {};
}

Bytes ip_packet_of(const Frame& frame) {
  const Bytes bytes = frame.bytes;
  switch (frame.framing) {
    case Framing::ethernet: return by_ether_type(after(bytes, 12), after(bytes, 14));
    case Framing::linux_cooked: return by_ether_type(after(bytes, 14), after(bytes, 16));
    case Framing::linux_cooked_2: return by_ether_type(bytes, after(bytes, 20));
    case Framing::bsd_loopback: return after(bytes, 4);
    case Framing::raw_ip: break;
  }
  return bytes;
}

/// Notes the addresses, and returns the UDP datagram if there is one.
Bytes datagram_of(Bytes ip, Packet& packet) {
  if (const auto v4 = wire::decode<wire::Ipv4>(ip); v4 && v4->version == 4) {
    if (v4->protocol != wire::udp_protocol || v4->fragment_offset != 0 || v4->header_words < 5)
      return {};
    packet.source = Gid::from_ipv4(htobe32(v4->source));
    packet.destination = Gid::from_ipv4(htobe32(v4->destination));
    return after(ip, v4->header_words * 4);
  }
  const auto v6 = wire::decode<wire::Ipv6>(ip);
  if (!v6 || v6->version != 6) return {};
  packet.source = v6->source;
  packet.destination = v6->destination;
  std::uint8_t next = v6->next_header;
  Bytes rest = after(ip, size_of<wire::Ipv6>);
  while (rest.size() >= 2 &&
         (next == IPPROTO_HOPOPTS || next == IPPROTO_ROUTING || next == IPPROTO_DSTOPTS)) {
    next = rest[0];
    rest = after(rest, 8 + rest[1] * 8);
  }
  return next == wire::udp_protocol ? rest : Bytes{};
}

}  // namespace

std::optional<Packet> unframe(const Frame& frame) {
  Packet packet{.time = frame.time};
  const Bytes datagram = datagram_of(ip_packet_of(frame), packet);
  const auto udp = wire::decode<wire::Udp>(datagram);
  constexpr std::size_t wrapping = size_of<wire::Udp> + wire::icrc_size;
  if (!udp || udp->destination_port != wire::roce_udp_port ||
      udp->length < wrapping + size_of<wire::Bth>)
    return std::nullopt;

  // The UDP length still tells the size of a packet that the capture cut or the link padded.
  const std::size_t size = udp->length - wrapping;
  Bytes transport = after(datagram, size_of<wire::Udp>);
  transport = transport.first(std::min(size, transport.size()));
  wire::Headers headers{};
  const std::size_t header_size = wire::decode_headers(transport, headers);
  packet.opcode = headers.bth.opcode;
  if (header_size == 0) {
    packet.is_cut = transport.size() < std::min(size, wire::header_size(headers.bth.opcode));
    return packet;
  }
  packet.headers = headers;
  packet.payload_size = size - std::min(size, header_size + headers.bth.pad);
  packet.payload = after(transport, header_size);
  packet.payload = packet.payload.first(std::min(packet.payload_size, packet.payload.size()));
  return packet;
}

}  // namespace verbena::report
