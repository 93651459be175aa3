#pragma once

#include "transport/receiver.h"
#include "transport/requester.h"

namespace verbena::transport {

/// A whole QP: its queues, with a requester and a receiver over them. Its owner serialises the
/// calls, and keeps the regions alive during each.
class Endpoint {
 public:
  Endpoint(const ibv_qp_init_attr& init, const verbs::QueuePair::Parts& parts, Qpn number,
           Host& host)
      : circuit_(init, parts, number, host) {}
  ~Endpoint() { hang_up(); }

  Qpn number() const { return circuit_.qp.number(); }
  ibv_qp_type type() const { return circuit_.qp.type(); }
  ibv_qp_state state() const { return circuit_.qp.state(); }
  ibv_qp_attr query();
  verbs::Poller poller() const { return circuit_.qp.poller(); }
  const verbs::Traffic& traffic() { return circuit_.qp.traffic(); }
  bool signals_all() { return circuit_.qp.sends().signals_all(); }

  /// Applies a modification that `check_modification` has passed. `route` is for IBV_QP_AV, and
  /// `alternate` for IBV_QP_ALT_PATH on a port that migrates paths.
  void modify(const ibv_qp_attr& wanted, int mask, const verbs::Route& route,
              const verbs::Route* alternate = nullptr);

  /// Queues a request, which `advance` then sends.
  Result<> post_send(const ibv_send_wr& request) {
    if (std::exchange(awaits_reply_, false) && prompt_replies_ < replies_to_trust)
      ++prompt_replies_;
    return circuit_.qp.post_send(request);
  }
  Result<> check_sends(const ibv_send_wr* list) const { return circuit_.qp.check_sends(list); }
  Result<> post_receive(const ibv_recv_wr& request) { return circuit_.qp.post_receive(request); }
  /// False if the QP is in no state for the packet, or is not connected to its sender. Answers
  /// wait for `advance`.
  bool receive(const Packet& packet);
  /// Ends a batch of the calls above: sends all that can be sent.
  void advance();
  /// The same, for a link on which each trip is costly. If the program has lately replied to what
  /// it received, the ACK waits to travel with its reply. True if `stop_awaiting_reply` must follow
  /// soon.
  bool advance_and_await_reply();
  std::optional<wire::Headers> held_ack() const {
    return holds_ack_ ? std::optional{receiver_.acknowledgement(circuit_)} : std::nullopt;
  }
  /// The program has gone on to something else.
  void stop_awaiting_reply();

  /// The link has room again.
  void resume();
  void on_timer(Time now);
  void on_bounce(std::uint64_t peer, Qpn responder);
  /// A local process has ended. Most QPs have nothing to do with it.
  void on_peer_died(std::uint64_t peer);
  bool is_lossless() const { return circuit_.is_lossless(); }
  /// Asks the host for the path again, whose packets must keep their size.
  void renew_path();
  /// Moves it to the error state, and raises the event if there is one.
  void fail(std::optional<ibv_event_type> event);

  /// For keepalive: how many of these calls there have been since the peer was last heard. Always 0
  /// but for an RC QP in RTS whose peer is on another host.
  unsigned count_silent_round();
  /// Draws an acknowledgement from the peer's QP, without its program seeing anything.
  void probe();
  /// Fails the QP, unless its peer has never answered and so may not be ready yet.
  void give_up_on_peer();
  const verbs::Route& route() const { return circuit_.route(); }
  const Path* path() const { return circuit_.path(); }
  std::pair<Gid, Qpn> peer() const {
    return {circuit_.route().global.destination, circuit_.destination()};
  }

 private:
  static constexpr std::uint8_t replies_to_trust = 8;

  void send_all(bool with_responses);
  bool is_linked_to(std::uint64_t peer) const;
  void stop_responding();
  void hang_up();
  bool is_in_partition(const wire::Bth& bth) const;
  void follow_peer(bool migrated);
  void migrate();

  Circuit circuit_;
  Requester requester_;
  Receiver receiver_;
  /// What the host was last asked for.
  Time wake_at_ = never;
  bool heard_from_peer_ = false;
  std::uint8_t silent_rounds_ = 0;
  bool owes_drained_event_ = false;
  bool awaits_reply_ = false, holds_ack_ = false;
  std::uint8_t prompt_replies_ = 0;
};

}  // namespace verbena::transport
