#include "net/udp_socket.h"

#include <dirent.h>
#include <linux/errqueue.h>
#include <linux/filter.h>
#include <netinet/udp.h>

#include <cstring>

#include "net/syscalls.h"
#include "wire/ip.h"

namespace verbena::net {

namespace {

template <class T>
bool set_option(const Fd& socket, int level, int name, const T& value) {
  return setsockopt(socket.get(), level, name, &value, sizeof value) == 0;
}

Result<Fd> udp_socket_for(const Gid& gid) {
  // librspreload would turn what libc opens into an rsocket.
  return Fd::from(syscall(SYS_socket, family_of(gid), SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
                  "opening a UDP socket");
}

Result<> bind_to(const Fd& socket, const Gid& host, std::uint16_t port, int device) {
  const auto address = SocketAddress::of(host, port, device);
  if (bind(socket.get(), &address.any, address.size()) == 0) return {};
  return fail_errno(fmt::format("opening UDP port {} on {}", port, to_string(host)));
}

Result<Fd> receiving_socket(const Gid& host, int device, int sharing_option) {
  Fd socket = TRY(udp_socket_for(host));
  set_option(socket, SOL_SOCKET, sharing_option, 1);
  set_option(socket, SOL_SOCKET, SO_RCVBUF, wanted_buffer_size);
  set_option(socket, SOL_UDP, UDP_GRO, 1);
  if (host.is_ipv4()) {
    for (const int name : {IP_PKTINFO, IP_RECVTOS, IP_RECVTTL}) set_option(socket, SOL_IP, name, 1);
    set_option(socket, SOL_IP, IP_MULTICAST_ALL, 0);
  } else {
    for (const int name : {IPV6_RECVPKTINFO, IPV6_RECVHOPLIMIT, ipv6_flow_info})
      set_option(socket, SOL_IPV6, name, 1);
    set_option(socket, SOL_IPV6, IPV6_MULTICAST_ALL, 0);
    // Adapters and rxe send no UDP checksum.
    set_option(socket, SOL_UDP, UDP_NO_CHECK6_RX, 1);
  }
  TRY(bind_to(socket, host, wire::roce_udp_port, device));
  return socket;
}

/// The name of the RDMA adapter that shares a PCI function with this network device.
std::optional<std::string> adapter_of(const Device& device) {
  const std::string path = fmt::format("/sys/class/net/{}/device/infiniband", device.name.data());
  const std::unique_ptr<DIR, int (*)(DIR*)> folder{opendir(path.c_str()), closedir};
  while (const dirent* entry = folder ? readdir(folder.get()) : nullptr) {
    // Software devices may hang there too, and they show by holding the port.
    const std::string_view name = entry->d_name;
    if (name[0] != '.' && !name.starts_with("rxe") && !name.starts_with("siw"))
      return {entry->d_name};
  }
  return std::nullopt;
}

}  // namespace

SocketAddress SocketAddress::of(const Gid& host, std::uint16_t port, int device) {
  SocketAddress address{.v6 = {}};
  if (host.is_ipv4()) {
    address.v4 = {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {host.ipv4()}};
  } else {
    address.v6 = {.sin6_family = AF_INET6,
                  .sin6_port = htons(port),
                  .sin6_scope_id = static_cast<std::uint32_t>(device)};
    std::memcpy(&address.v6.sin6_addr, host.bytes.data(), host.bytes.size());
  }
  return address;
}

Gid SocketAddress::host() const {
  return any.sa_family == AF_INET ? Gid::from_ipv4(v4.sin_addr.s_addr)
                                  : Gid::from_bytes(&v6.sin6_addr);
}

Result<> check_port_is_free(const LocalAddress& address) {
  if (const auto adapter = adapter_of(address.device)) {
    return fail_setup(EBUSY,
                      "{} belongs to the RDMA adapter {}, which keeps RoCE packets for itself; use "
                      "--device kernel, or another interface",
                      address.device.name.data(), *adapter);
  }
  const Fd probe = TRY(udp_socket_for(address.gid));
  Result<> bound = bind_to(probe, address.gid, wire::roce_udp_port, address.device.index);
  if (bound || bound.error().code != EADDRINUSE) return bound;
  const bool rxe = access("/sys/module/rdma_rxe", F_OK) == 0;
  return fail_setup(EADDRINUSE, "UDP port {} on {} is taken, {}", wire::roce_udp_port,
                    to_string(address.gid),
                    rxe ? "probably by the kernel's rxe; use --device kernel, or unload rdma_rxe"
                        : "by another user's verbena, another VERBENA_NODE or another program");
}

Result<Fd> open_shared_port(const LocalAddress& address) {
  return receiving_socket(address.gid, address.device.index, SO_REUSEPORT);
}

Result<Fd> open_group(const Gid& group, const Device& device) {
  return receiving_socket(group, device.index, SO_REUSEADDR);
}

Result<> join_group(const Fd& socket, const Gid& group, const Device& device) {
  const auto name = SocketAddress::of(group, 0, 0);
  group_req request{.gr_interface = static_cast<std::uint32_t>(device.index)};
  std::memcpy(&request.gr_group, &name, name.size());
  if (set_option(socket, group.is_ipv4() ? SOL_IP : SOL_IPV6, MCAST_JOIN_GROUP, request) ||
      errno == EADDRINUSE) {
    return {};
  }
  return fail_errno(fmt::format("joining {} on {}", to_string(group), device.name.data()));
}

Result<Outlet> Outlet::open(const LocalAddress& address) {
  Fd socket = TRY(udp_socket_for(address.gid));
  sock_filter drop = BPF_STMT(BPF_RET | BPF_K, 0);
  set_option(socket, SOL_SOCKET, SO_ATTACH_FILTER, sock_fprog{1, &drop});
  set_option(socket, SOL_SOCKET, SO_SNDBUF, wanted_buffer_size);
  // Members of a group on this host are reached through shared memory, so nothing loops back.
  if (address.gid.is_ipv4()) {
    set_option(socket, SOL_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DO);
    set_option(socket, SOL_IP, IP_RECVERR, 1);
    set_option(socket, SOL_IP, IP_MULTICAST_LOOP, 0);
    set_option(socket, SOL_IP, IP_MULTICAST_IF, ip_mreqn{.imr_ifindex = address.device.index});
  } else {
    set_option(socket, SOL_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_DO);
    set_option(socket, SOL_IPV6, IPV6_RECVERR, 1);
    set_option(socket, SOL_IPV6, IPV6_MULTICAST_LOOP, 0);
    set_option(socket, SOL_IPV6, IPV6_MULTICAST_IF, address.device.index);
    set_option(socket, SOL_IPV6, ipv6_flow_info_send, 1);
  }
  TRY(bind_to(socket, address.gid, 0, address.device.index));
  SocketAddress bound{};
  socklen_t size = sizeof bound;
  if (getsockname(socket.get(), &bound.any, &size) < 0) return fail_errno("naming a UDP socket");
  const bool segments = set_option(socket, SOL_UDP, UDP_SEGMENT, 0);
  return Outlet{std::move(socket), address, bound.port(), segments};
}

std::optional<Bounce> next_bounce(const Outlet& outlet) {
  Bounce bounce{};
  SocketAddress destination{};
  iovec data{bounce.start.data(), bounce.start.size()};
  alignas(cmsghdr) std::array<char, 128> control{};
  msghdr message{&destination, sizeof destination, &data, 1, control.data(), control.size(), 0};
  const ssize_t size = receive_message(outlet.socket.get(), message, MSG_ERRQUEUE);
  const cmsghdr* report = CMSG_FIRSTHDR(&message);
  if (size < 0 || !report) {
    // An error that found no room in the queue would keep the condition up.
    receive_from(outlet.socket.get(), {});
    return std::nullopt;
  }
  sock_extended_err error{};
  std::memcpy(&error, CMSG_DATA(report), sizeof error);
  bounce.destination = destination.host();
  bounce.error = static_cast<int>(error.ee_errno);
  bounce.size = size;
  return bounce;
}

}  // namespace verbena::net
