#pragma once

#include <memory>

#include "base/time.h"
#include "transport/path.h"

namespace verbena::transport {

/// What a QP needs from the engine, or from a simulator. It is called with the QP's lock held.
class Host {
 public:
  virtual Time now() = 0;
  /// Calls the QP's `on_timer` once, at `deadline`, instead of at any time asked for before.
  virtual void wake_at(Qpn qp, Time deadline) = 0;
  /// Null if nothing is there, in which case packets are simply lost.
  virtual std::shared_ptr<Path> path_to(const verbs::Route& route, Qpn destination,
                                        unsigned lane) = 0;
  /// The longest datagram.
  virtual std::uint32_t port_mtu() = 0;
  virtual Pkey pkey_at(std::uint16_t /*index*/) { return default_pkey; }

 protected:
  ~Host() = default;
};

}  // namespace verbena::transport
