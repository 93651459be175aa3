#pragma once

#include <map>

#include "engine/connection_resolver.h"
#include "engine/errands.h"
#include "paths/client.h"

namespace verbena::engine {

class Engine;

/// Resolves addresses, paths and groups for a port of a simulated subnet, through the path daemon.
/// What its shared table holds is answered at once, and the rest when the daemon has replied.
class InfinibandResolver final : public NodeResolver {
 public:
  InfinibandResolver(Engine& engine, const paths::Host& host);

  Result<cma::Attachment> attach(const cma::SocketAddress& local, std::uint32_t device) override;
  cma::Answer<cma::Resolution> resolve_address(cma::Ticket ticket, const cma::SocketAddress& source,
                                               const cma::SocketAddress& destination,
                                               Duration timeout) override;
  cma::Answer<cma::Paths> resolve_route(cma::Ticket ticket, const wire::PathRecord& proposal,
                                        Duration timeout) override;
  cma::Answer<cma::Group> join(cma::Ticket ticket, const cma::Group& proposal) override;
  void leave(cma::Ticket ticket, const cma::Group& group) override;
  bool is_passable(const wire::PathRecord& path) override;
  Result<> rearm(Qpn qp, const ibv_qp_attr& attributes, int mask) override;

 private:
  /// Zero means the port's first partition.
  Result<cma::Attachment> attachment_in(Pkey partition) const;
  bool is_own(const cma::Address& address) const;
  Result<Gid> source_towards(const cma::Address& destination) const;
  Result<> check_path(const wire::PathRecord& path) const;
  /// Gives the agent what `ask`, which may block, returns.
  template <class T, class Ask>
  cma::Answer<T> answer_later(cma::Ticket ticket, const Ask& ask);

  Engine& engine_;
  const paths::Host& host_;
  Gid gid_;
  paths::Client& daemon_ = paths::Client::system();
  Errands errands_;
  /// By the serial of each join's ticket: the connection that the daemon keeps it up for.
  std::map<std::uint32_t, std::shared_ptr<Fd>> memberships_;
};

}  // namespace verbena::engine
