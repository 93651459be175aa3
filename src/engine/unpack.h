#pragma once

// How each link reads a packet. The bytes are a peer's, and may be anything.

#include "net/management.h"
#include "node/ring.h"
#include "transport/path.h"

namespace verbena::engine {

/// What a ring's record says of its sender.
inline std::uint32_t tag_of(Qpn source, const verbs::Route& route) {
  return raw(source) << 8 | route.path_mtu;
}

/// False for a record that is no packet. `route` is room for a datagram's.
[[gnu::always_inline]] inline bool unpack_record(const node::RingReader::Record& record,
                                                 transport::Packet& packet, verbs::Route& route) {
  const std::size_t size = wire::decode_headers(record.head, packet.headers);
  const bool datagram = packet.headers.has(wire::trait::deth);
  if (size == 0 || record.head.size() != size + (datagram ? sizeof route : 0)) return false;
  if (datagram) {
    std::memcpy(&route, &record.head[size], sizeof route);
    route.has_grh = bytes_of(route.has_grh)[0] != 0;
  }
  packet.route = datagram ? &route : nullptr;
  packet.source = Qpn{record.tag >> 8};
  packet.path_mtu = record.tag & 0xff;
  packet.payload = record.payload;
  return true;
}

/// False unless the bytes, without their ICRC, are a packet that may come by `route`.
[[gnu::always_inline]] inline bool unpack_udp(Bytes bytes, const verbs::Route& route,
                                              transport::Packet& packet) {
  const wire::Bth& bth = packet.headers.bth;
  const std::size_t header_size = wire::decode_headers(bytes, packet.headers);
  const std::size_t rest = bytes.size() - header_size;
  if (header_size == 0 || !net::is_admissible(bth) || rest % 4 != 0 || rest < bth.pad ||
      (rest != 0 && !packet.headers.has(wire::trait::payload)) ||
      (bth.dest_qp == multicast_qpn) != route.global.destination.is_multicast()) [[unlikely]] {
    return false;
  }
  packet.route = &route;
  packet.payload = bytes.subspan(header_size, rest - bth.pad);
  return true;
}

}  // namespace verbena::engine
