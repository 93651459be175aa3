#include "address.h"

#include <arpa/inet.h>
#include <infiniband/ib.h>

#include <cstring>

namespace differential {
namespace {

std::string ip_text(int family, const void* bytes) {
  char text[INET6_ADDRSTRLEN];
  return inet_ntop(family, bytes, text, sizeof text);
}

std::string port_text(std::uint16_t number) {
  return number == 0 || number == port ? std::to_string(number) : "ephemeral";
}

}  // namespace

Address at(const char* ip, std::uint16_t port_number) {
  Address address = of_family(std::strchr(ip, ':') ? AF_INET6 : AF_INET);
  if (address.storage.ss_family == AF_INET6) {
    auto& v6 = reinterpret_cast<sockaddr_in6&>(address.storage);
    inet_pton(AF_INET6, ip, &v6.sin6_addr);
    v6.sin6_port = htons(port_number);
  } else {
    auto& v4 = reinterpret_cast<sockaddr_in&>(address.storage);
    inet_pton(AF_INET, ip, &v4.sin_addr);
    v4.sin_port = htons(port_number);
  }
  return address;
}

Address at_gid(const char* gid, std::uint16_t port_number, rdma_port_space space) {
  Address address = of_family(AF_IB);
  auto& ib = reinterpret_cast<sockaddr_ib&>(address.storage);
  inet_pton(AF_INET6, gid, &ib.sib_addr);
  ib.sib_pkey = 0xffff;
  ib.sib_sid = htobe64(std::uint64_t{space} << 16 | port_number);
  ib.sib_sid_mask = htobe64(RDMA_IB_IP_PS_MASK | (port_number ? RDMA_IB_IP_PORT_MASK : 0));
  return address;
}

Address of_family(sa_family_t family) {
  Address address;
  address.storage.ss_family = family;
  return address;
}

ibv_gid gid_of(const char* text) {
  ibv_gid gid{};
  inet_pton(AF_INET6, text, &gid);
  return gid;
}

std::string describe(const sockaddr* address) {
  if (!address) return "NULL";
  switch (address->sa_family) {
    case AF_UNSPEC: return "none";
    case AF_INET: {
      const auto* v4 = reinterpret_cast<const sockaddr_in*>(address);
      return ip_text(AF_INET, &v4->sin_addr) + ":" + port_text(ntohs(v4->sin_port));
    }
    case AF_INET6: {
      const auto* v6 = reinterpret_cast<const sockaddr_in6*>(address);
      return "[" + ip_text(AF_INET6, &v6->sin6_addr) + "]:" + port_text(ntohs(v6->sin6_port));
    }
    case AF_IB: {
      const auto* ib = reinterpret_cast<const sockaddr_ib*>(address);
      const std::uint64_t service = be64toh(ib->sib_sid);
      return "ib[" + ip_text(AF_INET6, &ib->sib_addr) + "]:" + port_text(service & 0xffff) +
             "/space=" + std::to_string(service >> 16) +
             "/pkey=" + std::to_string(ntohs(ib->sib_pkey));
    }
    default: return "family " + std::to_string(address->sa_family);
  }
}

std::string describe(const ibv_gid& gid) {
  const std::string text = ip_text(AF_INET6, &gid);
  return text.starts_with("fe80:") ? "link-local" : text;
}

}  // namespace differential
