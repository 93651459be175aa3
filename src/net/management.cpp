#include "net/management.h"

namespace verbena::net {

namespace {

constexpr wire::Opcode datagram = wire::opcode(wire::Service::ud, wire::Operation::send_only);
constexpr std::size_t management_size = mad_offset + wire::mad_size;

}  // namespace

std::optional<Management> management_in(Bytes packet, const Origin& origin) {
  wire::Headers headers{};
  if (packet.size() != management_size || wire::decode_headers(packet, headers) == 0 ||
      headers.bth.opcode != datagram || headers.bth.dest_qp != management_qpn ||
      !is_admissible(headers.bth) || headers.deth.qkey != management_qkey ||
      origin.route.destination.is_multicast()) {
    return std::nullopt;
  }
  Management found{{.local_gid = origin.route.destination,
                    .remote_gid = origin.route.source,
                    .device = static_cast<std::uint32_t>(origin.device),
                    .remote_qpn = headers.deth.source_qp,
                    .flow_label = origin.route.flow_label,
                    .traffic_class = origin.route.traffic_class}};
  std::ranges::copy(packet.last(wire::mad_size), found.mad.begin());
  return found;
}

wire::Headers management_headers(Qpn destination, Psn psn) {
  return {.bth = {.opcode = datagram, .dest_qp = destination, .psn = psn},
          .deth = {management_qkey, management_qpn}};
}

void add_management(SendBatch& batch, const Outlet& outlet, const mad::Address& to,
                    const wire::Mad& mad, Psn psn) {
  const Flow flow{&outlet,
                  {to.local_gid, to.remote_gid, to.flow_label, to.traffic_class, to.hop_limit}};
  const wire::Headers headers = management_headers(to.remote_qpn, psn);
  std::ranges::copy(mad, wire::encode_headers(headers, batch.reserve(flow, management_size)));
  batch.commit();
}

}  // namespace verbena::net
