#pragma once

#include "sim/host.h"

namespace verbena::sim {

/// A program in one seat of a host. It takes sensible steps, and calls at random as well.
class Program {
 public:
  Program(Run& run, Oracle& oracle, Host& host, std::size_t seat)
      : run_(run), oracle_(oracle), host_(host), seat_(seat) {}

  Host& host() { return host_; }
  std::size_t seat() const { return seat_; }

  /// Does nothing if it already listens.
  void listen(bool datagram);
  End& dial(const Host& far, std::uint16_t port, bool datagram);
  bool take_event();
  /// Takes the next sensible step for one ID.
  void tend_one();
  /// Takes all events and all sensible steps. Returns whether there were any.
  bool tend_all();
  /// Makes any call on any ID, whatever its state.
  void call_at_random();
  /// Posts a few work requests on one of its QPs that has a peer. False if none has.
  bool send_something();
  /// Returns whether any QP had room.
  bool post_receives();
  /// Disconnects one of its connections, if it has any.
  void hang_up();
  void destroy_all();
  /// To be called when its process dies. A new one starts with the same QP numbers.
  void forget_all();

  /// Whether it gives a destroyed ID's QP number to a later one.
  bool reuses_qps = true;

 private:
  Process& process() { return host_.process(seat_); }
  cma::Agent& agent() { return process().agent; }
  cma::EventQueue& any_queue() { return host_.process(seat_).queues[run_.random.below(2)]; }
  End& create(End::Role role, bool datagram);
  bool take_event(cma::EventQueue& queue);
  bool tend(End& end);
  void give_qp(End& end);
  void start_qp(End& end);
  void misuse_qp(End& end);
  std::uint8_t any_rnr_retry() { return run_.one_of({0, 2, 7, 7}); }
  void connect(End& end);
  void accept(End& end, std::uint8_t private_data_size = sizeof(Token));
  void establish(End& end);
  void disconnect(End& end);
  void destroy(End& end);
  /// Logs a call, and notes if it was the end of the connection.
  bool called(End& end, const char* name, const std::function<Result<>()>& call);

  Run& run_;
  Oracle& oracle_;
  Host& host_;
  std::size_t seat_;
  std::vector<End*> ends_;
  std::vector<std::uint32_t> free_qpns_;
  std::uint32_t qps_made_ = 0;
};

}  // namespace verbena::sim
