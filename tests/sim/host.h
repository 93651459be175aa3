#pragma once

// A simulated host: its processes, each with the shipped CMA, CM and MAD code, and its watcher.

#include "cma/agent.h"
#include "cma/memory_ports.h"
#include "sim/oracle.h"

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

 private:
  void transmit(const mad::Address& to, const wire::Mad& mad, Duration response_time) override;
  void write(const cm::Record& record) override;
  void erase(cm::CommId local_id) override;
  Result<cma::Attachment> attach(const cma::SocketAddress& local, std::uint32_t device) override;
  cma::Answer<cma::Resolution> resolve_address(cma::Ticket ticket, const cma::SocketAddress& source,
                                               const cma::SocketAddress& destination,
                                               Duration timeout) override;
  mad::Peer local_listener(const cma::ListenerQuery& query) override;

  bool dead_ = false;
};

/// The process in seat `n` of a host is the one that may listen on `first_port + n`.
inline constexpr std::uint16_t first_port = 7000;

class Host final : mad::Link, cm::Handler {
 public:
  Host(Run& run, Network& network, std::uint8_t number, std::size_t seats);

  Run& run;
  Network& network;
  const Gid gid;
  cma::MemoryPorts ports;
  Outages outages;

  std::size_t seats() const { return processes_.size(); }
  Process& process(std::size_t seat) { return *processes_[seat]; }
  Process& listener_for(std::uint16_t port) { return process(port % first_port % seats()); }

  /// SIGKILL, and a new process in that seat.
  void kill(std::size_t seat);
  /// Everything is forgotten, and until `back` the host answers with ICMP errors or not at all.
  void lose_power(Time back, bool answers_with_icmp);

  void receive(const Packet& packet);
  Time deadline() const;
  void advance();
  void check_empty() const;

 private:
  void start(std::size_t seat);
  void start_watcher();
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

  std::uint16_t next_serial_;
  std::vector<std::unique_ptr<Process>> processes_;
  std::optional<cm::Manager> watcher_;
  Time back_;
  bool answers_with_icmp_ = false;
};

}  // namespace verbena::sim
