#pragma once

#include <vector>

#include "wire/ids.h"

struct ifaddrs;

namespace verbena::acm {

/// An IP address on an IP-over-InfiniBand interface.
struct IpoibAddress {
  Gid ip;
  Guid port{};
  Pkey pkey{};
  bool operator==(const IpoibAddress&) const = default;
};

/// From the list that getifaddrs gives.
std::vector<IpoibAddress> ipoib_addresses(const ifaddrs* interfaces);
std::vector<IpoibAddress> read_ipoib_addresses();

}  // namespace verbena::acm
