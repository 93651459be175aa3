#pragma once

#include <ifaddrs.h>

#include <vector>

#include "wire/ids.h"

namespace verbena::acm {

/// An IP address on an IP-over-InfiniBand interface.
struct IpoibAddress {
  Gid ip, port;
  Pkey pkey{};
  /// The interface's name, or its alias such as "ib0:1".
  std::string label;
  bool operator==(const IpoibAddress&) const = default;
};

/// From the list that getifaddrs gives.
std::vector<IpoibAddress> ipoib_addresses(const ifaddrs* interfaces);
std::vector<IpoibAddress> read_ipoib_addresses();

}  // namespace verbena::acm
