#include "wire/ip.h"

#include <bit>

#include "wire/packet.h"

namespace verbena::wire {

namespace {

constexpr std::size_t ipv4_offset_in_grh = grh_size - size_of<Ipv4>;

}  // namespace

Ipv4 ipv4_header(const GlobalRoute& route, std::size_t transport_size) {
  return {.traffic_class = route.traffic_class,
          .total_length = static_cast<std::uint16_t>(size_of<Ipv4> + size_of<Udp> + transport_size),
          .time_to_live = route.hop_limit,
          .source = be32toh(route.source.ipv4()),
          .destination = be32toh(route.destination.ipv4())};
}

Ipv6 ipv6_header(const GlobalRoute& route, std::size_t transport_size) {
  return {.traffic_class = route.traffic_class,
          .flow_label = route.flow_label,
          .payload_length = static_cast<std::uint16_t>(size_of<Udp> + transport_size),
          .hop_limit = route.hop_limit,
          .source = route.source,
          .destination = route.destination};
}

std::uint16_t checksum_of(Ipv4 header) {
  header.checksum = 0;
  const auto bytes = encode(header);
  std::uint32_t sum = 0;
  for (std::size_t i = 0; i < bytes.size(); i += 2) sum += bytes[i] << 8 | bytes[i + 1];
  sum = (sum & 0xffff) + (sum >> 16);
  return static_cast<std::uint16_t>(~(sum + (sum >> 16)));
}

Grh encode_grh(const GlobalRoute& route, std::size_t transport_size) {
  if (!route.destination.is_ipv4()) return encode(ipv6_header(route, transport_size));
  Ipv4 header = ipv4_header(route, transport_size);
  header.checksum = checksum_of(header);
  Grh grh{};
  encode_over_zeros(header, grh.data() + ipv4_offset_in_grh);
  return grh;
}

std::optional<GlobalRoute> decode_grh(const Grh& grh) {
  const auto v6 = decode_at<Ipv6>(grh.data());
  const auto v4 = decode_at<Ipv4>(grh.data() + ipv4_offset_in_grh);
  // Adapters leave the bytes before an IPv4 header undefined, so both versions can seem to match.
  const bool sound_v4 = v4.header_words == 5 && v4.checksum == checksum_of(v4);
  if (v4.version == 4 && (v6.version != 6 || sound_v4)) {
    return GlobalRoute{Gid::from_ipv4(htobe32(v4.source)), Gid::from_ipv4(htobe32(v4.destination)),
                       0, v4.traffic_class, v4.time_to_live};
  }
  if (v6.version != 6) return std::nullopt;
  return GlobalRoute{v6.source, v6.destination, v6.flow_label, v6.traffic_class, v6.hop_limit};
}

std::uint32_t rdma_mtu_within(std::uint32_t link_mtu) {
  // The same allowance as the kernel's, so that both ends of a link choose the same MTU.
  constexpr std::uint32_t overhead =
      grh_size + size_of<Udp> + size_of<Bth> + size_of<XrcEth> + size_of<AtomicEth> + icrc_size;
  return std::bit_floor(std::clamp(link_mtu, 256 + overhead, 4096 + overhead) - overhead);
}

}  // namespace verbena::wire
