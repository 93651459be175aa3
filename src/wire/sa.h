#pragma once

// The subnet administrator's MAD class, and its records other than PathRecord.

#include "wire/mad.h"
#include "wire/path_record.h"

namespace verbena::wire {

inline constexpr std::uint8_t sa_class_version = 2;

enum class SaAttribute : std::uint16_t {
  class_port_info = 0x01,
  notice = 0x02,
  inform_info = 0x03,
  node_record = 0x11,
  switch_info_record = 0x14,
  service_record = 0x31,
  path_record = 0x35,
  mc_member_record = 0x38,
  inform_info_record = 0xf3,
};

/// The high byte of an SA MAD's status.
enum class SaStatus : std::uint8_t {
  ok,
  no_resources,
  invalid_request,
  no_records,
  too_many_records,
  invalid_gid,
  insufficient_components,
  denied,
};

/// Follows the common header. The RMPP fields are left to the kernel, which reassembles long
/// answers.
struct SaHeader {
  /// The distance between the records of a table, in units of eight bytes.
  std::uint16_t record_stride = 0;
  /// Which fields of the request's record count.
  std::uint64_t components = 0;
};

namespace path_component {
enum : std::uint64_t {
  service_id = 3 << 0,
  dgid = 1 << 2,
  sgid = 1 << 3,
  dlid = 1 << 4,
  slid = 1 << 5,
  flow_label = 1 << 8,
  hop_limit = 1 << 9,
  traffic_class = 1 << 10,
  reversible = 1 << 11,
  path_count = 1 << 12,
  pkey = 1 << 13,
  qos_class = 1 << 14,
  sl = 1 << 15,
  mtu_selector = 1 << 16,
  mtu = 1 << 17,
  rate_selector = 1 << 18,
  rate = 1 << 19,
  packet_lifetime_selector = 1 << 20,
  packet_lifetime = 1 << 21,
};
}  // namespace path_component

namespace join_state {
enum : std::uint8_t { full_member = 1, non_member = 2, send_only = 4, send_only_full_member = 8 };
}

struct McMemberRecord {
  Gid mgid, port_gid;
  std::uint32_t qkey = 0;
  Lid mlid{};
  Selector mtu_selector{};
  std::uint8_t mtu = 0;
  std::uint8_t traffic_class = 0;
  Pkey pkey{};
  Selector rate_selector{};
  std::uint8_t rate = 0;
  Selector packet_lifetime_selector{};
  std::uint8_t packet_lifetime = 0;
  std::uint8_t sl = 0;
  std::uint32_t flow_label = 0;
  std::uint8_t hop_limit = 0;
  std::uint8_t scope = 0;
  std::uint8_t join_state = 0;
  bool proxy_join = false;
  bool operator==(const McMemberRecord&) const = default;
};

namespace member_component {
enum : std::uint64_t {
  mgid = 1 << 0,
  port_gid = 1 << 1,
  qkey = 1 << 2,
  /// With its selector.
  mtu = 3 << 4,
  traffic_class = 1 << 6,
  pkey = 1 << 7,
  /// With its selector.
  rate = 3 << 8,
  sl = 1 << 12,
  flow_label = 1 << 13,
  hop_limit = 1 << 14,
  scope = 1 << 15,
  join_state = 1 << 16,

