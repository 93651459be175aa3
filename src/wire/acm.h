#pragma once

// The two protocols of the InfiniBand communication management assistant (ACM): messages between a
// client and its host's daemon, and the MADs by which daemons learn each other's addresses.

#include <span>
#include <string>

#include "wire/sa.h"

namespace verbena::wire {

inline constexpr std::uint8_t acm_version = 1;

enum class AcmOperation : std::uint8_t {
  resolve = 1,
  performance = 2,
  endpoint = 3,
  // Verbena's own, which a stock daemon answers by closing the connection.
  path_failed = 8,
  statistics,
  services,
  host,
  locate,
  join,
};

enum class AcmStatus : std::uint8_t {
  success,
  no_memory,
  invalid,
  no_data,
  not_connected = 5,
  timed_out,
  bad_source,
  bad_source_type,
  bad_destination,
  bad_destination_type,
};

/// The counters of a performance query, in the order of its answer.
enum class AcmCounter : std::uint8_t {
  error,
  resolve,
  no_data,
  address_query,
  address_cache,
  route_query,
  route_cache,
};
inline constexpr std::size_t acm_counter_count = 7;

enum class AcmType : std::uint16_t { none, name, ipv4, ipv6, gid, lid, path = 0x10 };

namespace acm_flag {
enum : std::uint32_t {
  source = 1 << 0,
  destination = 1 << 1,
  /// Verbena's own: answer with the alternate paths too.
  all_paths = 1 << 29,
  /// Start a look-up, but answer only from the cache.
  no_delay = 1 << 30,
  /// Pass the path record to the SA as it is.
  query_sa = 1U << 31,
};
}  // namespace acm_flag

/// The flags of an answer's paths, which are those of `ibv_path_data`.
namespace path_flag {
enum : std::uint32_t {
  management = 1 << 0,
  primary = 1 << 1,
  alternate = 1 << 2,
  outbound = 1 << 3,
  bidirectional = outbound | 1 << 5,
};
}  // namespace path_flag

/// Those of a path that serves every purpose.
constexpr std::uint32_t path_flags(bool is_primary) {
  using namespace path_flag;
  return management | bidirectional | (is_primary ? primary : alternate);
}

using AcmBytes = std::array<std::uint8_t, 64>;

/// A name, an IP address, a GID or a LID. Its unused bytes are zero and a name is in lower case.
struct AcmAddress {
  AcmType type{};
  AcmBytes bytes{};

  static AcmAddress from_wire(AcmType type, const AcmBytes& bytes);
  static AcmAddress from_ip(const Gid& ip);
  /// An IP address if the text is one, else a name. Empty if it is too long for that.
  static std::optional<AcmAddress> parse(std::string_view text);

  bool is_ip() const { return type == AcmType::ipv4 || type == AcmType::ipv6; }
  /// An IPv4 address comes mapped into IPv6.
  Gid ip() const;

  auto operator<=>(const AcmAddress&) const = default;
};

std::string to_string(const AcmAddress& address);
std::size_t hash_value(const AcmAddress& address);

// Client messages never leave the host, so they are plain structs in its byte order.

struct AcmHeader {
  static constexpr std::uint8_t answer_bit = 0x80;

  std::uint8_t version = acm_version;
  std::uint8_t opcode = 0;
  AcmStatus status{};
  /// Their meaning depends on the operation.
  std::array<std::uint8_t, 3> data{};
  std::uint16_t stored_length = 0;
  std::uint64_t tid = 0;

  AcmOperation operation() const { return static_cast<AcmOperation>(opcode & 0x0f); }
  /// Of the whole message. It is big-endian in every operation but `resolve`.
  std::size_t length() const { return in_stored_order(stored_length); }
  void set_length(std::size_t length) { stored_length = in_stored_order(length); }

  /// The header of the answer to this request, with `body` bytes after it.
  AcmHeader answer(AcmStatus outcome, std::size_t body = 0) const {
    AcmHeader header{.opcode = std::uint8_t(opcode | answer_bit), .status = outcome, .tid = tid};
    header.set_length(sizeof header + body);
    return header;
  }

