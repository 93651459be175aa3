#pragma once

// How rdma_cm puts IP addressing into CM messages: the port goes in the service ID, and the
// addresses at the start of a REQ's or SIDR_REQ's private data.

#include "wire/layout.h"

namespace verbena::wire {

/// `port_space` is an `rdma_port_space`.
constexpr std::uint64_t ip_service_id(std::uint16_t port_space, std::uint16_t port) {
  return std::uint64_t{port_space} << 16 | port;
}
constexpr std::uint16_t port_space_of(std::uint64_t service_id) { return service_id >> 16; }
constexpr std::uint16_t port_of(std::uint64_t service_id) { return service_id; }

struct IpCmHeader {
  std::uint8_t version = 0;
  std::uint8_t ip_version = 0;
  std::uint16_t source_port = 0;
  /// As on the wire, where an IPv4 address follows twelve zeros and is not mapped.
  Gid raw_source, raw_destination;
  bool operator==(const IpCmHeader&) const = default;

  static IpCmHeader between(const Gid& source, std::uint16_t source_port, const Gid& destination) {
    IpCmHeader header{0, 6, source_port, source, destination};
    if (destination.is_ipv4()) {
      header.ip_version = 4;
      std::fill_n(header.raw_source.bytes.begin(), 12, 0);
      std::fill_n(header.raw_destination.bytes.begin(), 12, 0);
    }
    return header;
  }

  bool is_valid() const { return version == 0 && (ip_version == 4 || ip_version == 6); }
  Gid source() const { return mapped(raw_source); }
  Gid destination() const { return mapped(raw_destination); }

 private:
  Gid mapped(const Gid& address) const {
    return ip_version == 4 ? Gid::from_ipv4(address.ipv4()) : address;
  }
};

// clang-format off
template <> inline constexpr auto layout<IpCmHeader> = fields(36,
    field(&IpCmHeader::version, 0, 0, 8), field(&IpCmHeader::ip_version, 1, 0, 4),
    reserved(1, 4, 4),                    field(&IpCmHeader::source_port, 2, 0, 16),
    field(&IpCmHeader::raw_source, 4),    field(&IpCmHeader::raw_destination, 20));
// clang-format on

}  // namespace verbena::wire