  /// Enough to join a group that exists, or to leave one.
  membership = mgid | port_gid | join_state,
  /// Enough to create a group too.
  creation = membership | qkey | traffic_class | pkey | sl | flow_label,
};
}  // namespace member_component

/// Text padded with zeros. One that fills the field has no terminator.
using Name = std::array<char, 64>;

struct ServiceRecord {
  std::uint64_t id = 0;
  Gid gid;
  Pkey pkey{};
  std::uint32_t lease = 0;
  std::array<std::uint8_t, 16> key{};
  Name name{};
  std::array<std::uint8_t, 64> data{};
  bool operator==(const ServiceRecord&) const = default;
};

namespace service_component {
enum : std::uint64_t { id = 1 << 0, gid = 1 << 1, pkey = 1 << 2, name = 1 << 6 };
}

struct NodeRecord {
  Lid lid{};
  Guid system_guid{}, node_guid{}, port_guid{};
  Name description{};
};

namespace node_component {
enum : std::uint64_t { port_guid = 1 << 8, description = 1 << 14 };
}

struct SwitchInfoRecord {
  /// The highest unicast LID that the switch forwards.
  Lid top_lid{};
};

struct ClassPortInfo {
  /// The SA chooses paths by service ID, QoS class and traffic class.
  bool supports_qos = false;
};

enum class Trap : std::uint16_t { port_arrived = 64, port_left = 65 };

/// A subscription to one generic trap that the subnet manager raises about any port.
struct InformInfo {
  Lid first_lid = permissive_lid;
  bool generic = true;
  bool subscribe = true;
  /// All types.
  std::uint16_t type = 0xffff;
  Trap trap{};
  Qpn qpn = management_qpn;
  /// An exponent for `ib_timeout`: about two seconds.
  std::uint8_t response_time = 19;
  /// A class manager.
  std::uint32_t producer = 4;
};

struct InformInfoRecord {
  Gid subscriber;
  InformInfo info;
};

inline constexpr std::uint64_t subscriber_component = 1;

struct Notice {
  bool generic = true;
  Trap trap{};
  /// The port that arrived or left.
  Gid gid;
};

// clang-format off
template <> inline constexpr auto layout<SaHeader> = fields(32,
    reserved(0, 0, 160), field(&SaHeader::record_stride, 20, 0, 16), reserved(22, 0, 16),
    field(&SaHeader::components, 24, 0, 64));
template <> inline constexpr auto layout<McMemberRecord> = fields(52,
    field(&McMemberRecord::mgid, 0),                  field(&McMemberRecord::port_gid, 16),
    field(&McMemberRecord::qkey, 32, 0, 32),          field(&McMemberRecord::mlid, 36, 0, 16),
    field(&McMemberRecord::mtu_selector, 38, 0, 2),   field(&McMemberRecord::mtu, 38, 2, 6),
    field(&McMemberRecord::traffic_class, 39, 0, 8),  field(&McMemberRecord::pkey, 40, 0, 16),
    field(&McMemberRecord::rate_selector, 42, 0, 2),  field(&McMemberRecord::rate, 42, 2, 6),
    field(&McMemberRecord::packet_lifetime_selector, 43, 0, 2),
    field(&McMemberRecord::packet_lifetime, 43, 2, 6),
    field(&McMemberRecord::sl, 44, 0, 4),             field(&McMemberRecord::flow_label, 44, 4, 20),
    field(&McMemberRecord::hop_limit, 47, 0, 8),      field(&McMemberRecord::scope, 48, 0, 4),
    field(&McMemberRecord::join_state, 48, 4, 4),     field(&McMemberRecord::proxy_join, 49, 0, 1),
    reserved(49, 1, 23));
template <> inline constexpr auto layout<ServiceRecord> = fields(176,
    field(&ServiceRecord::id, 0, 0, 64),     field(&ServiceRecord::gid, 8),
    field(&ServiceRecord::pkey, 24, 0, 16),  reserved(26, 0, 16),
    field(&ServiceRecord::lease, 28, 0, 32), field(&ServiceRecord::key, 32),
    field(&ServiceRecord::name, 48),         field(&ServiceRecord::data, 112));
template <> inline constexpr auto layout<NodeRecord> = fields(108,
    field(&NodeRecord::lid, 0, 0, 16),         reserved(2, 0, 48),
    field(&NodeRecord::system_guid, 8, 0, 64), field(&NodeRecord::node_guid, 16, 0, 64),
    field(&NodeRecord::port_guid, 24, 0, 64),  reserved(32, 0, 96),
    field(&NodeRecord::description, 44));
template <> inline constexpr auto layout<SwitchInfoRecord> = fields(24,
    reserved(0, 0, 80), field(&SwitchInfoRecord::top_lid, 10, 0, 16), reserved(12, 0, 96));
template <> inline constexpr auto layout<ClassPortInfo> = fields(72,
    reserved(0, 0, 57), field(&ClassPortInfo::supports_qos, 7, 1, 1), reserved(7, 2, 518));
template <> inline constexpr auto layout<InformInfo> = fields(36,
    reserved(0, 0, 128),                   field(&InformInfo::first_lid, 16, 0, 16),
    reserved(18, 0, 32),                   field(&InformInfo::generic, 22, 0, 8),
    field(&InformInfo::subscribe, 23, 0, 8), field(&InformInfo::type, 24, 0, 16),
    field(&InformInfo::trap, 26, 0, 16),   field(&InformInfo::qpn, 28, 0, 24),
    reserved(31, 0, 3),                    field(&InformInfo::response_time, 31, 3, 5),
    reserved(32, 0, 8),                    field(&InformInfo::producer, 33, 0, 24));
template <> inline constexpr auto layout<InformInfoRecord> = fields(60,
    field(&InformInfoRecord::subscriber, 0), reserved(16, 0, 64), field(&InformInfoRecord::info, 24));
template <> inline constexpr auto layout<Notice> = fields(80,
    field(&Notice::generic, 0, 0, 1), reserved(0, 1, 31), field(&Notice::trap, 4, 0, 16),
    reserved(6, 0, 80),               field(&Notice::gid, 16), reserved(32, 0, 384));
// clang-format on

/// Where the records of an SA MAD start.
inline constexpr std::size_t sa_data_offset = size_of<MadHeader> + size_of<SaHeader>;

template <HasLayout Record>
Mad make_sa_mad(Method method, SaAttribute attribute, std::uint64_t components,
                const Record& record) {
  return make_mad({.mad_class = MadClass::sa,
                   .class_version = sa_class_version,
                   .method = method,
                   .attribute = raw(attribute)},
                  SaHeader{.components = components}, record);
}

/// The fields of a query that are not zero, which is how ACM's clients say what they ask for.
std::uint64_t components_of(const PathRecord& query);

/// Text past the size of a Name is dropped.
Name to_name(std::string_view text);
std::string_view text_of(const Name& name);

/// The same for a full and for a limited member.
constexpr Pkey partition_of(Pkey pkey) { return static_cast<Pkey>(raw(pkey) | 0x8000); }

/// A GID is a subnet's prefix and then a port's GUID.
Gid make_gid(std::uint64_t prefix, Guid guid);
std::uint64_t prefix_of(const Gid& gid);
Guid guid_of(const Gid& gid);

}  // namespace verbena::wire
