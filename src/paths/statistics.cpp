#include "paths/statistics.h"

#include <cstring>

namespace verbena::paths {

std::span<const Metric<DaemonFigures>> daemon_metrics() {
  using F = DaemonFigures;
  using M = Metric<F>;
  static constexpr std::array metrics{
      M{"clients", &F::clients, M::gauge, "Connected clients"},
      M{"requests", &F::requests, M::counter, "Look-ups asked of the daemon"},
      M{"kernel_requests", &F::kernel_requests, M::counter, "Look-ups that the kernel asked for"},
      M{"no_data", &F::no_data, M::counter, "Look-ups that found nothing"},
      M{"errors", &F::errors, M::counter, "Look-ups that failed otherwise"},
      M{"table_bytes", &F::table_bytes, M::gauge, "Memory that the shared table occupies"},
  };
  static_assert(metrics.size() * sizeof(std::uint64_t) == sizeof(F));
  return metrics;
}

std::span<const Metric<PortFigures>> port_metrics() {
  using F = PortFigures;
  using M = Metric<F>;
  static constexpr std::array metrics{
      M{"active", &F::active, M::gauge, "1 if the port is active"},
      M{"sa_reachable", &F::sa_reachable, M::gauge, "1 unless the SA has stopped answering"},
      M{"subscribed", &F::subscribed, M::gauge, "1 if the SA reports ports that come and go"},
      M{"paths", &F::paths, M::gauge, "Entries in the path database"},
      M{"hits", &F::hits, M::counter, "Look-ups answered from the database"},
      M{"misses", &F::misses, M::counter, "Look-ups that needed the SA"},
      M{"shared_misses", &F::shared_misses, M::counter, "Misses that shared another's query"},
      M{"absent", &F::absent, M::counter, "Look-ups answered by a remembered absence"},
      M{"unconfirmed", &F::unconfirmed, M::counter, "Doubted paths served with the SA away"},
      M{"invalidated", &F::invalidated, M::counter, "Paths put in doubt or dropped by a change"},
      M{"evicted", &F::evicted, M::counter, "Entries dropped for want of room"},
      M{"prefetched", &F::prefetched, M::gauge, "Destinations that the last prefetch stored"},
      M{"prefetch_microseconds", &F::prefetch_microseconds, M::gauge, "How long it took"},
      M{"name_queries", &F::name_queries, M::counter, "Names and addresses asked by multicast"},
      M{"sa_queries", &F::sa_queries, M::counter, "Queries of any kind sent to the SA"},
      M{"sa_path_queries", &F::sa_path_queries, M::counter, "Queries for paths sent to the SA"},
      M{"sa_retries", &F::sa_retries, M::counter, "Queries sent again"},
      M{"sa_busy", &F::sa_busy, M::counter, "Answers that said the SA is busy"},
      M{"sa_timeouts", &F::sa_timeouts, M::counter, "Queries given up"},
      M{"sa_in_flight", &F::sa_in_flight, M::gauge, "Queries that await an answer"},
      M{"sa_queued", &F::sa_queued, M::gauge, "Queries that await their turn"},
      M{"sa_reports", &F::sa_reports, M::counter, "Reports of ports that came or went"},
      M{"manager_changes", &F::manager_changes, M::counter,
        "Subnet manager restarts and failovers"},
  };
  static_assert(metrics.size() * sizeof(std::uint64_t) == sizeof(F));
  return metrics;
}

std::vector<std::uint8_t> Statistics::encode() const {
  std::vector<std::uint8_t> body(sizeof daemon + ports.size() * sizeof(Port));
  std::memcpy(body.data(), &daemon, sizeof daemon);
  for (std::size_t i = 0; i < ports.size(); ++i) {
    std::memcpy(&body[sizeof daemon + i * sizeof(Port)], &ports[i], sizeof(Port));
  }
  return body;
}

Result<Statistics> Statistics::decode(Bytes body) {
  Statistics all;
  if (body.size() % sizeof(Port) != sizeof all.daemon) {
    return fail(EPROTO, "the path daemon is of another version of verbena");
  }
  std::memcpy(&all.daemon, body.data(), sizeof all.daemon);
  for (body = body.subspan(sizeof all.daemon); !body.empty(); body = body.subspan(sizeof(Port))) {
    Port& port = all.ports.emplace_back();
    std::memcpy(&port, body.data(), sizeof port);
    port.device.back() = 0;
  }
  return all;
}

}  // namespace verbena::paths
