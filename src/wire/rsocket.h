#pragma once

// The messages of the rsocket protocol, version 1. docs/rsockets.md says how they are used.

#include <bit>

#include "wire/ip_cm.h"
#include "wire/layout.h"

namespace verbena::wire::rsocket {

inline constexpr std::uint8_t protocol_version = 1;
inline constexpr bool host_is_big_endian = std::endian::native == std::endian::big;

/// Memory that the other side may write. Big-endian in a Hello; when written into the other side's
/// tables it is this struct as it stands, in the reader's byte order.
struct Region {
  std::uint64_t address;
  std::uint32_t key;
  std::uint32_t length;

  Region byte_swapped() const {
    return {__builtin_bswap64(address), __builtin_bswap32(key), __builtin_bswap32(length)};
  }
  bool operator==(const Region&) const = default;
};

/// A region that `riowrite` reaches at `offset`. Written like a Region.
struct Mapping {
  std::uint64_t offset;
  Region region;

  Mapping byte_swapped() const { return {__builtin_bswap64(offset), region.byte_swapped()}; }
};
static_assert(sizeof(Region) == 16 && sizeof(Mapping) == 24);

/// The private data of a connection request and of its reply.
struct Hello {
  std::uint8_t version = protocol_version;
  bool has_mappings = true;
  bool big_endian = host_is_big_endian;
  /// How many counted notices the other side may send at first.
  std::uint16_t credits = 0;
  std::uint8_t mapping_count_code = 0;
  /// An array of `length` Regions for further buffers, followed by the array of Mappings.
  Region tables{};
  Region first_buffer{};
};

/// With AF_IB, a request's Hello follows room for the IP addressing header.
inline constexpr std::size_t ib_hello_offset = size_of<IpCmHeader>;

/// Counts up to 128 are exact; larger ones go in steps of 256.
constexpr std::uint32_t mapping_count(std::uint8_t code) {
  return code <= 128 ? code : (code - 128U) * 256;
}
/// Rounds up where it can.
constexpr std::uint8_t mapping_count_code(std::uint32_t count) {
  return count <= 128 ? count : 128 + std::min((count - 1) / 256 + 1, 127U);
}

/// The 32 bits that follow a write: its immediate data, or on iWARP a send in host byte order.
struct Notice {
  enum class Kind : std::uint8_t {
    data = 0,     // value: the bytes written
    grant = 4,    // value: the count of notices at which the receiver must stop
    mapping = 6,  // value: the index written
    control = 7,
  };
  enum Control : std::uint32_t { disconnect = 0, shutdown = 2 };
  static constexpr unsigned value_bits = 29;

  Kind kind;
  std::uint32_t value;

  static constexpr Notice from(std::uint32_t word) {
    return {static_cast<Kind>(word >> value_bits), word & ((1U << value_bits) - 1)};
  }
  constexpr std::uint32_t word() const { return std::uint32_t{raw(kind)} << value_bits | value; }
};

/// The most that a datagram may hold, with its header.
inline constexpr std::size_t datagram_size = 2048;

/// Starts a datagram on the UDP socket. The sender's IP address follows.
struct Introduction {
  static constexpr std::uint32_t expected_tag = 0x5555'5555;
  enum class Kind : std::uint8_t { with_data = 0, alone = 7 };

  std::uint32_t tag = expected_tag;
  std::uint8_t ip_version = 0;
  Kind kind{};
  std::uint8_t length = 0;
  Qpn qpn{};
};

/// Starts a datagram on the QP. The sender's IP address follows, for IPv6 after a flow label.
struct Origin {
  std::uint8_t ip_version, length;
  std::uint16_t port;
};

constexpr std::uint8_t address_length(std::uint8_t ip_version) { return ip_version == 4 ? 4 : 16; }
constexpr std::uint8_t introduction_length(std::uint8_t ip_version) {
  return 12 + address_length(ip_version);
}
constexpr std::uint8_t origin_length(std::uint8_t ip_version) { return ip_version == 4 ? 8 : 24; }

}  // namespace verbena::wire::rsocket

namespace verbena::wire {

template <>
inline constexpr auto layout<rsocket::Region> =
    fields(16, field(&rsocket::Region::address, 0, 0, 64), field(&rsocket::Region::key, 8, 0, 32),
           field(&rsocket::Region::length, 12, 0, 32));

template <>
inline constexpr auto layout<rsocket::Hello> =
    fields(40, field(&rsocket::Hello::version, 0, 0, 8), reserved(1, 0, 6),
           field(&rsocket::Hello::has_mappings, 1, 6, 1),
           field(&rsocket::Hello::big_endian, 1, 7, 1), field(&rsocket::Hello::credits, 2, 0, 16),
           reserved(4, 0, 24), field(&rsocket::Hello::mapping_count_code, 7, 0, 8),
           field(&rsocket::Hello::tables, 8), field(&rsocket::Hello::first_buffer, 24));

template <>
inline constexpr auto layout<rsocket::Introduction> = fields(
    12, field(&rsocket::Introduction::tag, 0, 0, 32),
    field(&rsocket::Introduction::ip_version, 4, 0, 8),
    field(&rsocket::Introduction::kind, 5, 0, 8), field(&rsocket::Introduction::length, 6, 0, 8),
    reserved(7, 0, 16), field(&rsocket::Introduction::qpn, 9, 0, 24));

template <>
inline constexpr auto layout<rsocket::Origin> =
    fields(4, field(&rsocket::Origin::ip_version, 0, 0, 8),
           field(&rsocket::Origin::length, 1, 0, 8), field(&rsocket::Origin::port, 2, 0, 16));

}  // namespace verbena::wire
