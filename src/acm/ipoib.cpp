#include "acm/ipoib.h"

#include <ifaddrs.h>
#include <net/if_arp.h>
#include <netinet/in.h>
#include <netpacket/packet.h>

#include <map>

#include <optional>

namespace verbena::acm {
namespace {

/// An IPoIB link address is a QP number in four bytes and then a GID. It overruns `sll_addr`, and
/// getifaddrs leaves room for that.
std::optional<Gid> link_gid(const sockaddr* address) {
  if (address == nullptr || address->sa_family != AF_PACKET) return std::nullopt;
  const auto* link = reinterpret_cast<const sockaddr_ll*>(address);
  if (link->sll_hatype != ARPHRD_INFINIBAND || link->sll_halen != 4 + sizeof(Gid))
    return std::nullopt;
  return Gid::from_bytes(reinterpret_cast<const char*>(address) + offsetof(sockaddr_ll, sll_addr) +
                         4);
}

std::optional<Gid> interface_ip(const sockaddr* address) {
  if (address != nullptr && address->sa_family == AF_INET) {
    return Gid::from_ipv4(reinterpret_cast<const sockaddr_in*>(address)->sin_addr.s_addr);
  }
  if (address != nullptr && address->sa_family == AF_INET6) {
    return Gid::from_bytes(&reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr);
  }
  return std::nullopt;
}

}  // namespace

std::vector<IpoibAddress> ipoib_addresses(const ifaddrs* interfaces) {
  std::map<std::string_view, IpoibAddress> links;
  for (const ifaddrs* one = interfaces; one != nullptr; one = one->ifa_next) {
    const auto port = link_gid(one->ifa_addr);
    const auto broadcast = port ? link_gid(one->ifa_broadaddr) : std::nullopt;
    if (!broadcast) continue;
    // The broadcast group's GID holds the partition.
    const auto pkey = static_cast<Pkey>(broadcast->bytes[4] << 8 | broadcast->bytes[5]);
    links[one->ifa_name] = {{}, *port, pkey};
  }

  std::vector<IpoibAddress> addresses;
  for (const ifaddrs* one = interfaces; one != nullptr; one = one->ifa_next) {
    const std::string_view label{one->ifa_name};
    const auto link = links.find(label.substr(0, label.find(':')));
    const auto ip = interface_ip(one->ifa_addr);
    if (ip && link != links.end())
      addresses.push_back({*ip, link->second.port, link->second.pkey, one->ifa_name});
  }
  return addresses;
}

std::vector<IpoibAddress> read_ipoib_addresses() {
  ifaddrs* interfaces = nullptr;
  if (getifaddrs(&interfaces) != 0) return {};
  auto addresses = ipoib_addresses(interfaces);
  freeifaddrs(interfaces);
  return addresses;
}

}  // namespace verbena::acm
