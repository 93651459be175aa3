#include "wire/acm.h"

#include <arpa/inet.h>

#include <bit>
#include <functional>

namespace verbena::wire {

AcmAddress AcmAddress::from_wire(AcmType type, const AcmBytes& bytes) {
  AcmAddress address{.type = type};
  const auto keep = [&](std::size_t size) { std::memcpy(&address.bytes, &bytes, size); };
  switch (type) {
    case AcmType::name:
      for (std::size_t i = 0; i < bytes.size() && bytes[i] != 0; ++i) {
        address.bytes[i] = bytes[i] >= 'A' && bytes[i] <= 'Z' ? bytes[i] - 'A' + 'a' : bytes[i];
      }
      break;
    case AcmType::ipv4: keep(sizeof(in_addr)); break;
    case AcmType::ipv6:
    case AcmType::gid: keep(sizeof(Gid)); break;
    case AcmType::lid: keep(sizeof(Lid)); break;
    default: break;
  }
  return address;
}

AcmAddress AcmAddress::from_ip(const Gid& ip) {
  AcmAddress address{.type = ip.is_ipv4() ? AcmType::ipv4 : AcmType::ipv6};
  std::copy(ip.bytes.end() - (ip.is_ipv4() ? 4 : 16), ip.bytes.end(), address.bytes.begin());
  return address;
}

std::optional<AcmAddress> AcmAddress::parse(std::string_view text) {
  AcmBytes bytes{};
  if (text.empty() || text.size() >= bytes.size()) return std::nullopt;
  const Name name = to_name(text);
  if (inet_pton(AF_INET, name.data(), &bytes) == 1) return from_wire(AcmType::ipv4, bytes);
  if (inet_pton(AF_INET6, name.data(), &bytes) == 1) return from_wire(AcmType::ipv6, bytes);
  return from_wire(AcmType::name, std::bit_cast<AcmBytes>(name));
}

Gid AcmAddress::ip() const {
  if (type != AcmType::ipv4) return Gid::from_bytes(bytes.data());
  return Gid::from_ipv4(std::bit_cast<std::array<std::uint32_t, 16>>(bytes)[0]);
}

std::string to_string(const AcmAddress& address) {
  if (address.type == AcmType::lid) {
    return "LID " + std::to_string(address.bytes[0] << 8 | address.bytes[1]);
  }
  if (address.type != AcmType::name) return to_string(address.ip());
  const auto name = std::bit_cast<Name>(address.bytes);
  return std::string{text_of(name)};
}

std::size_t hash_value(const AcmAddress& address) {
  const auto name = std::bit_cast<Name>(address.bytes);
  return std::hash<std::string_view>{}({name.data(), name.size()}) + raw(address.type);
}

Gid acm_group(Pkey pkey, std::uint8_t rate, std::uint8_t mtu) {
  const auto partition = raw(partition_of(pkey));
  return {{0xff, 0x15, 0x40, 0x01, std::uint8_t(partition >> 8), std::uint8_t(partition), 0, rate,
           mtu}};
}

}  // namespace verbena::wire
