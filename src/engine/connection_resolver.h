#pragma once

#include "cma/resolver.h"
#include "net/interfaces.h"
#include "node/node.h"

namespace verbena::engine {

/// The answers that are the same for any kind of port.
class NodeResolver : public cma::Resolver {
 public:
  explicit NodeResolver(node::Node& node) : node_(node) {}

  mad::Peer local_listener(const cma::ListenerQuery& query) final;
  bool is_privileged() final;

 protected:
  ~NodeResolver() = default;

 private:
  node::Node& node_;
};

/// Resolves addresses for a RoCEv2 port, from the namespace's addresses and routes.
class RoceResolver final : public NodeResolver {
 public:
  RoceResolver(const net::Interfaces& interfaces, node::Node& node)
      : NodeResolver(node), interfaces_(interfaces) {}

  Result<cma::Attachment> attach(const cma::SocketAddress& local, std::uint32_t device) override;
  cma::Answer<cma::Resolution> resolve_address(cma::Ticket ticket, const cma::SocketAddress& source,
                                               const cma::SocketAddress& destination,
                                               Duration timeout) override;

 private:
  Result<cma::Resolution> route(const cma::SocketAddress& source,
                                const cma::SocketAddress& destination) const;

  const net::Interfaces& interfaces_;
};

}  // namespace verbena::engine
