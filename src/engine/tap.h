#pragma once

#include "capture/file.h"
#include "engine/delay_line.h"
#include "fault/injector.h"
#include "mad/address.h"
#include "node/member.h"
#include "transport/path.h"

namespace verbena::engine {

class Engine;

/// Where packets are captured and meet their faults, on every link and in both directions. Until
/// one of the two is asked for it is off, and no packet comes here. Safe from any thread.
///
/// Both ends of a local link must agree on how it behaves, so each process posts on its noticeboard
/// what its tap does. A link is as lossy as a network once either end has had faults.
class Tap {
 public:
  explicit Tap(Engine& engine);
  /// Before the process has a QP.
  Result<> start();
  /// Turns it on, if it is off.
  Result<> follow_faults(std::string_view specs);

  bool is_on() const { return on_.load(std::memory_order_acquire); }
  /// Whether this process or that one, which may be nobody, has had faults.
  bool may_lose(node::Member peer) const;
  /// The path itself, unless there is a tap at one of its ends.
  std::shared_ptr<transport::Path> around(std::shared_ptr<transport::Path> path);

  using Deliver = std::function<void()>;
  /// `deliver` is called now or not at all. A packet that comes late goes to its QP directly.
  void receive(const transport::Packet& packet, const wire::GlobalRoute& route,
               const Deliver& deliver);
  /// With the connection manager's lock held.
  void send(const mad::Address& to, const wire::Mad& mad, const Deliver& deliver);
  /// Without it. `sender` is nobody unless the MAD has passed that process's tap.
  void receive(const mad::Address& from, const wire::Mad& mad, node::Member sender);

 private:
  friend class TappedPath;

  struct Passage {
    fault::Traffic traffic;
    /// The local process at the other end, or nobody.
    node::Member peer;
    capture::Packet packet;
    /// The QP that sent it, if that is local.
    Qpn source{};
  };
  /// Makes a copy of a packet that is to be delivered later.
  using Keep = std::function<DelayLine::Release()>;

  /// Captures the packet, and carries out its fate unless that is a rejection.
  std::optional<wire::RejectReason> pass(Passage passage, const Deliver& deliver, const Keep& keep);
  std::optional<wire::Mad> pass(fault::Direction direction, const mad::Address& address,
                                const wire::Mad& mad, node::Member peer, const Deliver& deliver,
                                const Keep& keep);
  void record(const Passage& passage, const std::string& comment);
  void warn_of_loss(const Passage& passage);

  Result<> turn_on(node::TapNotice::Mode mode);
  node::TapNotice notice_of(node::Member member) const;
  bool uses_path_mtu(node::Member peer) const;

  Engine& engine_;
  node::TapNotice& notice_;
  std::atomic<bool> on_{false};
  std::unique_ptr<capture::File> capture_;
  std::unique_ptr<DelayLine> delay_line_;
};

}  // namespace verbena::engine
