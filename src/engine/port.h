#pragma once

#include <infiniband/verbs.h>

#include <atomic>
#include <memory>
#include <optional>
#include <span>

#include "base/result.h"
#include "node/member.h"
#include "verbs/route.h"

namespace verbena::cma {
class Resolver;
}
namespace verbena::paths {
struct Host;
}

namespace verbena::engine {

class Engine;

/// The software device's one port: all that differs between RoCE and InfiniBand. Safe from any
/// thread, but for its resolver, which the connection manager's lock guards.
class Port {
 public:
  /// Where a route leads.
  enum class Reach {
    /// To the process that owns the destination QP.
    local,
    /// To some other port than that process's.
    astray,
    network,
    group,
  };

  virtual ~Port() = default;

  virtual ibv_port_attr attributes() const = 0;
  /// The active MTU in bytes.
  virtual std::uint32_t mtu() const = 0;
  virtual unsigned gid_table_size() const = 0;
  /// Empty for a free entry.
  virtual std::optional<ibv_gid_entry> gid_at(unsigned index) const = 0;
  /// Never empty, and never changes.
  virtual std::span<const Pkey> pkeys() const = 0;
  virtual bool migrates_paths() const = 0;
  /// Its GIDs and its state are those of the network interfaces.
  virtual bool follows_interfaces() const = 0;

  virtual Result<verbs::Route> route_of(const ibv_ah_attr& address) const = 0;
  /// `owner` has the destination's QP number on this node, and may be nobody.
  virtual Reach reach(const verbs::Route& route, node::Member owner) const = 0;
  /// The source GID for answering a datagram that came this way.
  virtual Result<std::uint8_t> reply_gid_index(const wire::GlobalRoute& came) const = 0;
  virtual Result<> check_group_lid(Lid lid) const = 0;

  virtual cma::Resolver& resolver() = 0;

  /// By a fault, and for this process only.
  void hold_down(bool down) { held_down_ = down; }
  bool is_held_down() const { return held_down_; }

 private:
  std::atomic<bool> held_down_{false};
};

/// The engine has its node and its interfaces by then. `host` outlives the port.
std::unique_ptr<Port> open_roce_port(Engine& engine);
std::unique_ptr<Port> open_infiniband_port(Engine& engine, const paths::Host& host);

/// `ibv_port_attr::phys_state`.
inline constexpr std::uint8_t link_up = 5, link_disabled = 3;

}  // namespace verbena::engine
