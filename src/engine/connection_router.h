#pragma once

#include <deque>

#include "base/result.h"
#include "cm/routing.h"
#include "mad/agent.h"
#include "node/member.h"

namespace verbena::engine {

class Engine;

constexpr mad::Peer peer_of(node::Member member) { return mad::Peer{member.handle()}; }

/// The peer of a local request that has found no listener. No process has slot 0.
inline constexpr mad::Peer no_listener = peer_of({0, 1});

/// A MAD between two processes of a node.
struct Envelope {
  /// As the sender sees it.
  mad::Address address;
  wire::Mad mad;
  /// The answer for a request that nobody took, which has passed no tap.
  bool from_lobby = false;
};

/// Takes each CM message to its process: a request to the listener that the node's registry names,
/// and any other to its connection's peer. Its owner's lock guards it.
class ConnectionRouter final : public mad::Link {
 public:
  explicit ConnectionRouter(Engine& engine);

  void transmit(const mad::Address& to, const wire::Mad& mad, Duration response_time) override;
  bool is_lossless(const mad::Address& to) const override;
  /// Transmits a MAD that has passed the tap.
  void route(const mad::Address& to, const wire::Mad& mad);

  Time deadline() const { return lobby_.deadline(); }
  void advance(Time now) { lobby_.advance(now); }

 private:
  /// A request that went to another process than its connection expected.
  struct Detour {
    cm::CommId request;
    node::Member listener;
  };

  Result<> send(node::Member member, const Envelope& envelope);
  /// Sends a request, or its withdrawal, to the process chosen for it. False if none is alive.
  bool send_to_taker(const mad::Address& to, const wire::Mad& mad);
  /// Chooses that process now. False if nothing listens.
  bool offer_request(const mad::Address& to, const wire::Mad& request);
  void refuse_request(const mad::Address& to, const wire::Mad& answer);

  Engine& engine_;
  cm::Lobby lobby_;
  /// The latest ones, so that a repeat or a withdrawal can follow.
  std::deque<Detour> detours_;
};

}  // namespace verbena::engine
