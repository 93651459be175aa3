#pragma once

// A path as librdmacm shows it to programs, whichever back end found it.

#include <endian.h>
#include <infiniband/sa.h>

#include <bit>

#include "wire/path_record.h"

namespace verbena::cma {

inline ibv_gid to_ibv(const Gid& gid) { return std::bit_cast<ibv_gid>(gid.bytes); }

/// `flags` are IBV_PATH_FLAG bits.
inline ibv_sa_path_rec to_ibv(const wire::PathRecord& path, std::uint8_t flags) {
  constexpr std::uint8_t exactly = raw(wire::Selector::exactly);
  return {.dgid = to_ibv(path.dgid),
          .sgid = to_ibv(path.sgid),
          .dlid = htobe16(raw(path.dlid)),
          .slid = htobe16(raw(path.slid)),
          .flow_label = htobe32(path.flow_label),
          .hop_limit = path.hop_limit,
          .traffic_class = path.traffic_class,
          .reversible = path.reversible,
          .numb_path = 1,
          .pkey = htobe16(raw(path.pkey)),
          .sl = path.sl,
          .mtu_selector = exactly,
          .mtu = path.mtu,
          .rate_selector = exactly,
          .rate = path.rate,
          .packet_life_time_selector = exactly,
          .packet_life_time = path.packet_lifetime,
          .preference = flags};
}

}  // namespace verbena::cma
