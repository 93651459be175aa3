#pragma once

#include <memory>

#include "engine/device.h"
#include "engine/identity.h"
#include "engine/local_links.h"
#include "engine/port.h"
#include "engine/progress.h"
#include "engine/reactor.h"
#include "net/interfaces.h"
#include "node/node.h"

namespace verbena::engine {

class ConnectionManager;
class Control;
class Faults;
class Keepalive;
class Tap;
class UdpLink;

/// Everything that one process needs to be an RDMA host. The first call that needs it starts it,
/// and it is never destroyed. A forked child abandons its parent's and starts its own.
class Engine {
 public:
  static Result<Engine*> get();
  ~Engine();

  node::Node& node() { return *node_; }
  net::Interfaces& interfaces() { return *interfaces_; }
  Port& port() { return *port_; }
  Reactor& reactor() { return *reactor_; }
  Progress& progress() { return *progress_; }
  LocalLinks& local_links() { return *local_links_; }
  /// Null without --network.
  UdpLink* udp_link() { return udp_link_.get(); }
  Device& device() { return *device_; }
  ConnectionManager& connections() { return *connections_; }
  Control& control() { return *control_; }
  Tap& tap() { return *tap_; }
  Faults& faults() { return *faults_; }

  /// True in a forked child, for the engine of its parent.
  bool abandoned() const { return progress_->abandoned(); }

 private:
  Result<> start();
  void on_interfaces_changed();
  void finish_sending();
  void before_fork();
  void after_fork(bool in_child);
  void abandon();
  static void install_process_hooks();

  std::unique_ptr<node::Node> node_;
  std::unique_ptr<net::Interfaces> interfaces_;
  std::unique_ptr<Port> port_;
  std::unique_ptr<Reactor> reactor_;
  std::unique_ptr<Control> control_;
  std::unique_ptr<Progress> progress_;
  std::unique_ptr<Device> device_;
  std::unique_ptr<LocalLinks> local_links_;
  std::unique_ptr<UdpLink> udp_link_;
  std::unique_ptr<ConnectionManager> connections_;
  std::unique_ptr<Keepalive> keepalive_;
  std::unique_ptr<Tap> tap_;
  std::unique_ptr<Faults> faults_;
};

}  // namespace verbena::engine
