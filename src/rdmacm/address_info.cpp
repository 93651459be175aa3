#include "rdmacm/address_info.h"

#include <netdb.h>

#include <cstdlib>
#include <cstring>

#include "base/trace.h"
#include "rdmacm/cached_routes.h"
#include "rdmacm/newer_abi.h"
#include "rdmacm/process.h"
#include "rdmacm/service_lookup.h"

namespace verbena::rdmacm {
namespace {

Bytes address_bytes(const sockaddr* address, socklen_t size) {
  return {reinterpret_cast<const std::uint8_t*>(address), address != nullptr ? size : 0};
}

// A GID is written like an IPv6 address.
bool names_a_gid(const rdma_addrinfo& hints) {
  constexpr int both = RAI_FAMILY | RAI_NUMERICHOST;
  return hints.ai_family == AF_IB && (hints.ai_flags & both) == both;
}

int socket_type_of(int qp_type) {
  switch (qp_type) {
    case IBV_QPT_RC:
    case IBV_QPT_UC:
    case IBV_QPT_XRC_SEND:
    case IBV_QPT_XRC_RECV: return SOCK_STREAM;
    case IBV_QPT_UD: return SOCK_DGRAM;
    default: return 0;
  }
}

int protocol_of(int port_space) {
  switch (port_space) {
    case RDMA_PS_TCP: return IPPROTO_TCP;
    case RDMA_PS_UDP:
    case RDMA_PS_IPOIB: return IPPROTO_UDP;
    default: return 0;
  }
}

addrinfo resolver_hints(const rdma_addrinfo& hints) {
  const int ip_family = hints.ai_family == AF_IB ? AF_UNSPEC : hints.ai_family;
  return {.ai_flags = ((hints.ai_flags & RAI_PASSIVE) != 0 ? AI_PASSIVE : 0) |
                      ((hints.ai_flags & RAI_NUMERICHOST) != 0 ? AI_NUMERICHOST : 0),
          .ai_family = names_a_gid(hints) ? AF_INET6 : ip_family,
          .ai_socktype = socket_type_of(hints.ai_qp_type),
          .ai_protocol = protocol_of(hints.ai_port_space)};
}

sockaddr_ib written_gid_address(const sockaddr_in6& written, int port_space) {
  sockaddr_ib address =
      gid_address(Gid::from_bytes(&written.sin6_addr), ntohs(written.sin6_port), port_space);
  address.sib_flowinfo = written.sin6_flowinfo;
  address.sib_scope_id = written.sin6_scope_id;
  return address;
}

void describe_result(rdma_addrinfo& info, const rdma_addrinfo& hints, const addrinfo& resolved) {
  const bool datagram = resolved.ai_socktype == SOCK_DGRAM;
  info.ai_flags = hints.ai_flags & RAI_PASSIVE;
  info.ai_qp_type = hints.ai_qp_type;
  if (info.ai_qp_type == 0) info.ai_qp_type = datagram ? IBV_QPT_UD : IBV_QPT_RC;
  info.ai_port_space = hints.ai_port_space;
  if (info.ai_port_space == 0) info.ai_port_space = datagram ? RDMA_PS_UDP : RDMA_PS_TCP;

  const auto set_address = info.ai_flags == RAI_PASSIVE ? set_source : set_destination;
  if (names_a_gid(hints)) {
    const auto& written = *reinterpret_cast<const sockaddr_in6*>(resolved.ai_addr);
    info.ai_family = AF_IB;
    set_address(info, bytes_of(written_gid_address(written, info.ai_port_space)));
  } else {
    info.ai_family = resolved.ai_family;
    set_address(info, address_bytes(resolved.ai_addr, resolved.ai_addrlen));
  }
}

int resolve_name(const char* node, const char* service, const rdma_addrinfo* hints,
                 rdma_addrinfo& info) {
  const rdma_addrinfo wishes = hints != nullptr ? *hints : rdma_addrinfo{};
  const addrinfo question = resolver_hints(wishes);
  addrinfo* answers = nullptr;
  const int status = getaddrinfo(node, service, hints != nullptr ? &question : nullptr, &answers);
  if (status != 0) {
    VERBENA_TRACE(trace::Topic::call, "cannot resolve host '{}' and service '{}': {}",
                  node ? node : "", service ? service : "", gai_strerror(status));
    return status;
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owned{answers, freeaddrinfo};
  describe_result(info, wishes, *answers);
  return 0;
}

}  // namespace

sockaddr_ib gid_address(const Gid& gid, std::uint16_t port, int port_space) {
  sockaddr_ib address{.sib_family = AF_IB,
                      .sib_pkey = 0xffff,
                      .sib_sid = htobe64(static_cast<std::uint64_t>(port_space) << 16 | port),
                      .sib_sid_mask = htobe64((port_space != 0 ? RDMA_IB_IP_PS_MASK : 0) |
                                              (port != 0 ? RDMA_IB_IP_PORT_MASK : 0))};
  std::memcpy(&address.sib_addr, &gid, sizeof address.sib_addr);
  return address;
}

void FreeAddressInfo::operator()(rdma_addrinfo* list) const {
  while (list != nullptr) {
    for (void* member :
         std::initializer_list<void*>{list->ai_src_addr, list->ai_dst_addr, list->ai_src_canonname,
                                      list->ai_dst_canonname, list->ai_route, list->ai_connect}) {
      std::free(member);
    }
    std::free(std::exchange(list, list->ai_next));
  }
}

void* malloc_copy(Bytes bytes) {
  if (bytes.empty()) return nullptr;
  void* copy = std::malloc(bytes.size());
  if (copy == nullptr) throw std::bad_alloc{};
  return std::memcpy(copy, bytes.data(), bytes.size());
}

AddressInfo new_address_info() {
  return AddressInfo{static_cast<rdma_addrinfo*>(malloc_copy(bytes_of(rdma_addrinfo{})))};
}

void set_source(rdma_addrinfo& info, Bytes address) {
  info.ai_src_addr = static_cast<sockaddr*>(malloc_copy(address));
  info.ai_src_len = address.size();
}

void set_destination(rdma_addrinfo& info, Bytes address) {
  info.ai_dst_addr = static_cast<sockaddr*>(malloc_copy(address));
  info.ai_dst_len = address.size();
}

Result<int> get_address_info(const char* node, const char* service, const rdma_addrinfo* hints,
                             AddressInfo& found) {
  const bool named = node != nullptr || service != nullptr;
  if (!named && hints == nullptr) return fail(EINVAL, "node, service and hints are all null");
  const Process& process = *TRY(Process::current());
  if (TRY(asks_subnet_administrator(node, service, hints))) {
    found = TRY(find_service(service));
    return 0;
  }

  AddressInfo info = new_address_info();
  if (named) {
    if (const int status = resolve_name(node, service, hints, *info); status != 0) return status;
  } else {
    *info = {hints->ai_flags, hints->ai_family, hints->ai_qp_type, hints->ai_port_space};
    set_destination(*info, address_bytes(hints->ai_dst_addr, hints->ai_dst_len));
  }
  if (hints != nullptr && info->ai_src_len == 0) {
    set_source(*info, address_bytes(hints->ai_src_addr, hints->ai_src_len));
  }
  if (process.uses_kernel && (info->ai_flags & RAI_PASSIVE) == 0) {
    add_cached_route(info, hints != nullptr ? *hints : rdma_addrinfo{});
  }
  found = std::move(info);
  return 0;
}

}  // namespace verbena::rdmacm
