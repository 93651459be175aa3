#pragma once

// The three kinds of UDP socket that carry RoCEv2. All are non-blocking.

#include <netinet/in.h>

#include <optional>

#include "net/interfaces.h"

namespace verbena::net {

/// Socket options from linux/in6.h, which clashes with libc's headers.
inline constexpr int ipv6_flow_info = 11, ipv6_flow_info_send = 33;

/// The kernel lowers this to net.core.rmem_max and wmem_max.
inline constexpr int wanted_buffer_size = 4 << 20;

union SocketAddress {
  sockaddr any;
  sockaddr_in v4;
  sockaddr_in6 v6;

  /// `device` matters only to an IPv6 address that is link-local or multicast.
  static SocketAddress of(const Gid& host, std::uint16_t port, int device);
  Gid host() const;
  std::uint16_t port() const {
    return ntohs(any.sa_family == AF_INET ? v4.sin_port : v6.sin6_port);
  }
  socklen_t size() const { return any.sa_family == AF_INET ? sizeof v4 : sizeof v6; }
};

/// Fails, and says who is likely to be in the way, unless RoCEv2's port is ours to take.
Result<> check_port_is_free(const LocalAddress& address);

/// Joins the sockets that share RoCEv2's port on this address, as the last of them.
Result<Fd> open_shared_port(const LocalAddress& address);

/// Receives what other hosts send to a multicast group, on each device where it then joins. Only a
/// group of link scope is tied to `device`.
Result<Fd> open_group(const Gid& group, const Device& device);
Result<> join_group(const Fd& socket, const Gid& group, const Device& device);

/// Sends from a port of its own, so that ICMP errors come back to the process that caused them.
/// It stays unconnected, which is what makes the IPv4 identification predictable.
struct Outlet {
  Fd socket;
  LocalAddress address;
  std::uint16_t port = 0;
  /// Whether the kernel cuts one long send into packets for us.
  bool segments = false;

  static Result<Outlet> open(const LocalAddress& address);
};

/// A packet of ours that could not be delivered.
struct Bounce {
  Gid destination;
  int error = 0;  ///< ECONNREFUSED if nothing has the port there.
  std::size_t size = 0;
  std::array<std::uint8_t, 320> start;  ///< As much of it as was quoted, from the BTH.
};

/// The outlet's socket reports an error condition while there is one.
std::optional<Bounce> next_bounce(const Outlet& outlet);

}  // namespace verbena::net
