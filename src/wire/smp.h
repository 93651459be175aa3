#pragma once

// Subnet management packets: the few that read a port's attributes.

#include "wire/mad.h"

namespace verbena::wire {

inline constexpr MadClass lid_routed_class{0x01}, directed_route_class{0x81};
inline constexpr std::uint8_t smp_class_version = 1;
/// The status bit of a directed-route packet on its way back.
inline constexpr std::uint16_t smp_returning = 0x8000;
inline constexpr std::size_t smp_data_offset = 64;

enum class SmpAttribute : std::uint16_t {
  node_info = 0x11,
  port_info = 0x15,
  pkey_table = 0x16,
  sm_info = 0x20
};

/// Follows the common header. With no hops, the permissive LIDs address the sender's own port.
struct SmpRoute {
  Lid source{0xffff}, destination{0xffff};
};

struct NodeInfo {
  /// Of the port that the packet came in by.
  Guid port_guid{};
};

struct PortInfo {
  std::uint64_t gid_prefix = 0;
  Lid lid{}, sm_lid{};
  /// A subnet manager runs on this port.
  bool is_sm = false;
  /// `width`, `speed`, `state` and `mtu` are encoded as in `ibv_port_attr`.
  std::uint8_t width = 0;
  std::uint8_t state = 0;
  std::uint8_t lmc = 0;
  std::uint8_t speed = 0;
  std::uint8_t mtu = 0;
  std::uint8_t sm_sl = 0;
  /// An exponent for `ib_timeout`.
  std::uint8_t subnet_timeout = 0;
  bool operator==(const PortInfo&) const = default;
};

inline constexpr std::uint8_t port_state_active = 4;
inline constexpr std::size_t pkeys_per_block = 32;

struct PkeyEntry {
  Pkey pkey{};
};

/// The rest of it is zero in one that says "not active".
struct SmInfo {
  Guid guid{};
};

// clang-format off
template <> inline constexpr auto layout<SmpRoute> = fields(40,
    reserved(0, 0, 64), field(&SmpRoute::source, 8, 0, 16), field(&SmpRoute::destination, 10, 0, 16),
    reserved(12, 0, 224));
template <> inline constexpr auto layout<NodeInfo> = fields(40,
    reserved(0, 0, 160), field(&NodeInfo::port_guid, 20, 0, 64), reserved(28, 0, 96));
template <> inline constexpr auto layout<PortInfo> = fields(64,
    reserved(0, 0, 64),                field(&PortInfo::gid_prefix, 8, 0, 64),
    field(&PortInfo::lid, 16, 0, 16),  field(&PortInfo::sm_lid, 18, 0, 16),
    reserved(20, 0, 30),               field(&PortInfo::is_sm, 23, 6, 1), reserved(23, 7, 57),
    field(&PortInfo::width, 31, 0, 8), reserved(32, 0, 4),
    field(&PortInfo::state, 32, 4, 4), reserved(33, 0, 13),
    field(&PortInfo::lmc, 34, 5, 3),   field(&PortInfo::speed, 35, 0, 4), reserved(35, 4, 4),
    field(&PortInfo::mtu, 36, 0, 4),   field(&PortInfo::sm_sl, 36, 4, 4), reserved(37, 0, 115),
    field(&PortInfo::subnet_timeout, 51, 3, 5), reserved(52, 0, 96));
template <> inline constexpr auto layout<PkeyEntry> = fields(2, field(&PkeyEntry::pkey, 0, 0, 16));
template <> inline constexpr auto layout<SmInfo> = fields(21,
    field(&SmInfo::guid, 0, 0, 64), reserved(8, 0, 104));
// clang-format on

}  // namespace verbena::wire
