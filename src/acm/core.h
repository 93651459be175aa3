#pragma once

#include "acm/ipoib.h"
#include "acm/kernel_requests.h"
#include "acm/plugin.h"
#include "acm/port.h"
#include "paths/files.h"

namespace verbena::acm {

/// Owns the ports, and hands each request to the provider of the port that it leaves from.
class Core final : public Port::Owner, RequestHandler {
 public:
  Core(EventLoop& loop, const Configuration& configuration, Complain complain);
  ~Core();

  /// Finds what is wrong with the configuration on this host, without opening a port.
  Result<void> check();
  /// Returns once each port's state is known. Fails if there is no InfiniBand port, or if the
  /// providers refuse them all.
  Result<void> open_ports(const paths::Files& files);
  void serve(Fd clients, Fd kernel);
  void run_once();
  /// Tells the SA that this host leaves its groups and subscriptions, waiting briefly, and
  /// closes the ports and the table.
  void stop();

  EventLoop& loop() override { return loop_; }
  const Configuration& configuration() const override { return configuration_; }
  paths::TableWriter* table() override { return table_.get(); }
  Counters& counters() override { return counters_; }
  void complain(const std::string& problem) override { complain_(problem); }
  void answer(ClientId client, const wire::AcmHeader& header, Bytes body) override;

 private:
  struct Source {
    Endpoint* endpoint = nullptr;
    const LocalAddress* address = nullptr;
  };

  // core.cpp: ports, addresses and time.
  Result<std::unique_ptr<Provider>> make_provider(Port& port) override;
  std::vector<LocalAddress> addresses_of(const Endpoint& endpoint) const override;
  void check_assigned_ports();
  void check_assigned_partitions(const Device& device, unsigned port, std::span<const Pkey> pkeys);
  void on_device_event(const Device& device);
  void on_network_change();
  void run_until(Time deadline);
  void update_table(Time now);

  // core_resolve.cpp: which endpoint a look-up leaves from.
  void on_request(ClientId client, wire::AcmMessage& message) override;
  void on_client_gone(ClientId client) override;
  wire::AcmStatus resolve_path(ClientId client, wire::AcmMessage& message);
  wire::AcmStatus resolve_address(ClientId client, wire::AcmMessage& message);
  Source source_of(const wire::PathRecord& path);
  Source source_of(const wire::AcmAddress& address);
  Source choose_source(const wire::AcmAddress& destination);
  /// Those of the active ports, or of the ports with this number.
  std::vector<Endpoint*> endpoints(unsigned port_number = 0);

  // core_queries.cpp: every other request. Each answers, or returns the status to refuse with.
  wire::AcmStatus report_performance(ClientId client, const wire::AcmMessage& message);
  wire::AcmStatus report_endpoint(ClientId client, const wire::AcmMessage& message);
  wire::AcmStatus report_statistics(ClientId client, const wire::AcmMessage& message);
  wire::AcmStatus take_failure(ClientId client, const wire::AcmMessage& message);
  wire::AcmStatus find_services(ClientId client, const wire::AcmMessage& message);
  wire::AcmStatus locate(ClientId client, const wire::AcmMessage& message);
  wire::AcmStatus describe_host(ClientId client, const wire::AcmMessage& message);
  wire::AcmStatus join_for(ClientId client, const wire::AcmMessage& message);
  void read_host(ClientId client, const wire::AcmHeader& request, Port& port,
                 const wire::NodeRecord& node, Time now);
  void succeed(ClientId client, const wire::AcmHeader& request, Bytes body);
  void refuse(ClientId client, const wire::AcmHeader& request, const Error& error);
  Port* simulated_port();

  EventLoop& loop_;
  const Configuration& configuration_;
  Complain complain_;
  Counters counters_;
  std::unique_ptr<paths::TableWriter> table_;
  paths::KeyRules rules_;
  Time next_lease_{};
  Plugins plugins_{*this};
  std::vector<Device> devices_;
  Fd network_changes_;
  std::list<EventLoop::Watch> watches_;
  std::vector<IpoibAddress> ipoib_;
  /// The source address that the kernel's routes give each destination. Zero for none.
  boost::unordered_flat_map<Gid, Gid> routed_sources_;
  std::optional<Server> server_;
  std::optional<KernelRequests> kernel_;
  std::map<ClientId, std::pair<Port*, sa::Groups::Holder>> memberships_;
  /// Last, since closing one answers clients.
  std::vector<std::unique_ptr<Port>> ports_;
};

}  // namespace verbena::acm
