#pragma once

// Reads RoCEv2 packets from a capture with Ethernet framing. Link the test with `pcap`.

#include <pcap/pcap.h>

#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "wire/ip.h"
#include "wire/mad.h"
#include "wire/packet.h"

namespace verbena::testing {

struct CapturedPacket {
  Gid source, destination;
  /// From the IP header to the ICRC.
  std::vector<std::uint8_t> datagram;
  std::size_t transport_offset = 0;

  /// From the BTH up to the ICRC, without it.
  Bytes transport() const {
    return Bytes{datagram}.first(datagram.size() - wire::icrc_size).subspan(transport_offset);
  }

  /// Empty unless the packet is for the management QP.
  std::optional<wire::Mad> mad() const {
    wire::Headers headers{};
    const Bytes payload = transport().subspan(wire::decode_headers(transport(), headers));
    if (headers.bth.dest_qp != management_qpn || payload.size() != wire::mad_size) return {};
    wire::Mad mad;
    std::ranges::copy(payload, mad.begin());
    return mad;
  }
};

inline CapturedPacket parse_datagram(Bytes ip) {
  CapturedPacket packet{.datagram{ip.begin(), ip.end()}};
  if (const auto v4 = wire::decode<wire::Ipv4>(ip).value(); v4.version == 4) {
    packet.source = Gid::from_ipv4(htobe32(v4.source));
    packet.destination = Gid::from_ipv4(htobe32(v4.destination));
    packet.datagram.resize(v4.total_length);
    packet.transport_offset = wire::size_of<wire::Ipv4> + wire::size_of<wire::Udp>;
  } else {
    const auto v6 = wire::decode<wire::Ipv6>(ip).value();
    packet.source = v6.source;
    packet.destination = v6.destination;
    packet.transport_offset = wire::size_of<wire::Ipv6> + wire::size_of<wire::Udp>;
  }
  return packet;
}

inline std::vector<CapturedPacket> read_capture(const std::string& path) {
  constexpr std::size_t ethernet_header_size = 14;
  std::array<char, PCAP_ERRBUF_SIZE> error{};
  const std::unique_ptr<pcap_t, decltype(&pcap_close)> file{
      pcap_open_offline(path.c_str(), error.data()), pcap_close};
  if (!file) throw std::runtime_error(error.data());

  std::vector<CapturedPacket> packets;
  pcap_pkthdr* header = nullptr;
  const std::uint8_t* frame = nullptr;
  while (pcap_next_ex(file.get(), &header, &frame) == 1) {
    packets.push_back(parse_datagram(Bytes{frame, header->caplen}.subspan(ethernet_header_size)));
  }
  return packets;
}

}  // namespace verbena::testing
