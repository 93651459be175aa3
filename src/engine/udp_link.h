#pragma once

#include "engine/progress.h"
#include "engine/udp_path.h"
#include "engine/udp_sockets.h"
#include "node/ledger.h"
#include "node/watcher_line.h"

namespace verbena::engine {

class Engine;

/// The link to other hosts: RoCEv2 over UDP. It exists only with --network. Safe from any thread.
class UdpLink final : public Pollable {
 public:
  /// Fails if the UDP port cannot be had.
  static Result<std::unique_ptr<UdpLink>> create(Engine& engine);
  UdpLink(Engine& engine, node::SharedMemory ledger);

  /// QPs with different `lane` numbers mostly share no lock.
  std::shared_ptr<transport::Path> path(unsigned lane) { return paths_[lane % paths_.size()]; }
  /// Any lock may be held.
  void send_mad(const mad::Address& to, const wire::Mad& mad);
  node::Ledger& ledger() { return ledger_; }

  /// As the process exits. It takes no lock, since a signal handler may be the one that exits.
  void leave_network();

  Result<> join(const Gid& group);
  void leave(const Gid& group);
  /// On the background thread.
  void on_interfaces_changed(const net::Changes& changes);

  bool poll() override;
  void arm() override;
  bool has_backlog() override { return awaited_.load() != Qpn{}; }

  /// Around fork. The child closes its copies of the sockets, so that the watcher sees the parent's
  /// death.
  void before_fork() { sockets_.lock(); }
  void after_fork(bool in_child);

 private:
  Result<> attach();
  void add_port(const net::LocalAddress& address, Fd socket);
  void lose_watcher();
  void attach_again(Time time);

  void read_packets(int socket);
  /// Sends the ACK that is waiting for a reply, if there is one.
  void stop_awaiting_reply();
  void read_line();
  void read_bounces(const net::Outlet& outlet);
  class Intake;

  Engine& engine_;
  node::Ledger ledger_;
  std::array<std::shared_ptr<UdpPath>, 4> paths_;
  UdpPath management_;
  UdpSockets sockets_;
  std::unique_ptr<Alarm> reattach_;
  std::atomic<bool> armed_{true};
  /// The QP that got the last packet, until the next poll: its ACK may be waiting for a reply.
  std::atomic<Qpn> awaited_{};
  /// Digests of MADs lately sent. An ICMP error is believed only if it quotes one.
  std::array<std::atomic<std::uint32_t>, 1024> sent_{};

  /// Held by the one thread that is receiving, and guards the rest.
  Mutex receiving_;
  node::WatcherLine line_;
  net::ReceiveBatch received_;
  std::uint64_t malformed_ = 0, unwanted_ = 0;
};

}  // namespace verbena::engine
