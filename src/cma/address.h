#pragma once

#include <cstdint>
#include <string>

#include "wire/ids.h"

namespace verbena::cma {

/// The values of `rdma_port_space`.
enum class PortSpace : std::uint16_t { ipoib = 0x0002, tcp = 0x0106, udp = 0x0111, ib = 0x013f };

enum class Family : std::uint8_t { none, ipv4, ipv6, ib };

/// One end of a connection. It holds no pointer, so it may live in shared memory.
struct Address {
  /// An IPv6 address or a GID, or an IPv4 address mapped into IPv6.
  Gid host;
  /// The index of the network device, for a link-local IPv6 address.
  std::uint32_t scope = 0;
  std::uint16_t port = 0;
  Family family = Family::none;

  /// An IP address, with the family that its form implies.
  static Address ip(const Gid& host, std::uint16_t port = 0, std::uint32_t scope = 0);
  static Address wildcard(Family family);
  static Address loopback(Family family);

  bool is_wildcard() const;
  bool is_loopback() const;
  /// The kernel's port rules treat a loopback address like a wildcard.
  bool is_any() const { return is_wildcard() || is_loopback(); }
  bool is_link_local() const { return family == Family::ipv6 && host.is_link_local(); }
  bool same_host(const Address& other) const;

  bool operator==(const Address&) const = default;
};

/// "192.0.2.1:7174", "[fe80::1%2]:7174" or "[gid fe80::1]:7174".
std::string to_string(const Address& address);
const char* to_string(PortSpace space);

}  // namespace verbena::cma
