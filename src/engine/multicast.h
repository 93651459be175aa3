#pragma once

#include <boost/container/small_vector.hpp>
#include <map>
#include <vector>

#include "base/mutex.h"
#include "node/node.h"
#include "transport/path.h"

namespace verbena::engine {

class Engine;
class LocalLinks;

/// Which of this process's QPs are attached to which multicast groups. Safe from any thread.
class Attachments {
 public:
  using Qps = boost::container::small_vector<Qpn, 8>;

  explicit Attachments(Engine& engine) : engine_(engine) {}

  /// Attaching twice is the same as once.
  Result<> attach(const Gid& group, Qpn qp);
  Result<> detach(const Gid& group, Qpn qp);
  std::vector<Gid> groups_of(Qpn qp);
  Qps of(const Gid& group);

 private:
  Engine& engine_;
  Mutex mutex_;
  std::map<Gid, Qps> groups_;
};

/// Copies each datagram to every local process that is in its group, and to the network if there
/// is one.
class MulticastPath final : public transport::Path {
 public:
  MulticastPath(node::Node& node, LocalLinks& links, unsigned lane, std::shared_ptr<Path> network)
      : Path({.lossless = true}),
        node_(node),
        links_(links),
        lane_(lane),
        network_(std::move(network)) {}

  bool send(const verbs::Route& route, Qpn source, const wire::Headers& headers,
            const verbs::Payload& payload) override;
  void flush() override {
    if (network_) network_->flush();
  }

 private:
  node::Node& node_;
  LocalLinks& links_;
  unsigned lane_;
  std::shared_ptr<Path> network_;
};

}  // namespace verbena::engine
