#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <memory>
#include <vector>

#include "engine/progress.h"
#include "node/link.h"
#include "node/node.h"

namespace verbena::engine {

class Device;
class Lane;
struct Peer;

/// This process's shared-memory links to the members of its node, itself included. A link is made
/// when it is first needed, and fails only when its peer dies. Safe from any thread.
class LocalLinks final : public Pollable {
 public:
  static constexpr std::size_t longest_message = 1024;

  /// Runs on whichever thread is polling, in order for each sender, and after every packet that the
  /// sender's QPs sent before it. The bytes are in shared memory: read each only once.
  using MessageHandler = std::function<void(node::Member from, Bytes message)>;
  /// Runs on the background thread, after the last message, for a member that we had a link with.
  using DeathHandler = std::function<void(node::Member member)>;

  LocalLinks(node::Node& node, Reactor& reactor, Progress& progress, Device& device);
  Result<> start(MessageHandler on_message, DeathHandler on_death);

  /// Makes the link now, rather than at its first use. Fails as `send` does.
  Result<> dial(node::Member member) {
    return dialled(member).transform([](const auto&) {});
  }
  /// Sends a management message. It never blocks, drops or calls a handler, so any lock may be
  /// held. Fails with ECONNREFUSED if the member is known to be dead.
  Result<> send(node::Member to, Bytes message);

  /// A path for QPs' packets. QPs with different `lane` numbers mostly share no ring.
  Result<std::shared_ptr<Lane>> lane_to(node::Member member, unsigned lane);
  /// Tells a member that one of its QPs sends to a QP that takes nothing from it.
  void bounce(node::Member to, node::Bounce bounce);
  /// When it returns, no peer reaches memory directly through this key.
  void revoke_key(std::uint32_t rkey);

  bool poll() override { return poll_for(verbs::Poller::any); }
  bool poll_for(verbs::Poller thread) override;
  bool has_backlog() override;
  void nudge() override;

  /// At exit: waits briefly for room for the messages that are still queued.
  void finish_sending();
  /// Around fork. The child closes its copies of the sockets, so that peers see the parent's death.
  void before_fork() { mutex_.lock(); }
  void after_fork(bool in_child);

 private:
  friend class InboundLink;

  Result<std::shared_ptr<Peer>> dialled(node::Member member);
  Result<std::shared_ptr<Peer>> add_peer(node::Member member);
  Result<> watch(const std::shared_ptr<Peer>& peer, int socket);
  template <class Visit>
  void for_each_peer(Visit visit);
  void accept_callers();
  void greet(int socket);
  void read_socket(const std::shared_ptr<Peer>& peer, int socket);
  void bury(const std::shared_ptr<Peer>& peer);

  node::Node& node_;
  Reactor& reactor_;
  Progress& progress_;
  Device& device_;
  MessageHandler on_message_;
  DeathHandler on_death_;

  alignas(64) Mutex mutex_;
  boost::unordered_flat_map<std::uint64_t, std::shared_ptr<Peer>> peers_;
  /// Accepted connections that have not yet said who they are.
  boost::unordered_flat_map<int, Fd> strangers_;
  /// What `poll` walks, without a lock. Only the background thread removes from it.
  alignas(64) std::array<std::atomic<Peer*>, 2 * node::slot_count> polled_{};
  std::atomic<std::size_t> polled_count_{0};
  /// How much of each ring's bulk area is used. It shrinks as peers are added, to bound memory.
  std::atomic<std::uint32_t> window_{node::RingMemory::bulk_size};
};

}  // namespace verbena::engine
