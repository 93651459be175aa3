#pragma once

#include <sys/socket.h>

#include "base/result.h"
#include "cma/address.h"
#include "wire/ip_cm.h"

namespace verbena::cma {

/// Everything in a `sockaddr_in`, `sockaddr_in6` or `sockaddr_ib`, in host byte order.
struct SocketAddress : Address {
  std::uint32_t flow_info = 0;
  // The rest is for AF_IB.
  Pkey pkey{};
  std::uint64_t service_id = 0;
  std::uint64_t service_mask = 0;

  /// EINVAL for any other family.
  static Result<SocketAddress> from(const sockaddr& address);
  /// `out` has room for the family's structure.
  void store(sockaddr& out) const;

  /// The service ID that a request to this address names.
  std::uint64_t service(PortSpace space) const {
    return family == Family::ib ? service_id : wire::ip_service_id(raw(space), port);
  }
};

}  // namespace verbena::cma
