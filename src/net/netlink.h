#pragma once

// What the kernel's routing socket says about this namespace.

#include <vector>

#include "net/interfaces.h"

namespace verbena::net {

struct AssignedAddress {
  Gid gid;
  int device = 0;
  bool secondary = false;
};

struct KernelRoute {
  Gid preferred_source;
  int device = 0;
  std::uint32_t mtu = 0, hop_limit = 0;  ///< 0 unless the route states them.
};

Result<std::vector<Device>> read_devices();
/// Leaves out IPv6 addresses that are not usable yet, or have turned out to be duplicates.
Result<std::vector<AssignedAddress>> read_addresses();
/// `source` and `device` narrow the look-up unless they are zero.
Result<KernelRoute> read_route(const Gid& destination, const Gid& source, int device);

/// A socket that becomes readable when a device or an address changes.
Result<Fd> subscribe_to_changes();
/// Empties that socket. False if it was empty already.
bool discard_notifications(int socket);

}  // namespace verbena::net
