#include "wire/ids.h"

#include <arpa/inet.h>

#include <bit>
#include <boost/container_hash/hash.hpp>
#include <cstring>

namespace verbena {
namespace {
constexpr std::array<std::uint8_t, 12> ipv4_prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
}

Gid Gid::from_bytes(const void* sixteen) {
  Gid gid;
  std::memcpy(gid.bytes.data(), sixteen, gid.bytes.size());
  return gid;
}

Gid Gid::from_ipv4(std::uint32_t address) {
  Gid gid;
  std::memcpy(gid.bytes.data(), ipv4_prefix.data(), ipv4_prefix.size());
  std::memcpy(&gid.bytes[ipv4_prefix.size()], &address, sizeof address);
  return gid;
}

bool Gid::is_ipv4() const {
  return std::memcmp(bytes.data(), ipv4_prefix.data(), ipv4_prefix.size()) == 0;
}

std::uint32_t Gid::ipv4() const { return std::bit_cast<std::array<std::uint32_t, 4>>(bytes)[3]; }

bool Gid::is_loopback() const {
  return is_ipv4() ? bytes[12] == IN_LOOPBACKNET : *this == from_bytes(&in6addr_loopback);
}

std::string to_string(const Gid& gid) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  if (gid.is_ipv4()) return inet_ntop(AF_INET, &gid.bytes[12], text.data(), text.size());
  return inet_ntop(AF_INET6, gid.bytes.data(), text.data(), text.size());
}

std::size_t hash_value(const Gid& gid) {
  return boost::hash_value(std::bit_cast<std::array<std::uint64_t, 2>>(gid.bytes));
}

}  // namespace verbena
