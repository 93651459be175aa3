#pragma once

// The host's InfiniBand adapters.

#include <memory>
#include <vector>

#include "base/result.h"
#include "wire/sa.h"
#include "wire/smp.h"

struct ibv_context;

namespace verbena::acm {

struct PortAttributes {
  wire::PortInfo info;
  /// The port's own, then its aliases.
  std::vector<Gid> gids;
  /// The whole table, empty entries too.
  std::vector<Pkey> pkeys;

  bool is_active() const { return info.state == wire::port_state_active; }
  bool has_gid(const Gid& gid) const { return std::ranges::find(gids, gid) != gids.end(); }
  bool has_lid(Lid lid) const { return raw(lid) >> info.lmc == raw(info.lid) >> info.lmc; }
};

struct Device {
  struct Close {
    void operator()(ibv_context* context) const;
  };
  struct InfinibandPort {
    unsigned number;
    Guid guid;
  };

  std::string name;
  Guid guid{};
  unsigned port_count = 0;
  std::vector<InfinibandPort> ports;
  /// It is ibsim's.
  bool simulated = false;
  /// Null if libibverbs does not know the device. Paths are served without it, but multicast and
  /// plug-ins need it.
  std::unique_ptr<ibv_context, Close> verbs;

  Result<PortAttributes> read_port(unsigned number) const;
};

/// Those with a port whose link layer is InfiniBand.
std::vector<Device> find_devices();

}  // namespace verbena::acm
