#pragma once

// The identifiers that InfiniBand headers carry, each a type of its own, in host byte order.

#include <array>
#include <compare>
#include <cstdint>
#include <string>
#include <type_traits>
#include <utility>

namespace verbena {

enum class Lid : std::uint16_t {};
enum class Pkey : std::uint16_t {};
enum class Qpn : std::uint32_t {};
enum class Guid : std::uint64_t {};

template <class Enum>
constexpr auto raw(Enum value) {
  return std::to_underlying(value);
}

inline constexpr Pkey default_pkey{0xffff};
inline constexpr Qpn management_qpn{1};
inline constexpr Qpn multicast_qpn{0xff'ffff};
inline constexpr std::uint32_t management_qkey = 0x8001'0000;

/// A packet sequence number. It has no `<`, since order on a 24-bit ring is not transitive.
class Psn {
 public:
  Psn() = default;
  constexpr explicit Psn(std::uint32_t n) : n_(n & 0xff'ffff) {}
  constexpr std::uint32_t value() const { return n_; }
  constexpr Psn operator+(std::uint32_t packets) const { return Psn{n_ + packets}; }
  constexpr Psn previous() const { return Psn{n_ - 1}; }
  /// The signed distance by the shorter way round.
  constexpr std::int32_t operator-(Psn other) const {
    return static_cast<std::int32_t>((n_ - other.n_) << 8) >> 8;
  }
  constexpr bool precedes(Psn other) const { return *this - other < 0; }
  bool operator==(const Psn&) const = default;

 private:
  std::uint32_t n_ = 0;
};

/// A port's global identifier. On RoCEv2 it is an IPv6 address, or an IPv4 one mapped into IPv6.
struct Gid {
  std::array<std::uint8_t, 16> bytes{};

  static Gid from_bytes(const void* sixteen);
  /// From an address in network byte order, as `in_addr` holds it.
  static Gid from_ipv4(std::uint32_t address);

  bool is_zero() const { return *this == Gid{}; }
  bool is_ipv4() const;
  /// The mapped address in network byte order.
  std::uint32_t ipv4() const;
  bool is_loopback() const;
  bool is_link_local() const { return bytes[0] == 0xfe && (bytes[1] & 0xc0) == 0x80; }
  bool is_multicast() const { return bytes[0] == 0xff || (is_ipv4() && bytes[12] >> 4 == 0xe); }

  auto operator<=>(const Gid&) const = default;
};

/// Dotted IPv4, or IPv6 notation.
std::string to_string(const Gid& gid);
std::size_t hash_value(const Gid& gid);

}  // namespace verbena
