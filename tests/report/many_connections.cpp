// many_connections COUNT: writes a capture of so many rejected connections to standard output.

#include <pcap/pcap.h>

#include <cstdlib>

#include "wire/cm.h"
#include "wire/ip.h"
#include "wire/packet.h"

namespace verbena {
namespace {

void dump(pcap_dumper_t* file, const wire::GlobalRoute& route, const wire::Mad& mad) {
  const wire::Headers headers{
      .bth = {.opcode = opcode(wire::Service::ud, wire::Operation::send_only),
              .dest_qp = management_qpn}};
  const std::size_t size = wire::header_size(headers.bth.opcode) + mad.size() + wire::icrc_size;
  std::array<std::uint8_t, 400> frame{};
  std::uint8_t* out = wire::encode_at(wire::ipv4_header(route, size), frame.data());
  out = wire::encode_at(wire::Udp{.length = static_cast<std::uint16_t>(8 + size)}, out);
  const auto length = static_cast<std::uint32_t>(out - frame.data() + size);
  std::ranges::copy(mad, wire::encode_headers(headers, out));
  const pcap_pkthdr header{.caplen = length, .len = length};
  pcap_dump(reinterpret_cast<u_char*>(file), &header, frame.data());
}

}  // namespace
}  // namespace verbena

int main(int argc, char** argv) {
  using namespace verbena;
  if (argc != 2) return 2;
  pcap_t* handle = pcap_open_dead(DLT_RAW, UINT16_MAX);
  pcap_dumper_t* file = pcap_dump_fopen(handle, stdout);
  const Gid client = Gid::from_ipv4(htobe32(0xc000'0202));
  const Gid server = Gid::from_ipv4(htobe32(0xc000'0201));
  for (std::uint32_t id = std::strtoul(argv[1], nullptr, 10); id != 0; --id) {
    dump(file, {client, server},
         wire::make_cm_mad(id, wire::Req{.local_id = wire::CommId{id}, .qpn = Qpn{100 + id}}));
    dump(file, {server, client},
         wire::make_cm_mad(
             id, wire::Rej{.remote_id = wire::CommId{id}, .reason = wire::RejectReason::consumer}));
  }
  pcap_dump_close(file);
  pcap_close(handle);
}
