#include "cma/request_header.h"

namespace verbena::cma {

std::optional<PortSpace> port_space_of(std::uint64_t service_id) {
  for (const PortSpace space : {PortSpace::tcp, PortSpace::udp, PortSpace::ib, PortSpace::ipoib})
    if (service_id == wire::ip_service_id(raw(space), wire::port_of(service_id))) return space;
  return std::nullopt;
}

std::optional<RequestHeader> RequestHeader::read(const cm::Wanted& wanted,
                                                 const mad::Address& from) {
  const std::optional<PortSpace> space = port_space_of(wanted.service_id);
  if (!space) return std::nullopt;
  const std::uint16_t port = wire::port_of(wanted.service_id);
  const auto ip = wire::decode<wire::IpCmHeader>(wanted.private_data);
  // Another host must not reach one address's listener by way of another address.
  if (ip && ip->is_valid() && (from.is_local() || ip->destination() == from.local_gid)) {
    return RequestHeader{{*space, Address::ip(ip->destination(), port, from.device),
                          from.is_local(), from.local_lid},
                         Address::ip(ip->source(), ip->source_port, from.device)};
  }
  return RequestHeader{
      {*space, {from.local_gid, 0, port, Family::ib}, from.is_local(), from.local_lid},
      {.host = from.remote_gid, .family = Family::ib}};
}

std::optional<ListenerQuery> query_of(const wire::Mad& mad, const mad::Address& from) {
  const std::optional<cm::Wanted> wanted = cm::wanted_by(mad);
  const auto header = wanted ? RequestHeader::read(*wanted, from) : std::nullopt;
  return header ? std::optional{header->query} : std::nullopt;
}

}  // namespace verbena::cma
