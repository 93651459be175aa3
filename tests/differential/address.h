// The network that every scenario runs in: one interface with three addresses, and no default
// route.
#pragma once

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include <cstdint>
#include <string>

namespace differential {

inline constexpr const char* host4 = "192.0.2.1";
inline constexpr const char* second4 = "192.0.2.11";
inline constexpr const char* host6 = "2001:db8::1";
inline constexpr const char* any4 = "0.0.0.0";
inline constexpr const char* any6 = "::";
inline constexpr const char* loopback4 = "127.0.0.1";
inline constexpr const char* loopback6 = "::1";
inline constexpr const char* unroutable4 = "198.51.100.1";
inline constexpr const char* unroutable6 = "2001:db8:1::1";
inline constexpr const char* host_gid = "::ffff:192.0.2.1";
// Outside the range of ephemeral ports, and the only port that is printed.
inline constexpr std::uint16_t port = 7471;

struct Address {
  sockaddr_storage storage{};

  operator sockaddr*() { return reinterpret_cast<sockaddr*>(&storage); }
};

Address at(const char* ip, std::uint16_t port_number = 0);
Address at_gid(const char* gid, std::uint16_t port_number = 0, rdma_port_space space = RDMA_PS_IB);
Address of_family(sa_family_t family);
ibv_gid gid_of(const char* text);

std::string describe(const sockaddr* address);
std::string describe(const ibv_gid& gid);

}  // namespace differential
