#pragma once

// What is asked of the path database, and what it answers.

#include <boost/container/static_vector.hpp>
#include <string_view>

#include "wire/sa.h"

namespace verbena::sa {

struct PathKey {
  /// First, so that the keys of one destination sort together.
  Gid destination;
  /// Zero for the port that reaches the destination.
  Gid source;
  std::uint64_t service_id = 0;
  /// Names the destination if its GID is zero.
  Lid destination_lid{};
  /// Zero for the port's first partition.
  Pkey pkey{};
  std::uint16_t qos_class = 0;
  /// Wider than on the wire, so that the key has no padding.
  std::uint16_t traffic_class = 0;

  static PathKey of(const wire::PathRecord& query) {
    return {.destination = query.dgid,
            .source = query.sgid,
            .service_id = query.service_id,
            .destination_lid = query.dgid.is_zero() ? query.dlid : Lid{},
            .pkey = query.pkey,
            .qos_class = query.qos_class,
            .traffic_class = query.traffic_class};
  }

  /// The query for reversible paths with this key.
  wire::PathRecord query() const {
    return {.service_id = service_id,
            .dgid = destination,
            .sgid = source,
            .dlid = destination_lid,
            .traffic_class = static_cast<std::uint8_t>(traffic_class),
            .reversible = true,
            .path_count = 1,
            .pkey = pkey,
            .qos_class = qos_class};
  }

  /// The key under which the answer is kept. An SA without a QoS policy gives every service the
  /// same paths, so they share one entry.
  PathKey canonical(bool sa_has_qos) const {
    PathKey key = sa_has_qos ? *this : PathKey{destination, source, 0, destination_lid};
    key.pkey = wire::partition_of(pkey);
    return key;
  }

  auto operator<=>(const PathKey&) const = default;
};

/// As many as fit in one MAD, so that an answer is never segmented, or cut.
inline constexpr std::size_t max_paths =
    (wire::mad_size - wire::sa_data_offset) / wire::size_of<wire::PathRecord>;

/// The primary path, then the alternates that the ports' extra LIDs (LMC) allow.
using Paths = boost::container::static_vector<wire::PathRecord, max_paths>;

/// Where an answer came from.
enum class Origin : std::uint8_t {
  /// A stock daemon or a plug-in, which do not say.
  daemon,
  shared_table,
  cache,
  subnet_administrator,
  route_file,
  multicast,
  loopback,
  /// Due to be confirmed, but the SA is away.
  unconfirmed,
};

std::string_view describe(Origin origin);

struct Answer {
  /// Never empty.
  Paths paths;
  Origin origin{};
};

}  // namespace verbena::sa
