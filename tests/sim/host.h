#pragma once

// A simulated host: its processes, each with the shipped stack, its watcher and its path daemon.

#include "cma/agent.h"
#include "cma/memory_ports.h"
#include "sim/path_daemon.h"
#include "sim/qp.h"

namespace verbena::sim {

class Host;

/// The stack of one process, from its start until it dies.
class Process final : mad::Link, cm::Ledger, cma::Resolver {
 public:
  Process(Host& host, std::uint16_t serial);
  /// Dies without a word.
  ~Process();

  Host& host;
  const mad::Peer name;
  const Time started;
  std::array<cma::EventQueue, 2> queues;
  cma::Agent agent;
  std::map<cm::CommId, cm::Record> records;
  TimerQueue<Qp> timers;
  std::map<Qpn, Qp> qps;

  /// Sends news for a QP over the local link.
  void tell(mad::Peer to, Packet::Kind kind, Qpn qpn, Qpn about = {});
  void receive(const Packet& packet);
  Time deadline();
  void advance();

 private:
  void transmit(const mad::Address& to, const wire::Mad& mad, Duration response_time) override;
  void write(const cm::Record& record) override;
  void erase(cm::CommId local_id) override;
  Result<cma::Attachment> attach(const cma::SocketAddress& local, std::uint32_t device) override;
  cma::Answer<cma::Resolution> resolve_address(cma::Ticket ticket, const cma::SocketAddress& source,
                                               const cma::SocketAddress& destination,
                                               Duration timeout) override;
  cma::Answer<cma::Paths> resolve_route(cma::Ticket ticket, const wire::PathRecord& proposal,
                                        Duration timeout) override;
  mad::Peer local_listener(const cma::ListenerQuery& query) override;
  Result<> rearm(Qpn qp, const ibv_qp_attr& attributes, int mask) override;

  bool dead_ = false;
  /// The daemon's answers, on their way. It holds them weakly, since the process may die first.
  using Routes = std::vector<std::pair<cma::Ticket, Result<cma::Paths>>>;
  std::shared_ptr<Routes> routes_ = std::make_shared<Routes>();
};

/// The process in seat `n` of a host is the one that may listen on `first_port + n`.
inline constexpr std::uint16_t first_port = 7000;
/// Its QP numbers are `n + 1` shifted by this, and a serial number.
inline constexpr unsigned seat_shift = 14;

class Host final : mad::Link, cm::Handler {
 public:
  /// `subnet` is null on RoCE.
  Host(Run& run, Network& network, verbs::KeyTable& keys, Administrator* subnet,
       std::uint8_t number, std::size_t seats);

  Run& run;
  Network& network;
  /// One for all processes, since a table is costly to make. Domains keep their regions apart.
  verbs::KeyTable& keys;
  const Gid gid;
  /// Zero and empty on RoCE.
  Lid lid{};
  std::optional<PathDaemon> daemon;
  cma::MemoryPorts ports;
  Outages outages;

  std::size_t seats() const { return processes_.size(); }
  Process& process(std::size_t seat) { return *processes_[seat]; }
  Process& listener_for(std::uint16_t port) { return process(port % first_port % seats()); }
  Process& owner_of(Qpn qpn) { return process((raw(qpn) >> seat_shift) - 1); }

  /// SIGKILL, and a new process in that seat.
  void kill(std::size_t seat);
  /// Everything is forgotten, and until `back` the host answers with ICMP errors or not at all.
  /// On a subnet it may come back with another LID.
  void lose_power(Time back, bool answers_with_icmp);

  void receive(const Packet& packet);
  /// Leaves out the checks that the daemon makes for ever.
  Time deadline() const;
  void advance();
  void check_empty() const;

 private:
  void start(std::size_t seat);
  void start_watcher();
  void join_subnet(Time back);
  void receive_mad_from_wire(const Packet& packet);
  void receive_from_wire(const Packet& packet);
  void transmit(const mad::Address& to, const wire::Mad& mad, Duration response_time) override;

  // The watcher is given no requests, and hears nothing of the connections that it closes.
  [[noreturn]] static void unexpected() { throw Violation{"the watcher's handler was called"}; }
  void on_request(cm::Connection&, const cm::Request&, Time) override { unexpected(); }
  void on_reply(cm::Connection&, const cm::Offer&, Time) override { unexpected(); }
  void on_established(cm::Connection&, Bytes, Time) override { unexpected(); }
  void on_rejected(cm::Connection&, const wire::Rej&, Time) override { unexpected(); }
  void on_unanswered(cm::Connection&, wire::CmAttribute, cm::Silence, Time) override {
    unexpected();
  }
  void on_disconnected(cm::Connection&, Bytes, Time) override { unexpected(); }
  void on_time_wait_exit(cm::Connection&, Time) override { unexpected(); }
  void on_lookup(cm::Connection&, const cm::Lookup&, Time) override { unexpected(); }
  void on_lookup_answer(cm::Connection&, const cm::LookupAnswer&, Time) override { unexpected(); }

  Administrator* subnet_;
  std::uint16_t next_serial_;
  std::vector<std::unique_ptr<Process>> processes_;
  std::optional<cm::Manager> watcher_;
  Time back_;
  bool answers_with_icmp_ = false;
};

}  // namespace verbena::sim
