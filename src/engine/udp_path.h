#pragma once

#include <forward_list>

#include "net/management.h"
#include "transport/path.h"

namespace verbena::engine {

/// The sending side of the UDP link, to any host. Each has its own sockets and its own lock.
class UdpPath final : public transport::Path {
 public:
  explicit UdpPath(const net::Interfaces& interfaces) : Path({}), interfaces_(interfaces) {}

  bool send(const verbs::Route& route, Qpn source, const wire::Headers& headers,
            const verbs::Payload& payload) override;
  void flush() override;

  /// Sends at once. Returns the socket that it used if that is a new one.
  const net::Outlet* send(const mad::Address& to, const wire::Mad& mad);

 private:
  struct Source {
    Gid address;
    int device;
    unsigned stream;
    net::Outlet outlet;
  };

  /// Null if packets cannot leave from that address.
  const net::Outlet* outlet_for(const wire::GlobalRoute& route, int device, unsigned stream);
  void send_batch();

  const net::Interfaces& interfaces_;
  Mutex mutex_;
  net::SendBatch batch_;
  std::forward_list<Source> sources_;
  std::uint64_t refusals_explained_ = 0;
  Psn next_mad_psn_;
};

}  // namespace verbena::engine
