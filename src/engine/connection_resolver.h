#pragma once

#include "cma/resolver.h"
#include "net/interfaces.h"
#include "node/node.h"

namespace verbena::engine {

/// Resolves addresses for a RoCEv2 port, from the namespace's addresses and routes.
class RoceResolver final : public cma::Resolver {
 public:
  RoceResolver(const net::Interfaces& interfaces, node::Node& node)
      : interfaces_(interfaces), node_(node) {}

  Result<cma::Attachment> attach(const cma::SocketAddress& local, std::uint32_t device) override;
  cma::Answer<cma::Resolution> resolve_address(cma::Ticket ticket, const cma::SocketAddress& source,
                                               const cma::SocketAddress& destination,
                                               Duration timeout) override;
  mad::Peer local_listener(const cma::ListenerQuery& query) override;
  bool is_privileged() override;

 private:
  Result<cma::Resolution> route(const cma::SocketAddress& source,
                                const cma::SocketAddress& destination) const;

  const net::Interfaces& interfaces_;
  node::Node& node_;
};

}  // namespace verbena::engine
