#pragma once

#include <vector>

#include "base/result.h"
#include "wire/acm.h"
#include "wire/smp.h"

namespace verbena::paths {

/// The port of one host of a simulated subnet, as the subnet manager has set it up.
struct Host {
  /// The GUIDs, and the host's name as its description.
  wire::NodeRecord node;
  /// The port answers to the 2^`port.lmc` LIDs from `port.lid`.
  wire::PortInfo port;
  /// The P_Key table, without the empty entries at its end.
  std::vector<Pkey> pkeys;
  /// The IP addresses that the daemon's hosts file gives this port.
  std::vector<Gid> addresses;

  Gid gid() const { return wire::make_gid(port.gid_prefix, node.port_guid); }

  /// The body of the answer to a `host` request.
  std::vector<std::uint8_t> encode() const;
  static Result<Host> decode(Bytes body);
};

}  // namespace verbena::paths
