#pragma once

// The files that give addresses to this host's ports and to other hosts'.

#include <boost/unordered/unordered_flat_map.hpp>

#include "acm/config_file.h"
#include "wire/acm.h"

namespace verbena::acm {

/// A name or IP address of this host.
struct LocalAddress {
  wire::AcmAddress address;
  /// As it was written.
  std::string text;
  bool operator==(const LocalAddress&) const = default;
};

/// A line of ibacm_addr.cfg: `name device port pkey`.
struct Assignment {
  LocalAddress local;
  std::string device;
  unsigned port = 0;
  /// Zero for "default", the first of the port's table.
  Pkey pkey{};
  std::size_t line = 0;
  bool operator==(const Assignment&) const = default;
};

Result<std::vector<Assignment>> read_assignments(const std::string& file, bool allow_ip,
                                                 const Complain& complain);

/// ibacm_hosts.data: `address GID` on each line.
using Hosts = boost::unordered_flat_map<wire::AcmAddress, Gid>;

Result<Hosts> read_hosts(const std::string& file, const Complain& complain);

}  // namespace verbena::acm
