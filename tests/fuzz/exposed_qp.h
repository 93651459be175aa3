#pragma once

#include "fuzz/input.h"
#include "transport/endpoint.h"

namespace verbena::fuzz {

/// A QP in RTS, of any type, whose peer is the fuzzer. Memory that the peer has no right to change
/// or read is not mapped for that.
class ExposedQp final : transport::Host, verbs::CompletionQueue::Listener {
 public:
  static constexpr std::uint32_t mtu = 256;

  /// `peer` is 0 for the network.
  ExposedQp(Input& input, std::uint64_t peer);

  /// Keys below 4 name the regions, since a fuzzer cannot guess a real one.
  void receive(transport::Packet packet);
  /// Posts a request, or lets time pass.
  void act(Input& input);
  /// Checks that each request completes once.
  void finish();

 private:
  class Sink;
  struct Memory;

  Time now() override { return now_; }
  void wake_at(Qpn /*qp*/, Time /*deadline*/) override {}
  std::shared_ptr<transport::Path> path_to(const verbs::Route& route, Qpn destination,
                                           unsigned lane) override;
  std::uint32_t port_mtu() override { return mtu; }
  void on_event(ibv_event_type /*event*/) override {}
  void on_notify() override {}

  static Memory& memory();
  verbs::QueuePair::Parts parts_for(ibv_qp_type type);
  void post_send(Input& input, ibv_sge entry);
  void collect();

  const std::uint64_t peer_;
  const ibv_qp_type type_;
  Time now_{1s};
  std::uint64_t sends_ = 0, sends_completed_ = 0, receives_ = 0, receives_completed_ = 0;
  verbs::AddressHandle address_{};
  verbs::CompletionQueue send_completions_{16, 0, *this}, receive_completions_{16, 0, *this};
  verbs::SharedReceiveQueue xrc_receives_;
  verbs::XrcDomain xrc_;
  transport::Endpoint endpoint_;
};

}  // namespace verbena::fuzz
