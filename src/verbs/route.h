#pragma once

#include "wire/ip.h"

namespace verbena::verbs {

/// An address vector with its source GID looked up: where a packet goes, or came from.
struct Route {
  wire::GlobalRoute global;
  /// The index of the network device that owns the local address.
  std::int32_t device = 0;
  Lid source_lid{}, destination_lid{};
  std::uint8_t service_level = 0;
  /// Always so on RoCE.
  bool has_grh = true;
  /// The low bits of the destination LID, which a datagram's completion reports.
  std::uint8_t path_bits = 0;
  /// A connected sender's `ibv_mtu`, for a link whose packets do not show it. Otherwise 0.
  std::uint8_t path_mtu = 0;

  bool is_infiniband() const { return source_lid != Lid{}; }
};

}  // namespace verbena::verbs
