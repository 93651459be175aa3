#pragma once

#include "base/timer_queue.h"
#include "sim/oracle.h"
#include "transport/endpoint.h"

namespace verbena::sim {

class Process;

/// The shipped verbs and transport code of one QP, on the simulated links. Its completions go to
/// its End's `transfers` as soon as they are made, while memory is as they left it.
class Qp final : public Timed, transport::Host, verbs::CompletionQueue::Listener {
 public:
  /// It starts in INIT, or for datagrams in RTS.
  Qp(Process& process, End& end);
  ~Qp();

  ibv_qp_state state() const { return endpoint_.state(); }
  ibv_qp_attr query() { return endpoint_.query(); }
  Result<> modify(const ibv_qp_attr& attributes, int mask);
  Result<> move_to(ibv_qp_state state) { return modify({.qp_state = state}, IBV_QP_STATE); }
  /// Where its datagrams go.
  void aim_at(const rdma_ud_param& service);
  Result<> post(ibv_send_wr request);
  Result<> post(const ibv_recv_wr& request);

  /// False if it does not take the packet.
  bool receive(const Packet& packet);
  void on_timer();

 private:
  class Link;

  Time now() override;
  void wake_at(Qpn qp, Time deadline) override;
  std::shared_ptr<transport::Path> path_to(const verbs::Route& route, Qpn destination,
                                           unsigned lane) override;
  std::uint32_t port_mtu() override { return Transfers::mtu; }
  void on_event(ibv_event_type /*event*/) override {}
  void on_notify() override {}

  verbs::Route route_for(const ibv_ah_attr& address) const;
  bool receive_data(const Packet& packet);
  bool collides(const Packet& packet, Psn psn);
  void collect();

  Process& process_;
  End& end_;
  verbs::Domain domain_;
  verbs::Region region_;
  verbs::AddressHandle service_address_{};
  std::uint32_t service_qpn_ = 0;
  verbs::CompletionQueue completions_;
  transport::Endpoint endpoint_;
};

}  // namespace verbena::sim
