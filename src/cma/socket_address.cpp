#include "cma/socket_address.h"

#include <endian.h>
#include <infiniband/ib.h>
#include <netinet/in.h>

#include <cstring>

namespace verbena::cma {
namespace {

template <class T>
T read_as(const sockaddr& address) {
  T copy;
  std::memcpy(&copy, &address, sizeof copy);
  return copy;
}

template <class T>
void write_to(sockaddr& out, const T& address) {
  // The caller has room for its family behind the `sockaddr`.
  std::ranges::copy(bytes_of(address), reinterpret_cast<std::uint8_t*>(&out));
}

}  // namespace

Result<SocketAddress> SocketAddress::from(const sockaddr& address) {
  switch (address.sa_family) {
    case AF_INET: {
      const auto in = read_as<sockaddr_in>(address);
      return SocketAddress{Address::ip(Gid::from_ipv4(in.sin_addr.s_addr), be16toh(in.sin_port))};
    }
    case AF_INET6: {
      const auto in = read_as<sockaddr_in6>(address);
      return SocketAddress{
          {Gid::from_bytes(&in.sin6_addr), in.sin6_scope_id, be16toh(in.sin6_port), Family::ipv6},
          be32toh(in.sin6_flowinfo)};
    }
    case AF_IB: {
      const auto in = read_as<sockaddr_ib>(address);
      const std::uint64_t service = be64toh(in.sib_sid);
      const std::uint64_t mask = be64toh(in.sib_sid_mask);
      return SocketAddress{
          {Gid::from_bytes(&in.sib_addr), static_cast<std::uint32_t>(in.sib_scope_id),
           static_cast<std::uint16_t>(service & mask), Family::ib},
          be32toh(in.sib_flowinfo),
          Pkey{be16toh(in.sib_pkey)},
          service,
          mask};
    }
    default:
      return fail(EINVAL, "address family {} is none of AF_INET, AF_INET6 and AF_IB",
                  address.sa_family);
  }
}

void SocketAddress::store(sockaddr& out) const {
  switch (family) {
    case Family::none: out.sa_family = AF_UNSPEC; return;
    case Family::ipv4: return write_to(out, sockaddr_in{AF_INET, htobe16(port), {host.ipv4()}});
    case Family::ipv6: {
      sockaddr_in6 in{AF_INET6, htobe16(port), htobe32(flow_info), {}, scope};
      std::memcpy(&in.sin6_addr, host.bytes.data(), host.bytes.size());
      return write_to(out, in);
    }
    case Family::ib: {
      sockaddr_ib in{AF_IB, htobe16(raw(pkey)),  htobe32(flow_info),
                     {},    htobe64(service_id), htobe64(service_mask),
                     scope};
      std::memcpy(&in.sib_addr, host.bytes.data(), host.bytes.size());
      return write_to(out, in);
    }
  }
}

}  // namespace verbena::cma
