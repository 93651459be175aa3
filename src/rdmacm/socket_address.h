#pragma once

#include <infiniband/ib.h>
#include <netinet/in.h>

#include "cma/socket_address.h"

namespace verbena::rdmacm {

/// Zero for a family that rdma_cm does not have.
constexpr std::uint16_t size_of(const sockaddr& address) {
  switch (address.sa_family) {
    case AF_INET: return sizeof(sockaddr_in);
    case AF_INET6: return sizeof(sockaddr_in6);
    case AF_IB: return sizeof(sockaddr_ib);
    default: return 0;
  }
}

/// Empty for an end that has no address yet.
inline cma::Address to_address(const sockaddr& address) {
  if (size_of(address) == 0) return {};
  return *cma::SocketAddress::from(address);
}

}  // namespace verbena::rdmacm
