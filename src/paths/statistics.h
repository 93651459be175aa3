#pragma once

// The daemon's counters, as `verbena acm stats` gets them.

#include <array>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/result.h"

namespace verbena::paths {

struct DaemonFigures {
  std::uint64_t clients, requests, kernel_requests, no_data, errors, table_bytes;
};

struct PortFigures {
  std::uint64_t active, sa_reachable, subscribed;
  std::uint64_t paths, hits, misses, shared_misses, absent, unconfirmed, invalidated, evicted;
  std::uint64_t prefetched, prefetch_microseconds, name_queries;
  std::uint64_t sa_queries, sa_path_queries, sa_retries, sa_busy, sa_timeouts;
  std::uint64_t sa_in_flight, sa_queued, sa_reports, manager_changes;
};

template <class Figures>
struct Metric {
  enum Kind { counter, gauge };
  const char* name;
  std::uint64_t Figures::* value;
  Kind kind;
  const char* meaning;
};

std::span<const Metric<DaemonFigures>> daemon_metrics();
std::span<const Metric<PortFigures>> port_metrics();

struct Statistics {
  struct Port {
    /// Ends in a zero.
    std::array<char, 64> device{};
    std::uint64_t number = 0;
    PortFigures figures{};
  };

  DaemonFigures daemon{};
  std::vector<Port> ports;

  std::vector<std::uint8_t> encode() const;
  static Result<Statistics> decode(Bytes body);
};

}  // namespace verbena::paths
