#pragma once

#include <deque>

#include "base/result.h"
#include "cm/routing.h"
#include "mad/agent.h"
#include "node/member.h"

namespace verbena::engine {

class Engine;

inline mad::Peer peer_of(node::Member member) { return mad::Peer{member.handle()}; }

/// A MAD between two processes of a node.
struct Envelope {
  /// As the sender sees it.
  mad::Address address;
  wire::Mad mad;
};

/// Takes each CM message to its process: a request to the listener that the node's registry names,
/// and any other to its connection's peer. Its owner's lock guards it.
class ConnectionRouter final : public mad::Link {
 public:
  explicit ConnectionRouter(Engine& engine);

  void transmit(const mad::Address& to, const wire::Mad& mad, Duration response_time) override;

  Time deadline() const { return lobby_.deadline(); }
  void advance(Time now) { lobby_.advance(now); }

 private:
  /// A request that went to another process than its connection expected.
  struct Detour {
    cm::CommId request;
    node::Member listener;
  };

  Result<> send(node::Member member, const mad::Address& to, const wire::Mad& mad);
  /// False if nothing listens.
  bool offer_request(const mad::Address& to, const wire::Mad& request);
  void refuse_request(const mad::Address& to, const wire::Mad& answer);
  void withdraw_request(const mad::Address& to, const wire::Mad& rej);

  Engine& engine_;
  cm::Lobby lobby_;
  /// The latest ones, so that a withdrawal can follow.
  std::deque<Detour> detours_;
};

}  // namespace verbena::engine
