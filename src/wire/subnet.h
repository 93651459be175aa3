#pragma once

// The rules of addressing within an InfiniBand subnet: LIDs, partitions and multicast groups.

#include <algorithm>

#include "wire/ids.h"

namespace verbena::wire {

/// The 2^`lmc` LIDs that one port answers to.
struct LidRange {
  Lid base{};
  std::uint8_t lmc = 0;

  constexpr bool contains(Lid lid) const { return raw(lid) >> lmc == raw(base) >> lmc; }
  /// The low bits of a LID, which choose among the routes to a port.
  constexpr std::uint8_t path_bits(unsigned lid) const { return lid & ((1U << lmc) - 1); }
  constexpr Lid at(std::uint8_t bits) const {
    return static_cast<Lid>(raw(base) | path_bits(bits));
  }
};

constexpr bool is_multicast(Lid lid) { return raw(lid) >= 0xc000 && raw(lid) != 0xffff; }

inline constexpr std::uint16_t full_member_bit = 0x8000;

/// Partition 0 does not exist: it marks an empty entry of a P_Key table.
constexpr bool names_partition(Pkey pkey) { return (raw(pkey) & ~full_member_bit) != 0; }
constexpr bool same_partition(Pkey a, Pkey b) {
  return ((raw(a) ^ raw(b)) & ~full_member_bit) == 0;
}
constexpr bool is_full_member(Pkey pkey) { return (raw(pkey) & full_member_bit) != 0; }

/// Two limited members of a partition cannot reach each other.
constexpr bool may_communicate(Pkey a, Pkey b) {
  return same_partition(a, b) && names_partition(a) && (is_full_member(a) || is_full_member(b));
}

/// The MGID for an IP multicast address, as in RFC 4391. Linux's rdma_cm keeps the groups of its
/// UDP port space apart from IPoIB's by another signature.
inline Gid ip_group_gid(const Gid& ip, Pkey pkey, bool for_ipoib) {
  const unsigned partition = raw(pkey) | full_member_bit;
  Gid mgid{{0xff, 0x12, static_cast<std::uint8_t>(ip.is_ipv4() ? 0x40 : 0x60),
            static_cast<std::uint8_t>(for_ipoib ? 0x1b : 0x01),
            static_cast<std::uint8_t>(partition >> 8), static_cast<std::uint8_t>(partition)}};
  const int kept = ip.is_ipv4() ? 4 : 10;
  std::copy(ip.bytes.end() - kept, ip.bytes.end(), mgid.bytes.end() - kept);
  if (ip.is_ipv4()) mgid.bytes[12] &= 0x0f;
  return mgid;
}

/// The SA chose this MGID, so it stands for itself even in an IPv6 address.
constexpr bool is_assigned_group(const Gid& mgid) {
  return mgid.bytes[0] == 0xff && mgid.bytes[1] >> 4 == 1 && mgid.bytes[2] == 0xa0 &&
         mgid.bytes[3] == 0x1b;
}

}  // namespace verbena::wire
