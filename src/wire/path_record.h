#pragma once

// The subnet administrator's PathRecord. Its bytes are also those of `ibv_path_record`.

#include "wire/layout.h"

namespace verbena::wire {

/// How a query's MTU, rate or packet lifetime is to be compared. Answers say `exactly`.
enum class Selector : std::uint8_t { greater, less, exactly, best };

/// Stands for "whichever port this reaches".
inline constexpr Lid permissive_lid{0xffff};

struct PathRecord {
  std::uint64_t service_id = 0;
  Gid dgid, sgid;
  Lid dlid{}, slid{};
  std::uint32_t flow_label = 0;
  bool raw_traffic = false;
  std::uint8_t hop_limit = 0;
  std::uint8_t traffic_class = 0;
  bool reversible = false;
  std::uint8_t path_count = 0;
  Pkey pkey{};
  std::uint16_t qos_class = 0;
  std::uint8_t sl = 0;
  Selector mtu_selector{};
  /// An `ibv_mtu`.
  std::uint8_t mtu = 0;
  Selector rate_selector{};
  /// An `ibv_rate`.
  std::uint8_t rate = 0;
  Selector packet_lifetime_selector{};
  /// An exponent for `ib_timeout`.
  std::uint8_t packet_lifetime = 0;
  std::uint8_t preference = 0;
  bool operator==(const PathRecord&) const = default;
};

// clang-format off
template <> inline constexpr auto layout<PathRecord> = fields(64,
    field(&PathRecord::service_id, 0, 0, 64),
    field(&PathRecord::dgid, 8),                 field(&PathRecord::sgid, 24),
    field(&PathRecord::dlid, 40, 0, 16),         field(&PathRecord::slid, 42, 0, 16),
    field(&PathRecord::raw_traffic, 44, 0, 1),   reserved(44, 1, 3),
    field(&PathRecord::flow_label, 44, 4, 20),   field(&PathRecord::hop_limit, 47, 0, 8),
    field(&PathRecord::traffic_class, 48, 0, 8), field(&PathRecord::reversible, 49, 0, 1),
    field(&PathRecord::path_count, 49, 1, 7),    field(&PathRecord::pkey, 50, 0, 16),
    field(&PathRecord::qos_class, 52, 0, 12),    field(&PathRecord::sl, 53, 4, 4),
    field(&PathRecord::mtu_selector, 54, 0, 2),  field(&PathRecord::mtu, 54, 2, 6),
    field(&PathRecord::rate_selector, 55, 0, 2), field(&PathRecord::rate, 55, 2, 6),
    field(&PathRecord::packet_lifetime_selector, 56, 0, 2),
    field(&PathRecord::packet_lifetime, 56, 2, 6),
    field(&PathRecord::preference, 57, 0, 8),    reserved(58, 0, 48));
// clang-format on

/// The same path as its far end sees it.
constexpr PathRecord reversed(PathRecord path) {
  std::swap(path.sgid, path.dgid);
  std::swap(path.slid, path.dlid);
  return path;
}

}  // namespace verbena::wire
