#include "cma/address.h"

#include <fmt/core.h>

namespace verbena::cma {

Address Address::ip(const Gid& host, std::uint16_t port, std::uint32_t scope) {
  return {host, host.is_link_local() ? scope : 0, port,
          host.is_ipv4() ? Family::ipv4 : Family::ipv6};
}

Address Address::wildcard(Family family) {
  return {.host = family == Family::ipv4 ? Gid::from_ipv4(0) : Gid{}, .family = family};
}

Address Address::loopback(Family family) {
  Address address = wildcard(family);
  if (family == Family::ipv4) address.host.bytes[12] = 127;
  address.host.bytes[15] = 1;
  return address;
}

bool Address::is_wildcard() const {
  return family == Family::ipv4 ? host.ipv4() == 0 : host.is_zero();
}

bool Address::is_loopback() const {
  return host.is_loopback() && host.is_ipv4() == (family == Family::ipv4);
}

bool Address::same_host(const Address& other) const {
  return family == other.family && host == other.host && (!is_link_local() || scope == other.scope);
}

std::string to_string(const Address& address) {
  const std::string host = to_string(address.host);
  switch (address.family) {
    case Family::none: break;
    case Family::ipv4: return fmt::format("{}:{}", host, address.port);
    case Family::ipv6:
      return address.scope != 0 ? fmt::format("[{}%{}]:{}", host, address.scope, address.port)
                                : fmt::format("[{}]:{}", host, address.port);
    case Family::ib: return fmt::format("[gid {}]:{}", host, address.port);
  }
  return "no address";
}

const char* to_string(PortSpace space) {
  switch (space) {
    case PortSpace::ipoib: return "IPoIB";
    case PortSpace::tcp: return "TCP";
    case PortSpace::udp: return "UDP";
    case PortSpace::ib: return "IB";
  }
  return "unknown";
}

}  // namespace verbena::cma