 private:
  std::uint16_t in_stored_order(std::uint16_t length) const {
    return operation() == AcmOperation::resolve ? length : htobe16(length);
  }
};

struct AcmEntry {
  std::uint32_t flags = 0;
  AcmType type{};
  std::uint16_t reserved = 0;
  AcmBytes bytes{};

  static AcmEntry of(const AcmAddress& address, std::uint32_t flags) {
    return {.flags = flags, .type = address.type, .bytes = address.bytes};
  }
  static AcmEntry of(const PathRecord& path, std::uint32_t flags) {
    return {.flags = flags, .type = AcmType::path, .bytes = encode(path)};
  }
  AcmAddress address() const { return AcmAddress::from_wire(type, bytes); }
  PathRecord path() const { return decode_at<PathRecord>(bytes.data()); }
};

/// The longest request, and the longest answer to `resolve`.
struct AcmMessage {
  AcmHeader header;
  std::array<AcmEntry, 8> slots;

  /// A request with no entries yet.
  static AcmMessage request(AcmOperation operation) {
    AcmMessage message{.header = {.opcode = raw(operation)}};
    message.header.set_length(sizeof(AcmHeader));
    return message;
  }
  /// The header's length must have been checked.
  std::span<const AcmEntry> entries() const {
    return {slots.data(), (header.length() - sizeof header) / sizeof(AcmEntry)};
  }
  void add(const AcmEntry& entry) {
    slots.at(entries().size()) = entry;
    header.set_length(header.length() + sizeof entry);
  }
  Bytes bytes() const { return bytes_of(*this).first(header.length()); }
};

static_assert(sizeof(AcmHeader) == 16 && sizeof(AcmEntry) == 72 && sizeof(AcmMessage) == 592);

/// Starts the answer to an endpoint query. A Name for each address follows.
struct AcmEndpoint {
  Guid device{};
  std::uint8_t port = 0, port_count = 0;
  Pkey pkey{};
  std::uint16_t address_count = 0;
  Name provider{};
};

/// The body of a `join` request, and of its answer.
struct AcmJoin {
  McMemberRecord record;
  std::uint64_t components = 0;
};

inline constexpr std::uint8_t acm_class_version = 1;
inline constexpr std::uint32_t acm_qkey = 0x8001'0000;
/// The class-specific field of an address query and of its answer.
inline constexpr std::uint16_t acm_control_resolve = 1;
/// An ACM MAD has no attribute: its record follows the transaction ID.
inline constexpr std::size_t acm_record_offset = 16;

/// "Who has `destination`?", asked of a multicast group. The answer names only a group in common.
struct AcmQuery {
  AcmType destination_type{}, source_type{};
  std::uint8_t destination_length = 0, source_length = 0;
  AcmBytes destination{}, source{};
  /// The sender's multicast groups, the slowest first.
  std::array<Gid, 6> groups{};
  std::uint8_t group_count = 0;
};

// clang-format off
template <> inline constexpr auto layout<AcmEndpoint> = fields(80,
    field(&AcmEndpoint::device, 0, 0, 64),    field(&AcmEndpoint::port, 8, 0, 8),
    field(&AcmEndpoint::port_count, 9, 0, 8), reserved(10, 0, 16),
    field(&AcmEndpoint::pkey, 12, 0, 16),     field(&AcmEndpoint::address_count, 14, 0, 16),
    field(&AcmEndpoint::provider, 16));
template <> inline constexpr auto layout<AcmJoin> = fields(60,
    field(&AcmJoin::record, 0), field(&AcmJoin::components, 52, 0, 64));
template <> inline constexpr auto layout<AcmQuery> = fields(232,
    field(&AcmQuery::destination_type, 0, 0, 8), field(&AcmQuery::destination_length, 1, 0, 8),
    field(&AcmQuery::source_type, 2, 0, 8),      field(&AcmQuery::source_length, 3, 0, 8),
    field(&AcmQuery::group_count, 4, 0, 8),      reserved(5, 0, 24),
    field(&AcmQuery::destination, 8),            field(&AcmQuery::source, 72),
    field(&AcmQuery::groups, 136));
// clang-format on

/// The multicast group of the daemons in one partition that can use this rate and MTU.
Gid acm_group(Pkey pkey, std::uint8_t rate, std::uint8_t mtu);

}  // namespace verbena::wire
