#include "net/netlink.h"

#include <linux/rtnetlink.h>
#include <net/if.h>

#include <algorithm>
#include <cstring>
#include <functional>

#include "base/bytes.h"
#include "net/syscalls.h"

namespace verbena::net {

namespace {

/// A struct at the start of a message or an attribute, zero-filled if the bytes are too few.
template <class T>
T front_as(Bytes bytes) {
  T value{};
  std::memcpy(&value, bytes.data(), std::min(sizeof value, bytes.size()));
  return value;
}

Bytes after(Bytes bytes, std::size_t size) {
  return bytes.subspan(std::min<std::size_t>(NLMSG_ALIGN(size), bytes.size()));
}

/// The value of one attribute in a list of them, or nothing.
Bytes attribute(Bytes list, unsigned short type) {
  while (list.size() >= sizeof(rtattr)) {
    const auto header = front_as<rtattr>(list);
    if (header.rta_len < sizeof header || header.rta_len > list.size()) break;
    if ((header.rta_type & NLA_TYPE_MASK) == type)
      return list.first(header.rta_len).subspan(sizeof header);
    list = after(list, header.rta_len);
  }
  return list.first(0);
}

Gid address_in(Bytes value) {
  return value.size() == 4 ? Gid::from_ipv4(front_as<std::uint32_t>(value)) : front_as<Gid>(value);
}

Result<Fd> routing_socket(int flags) {
  return Fd::from(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | flags, NETLINK_ROUTE),
                  "opening a routing socket");
}

class Query {
 public:
  template <class Body>
  Query(std::uint16_t type, std::uint16_t flags, const Body& body)
      : header_{.nlmsg_type = type,
                .nlmsg_flags = static_cast<std::uint16_t>(NLM_F_REQUEST | flags)} {
    append(bytes_of(body));
  }

  void add(unsigned short type, Bytes value) {
    append(bytes_of(rtattr{static_cast<unsigned short>(RTA_LENGTH(value.size())), type}));
    append(value);
  }
  void add(unsigned short type, const Gid& gid) {
    add(type, Bytes{gid.bytes}.last(gid.is_ipv4() ? 4 : 16));
  }

  /// Calls `visit` with the body of each answer.
  Result<> run(std::string_view what, const std::function<void(Bytes)>& visit) {
    const Fd socket = TRY(routing_socket(0));
    header_.nlmsg_len = size_;
    std::memcpy(message_.data(), &header_, sizeof header_);
    if (send_to(socket.get(), Bytes{message_}.first(size_)) < 0) return fail_errno(what);
    std::vector<std::uint8_t> buffer(32768);
    for (;;) {
      const ssize_t size = receive_from(socket.get(), buffer);
      if (size < 0 && errno == EINTR) continue;
      if (size < 0) return fail_errno(what);
      for (Bytes rest = Bytes{buffer}.first(size); rest.size() >= sizeof(nlmsghdr);) {
        const auto answer = front_as<nlmsghdr>(rest);
        if (answer.nlmsg_len < sizeof answer || answer.nlmsg_len > rest.size()) {
          return fail(EPROTO, "{}: the kernel's answer has a wrong length", what);
        }
        const Bytes body = rest.first(answer.nlmsg_len).subspan(sizeof answer);
        if (answer.nlmsg_type == NLMSG_DONE) return {};
        if (answer.nlmsg_type == NLMSG_ERROR) {
          errno = -front_as<int>(body);
          return fail_errno(what);
        }
        visit(body);
        if (!(header_.nlmsg_flags & NLM_F_DUMP)) return {};
        rest = after(rest, answer.nlmsg_len);
      }
    }
  }

 private:
  void append(Bytes bytes) {
    std::ranges::copy(bytes, message_.begin() + size_);
    size_ += bytes.size();
  }

  nlmsghdr header_;
  std::array<std::uint8_t, 128> message_{};
  std::size_t size_ = sizeof header_;
};

}  // namespace

Result<std::vector<Device>> read_devices() {
  std::vector<Device> devices;
  TRY(Query{RTM_GETLINK, NLM_F_DUMP, ifinfomsg{}}.run("listing network devices", [&](Bytes body) {
    const auto link = front_as<ifinfomsg>(body);
    const Bytes list = after(body, sizeof link);
    devices.push_back({.index = link.ifi_index,
                       .name = front_as<decltype(Device::name)>(attribute(list, IFLA_IFNAME)),
                       .mac = front_as<decltype(Device::mac)>(attribute(list, IFLA_ADDRESS)),
                       .mtu = front_as<std::uint32_t>(attribute(list, IFLA_MTU)),
                       .loopback = (link.ifi_flags & IFF_LOOPBACK) != 0,
                       .running = (link.ifi_flags & IFF_RUNNING) != 0});
    devices.back().name.back() = 0;
  }));
  return devices;
}

Result<std::vector<AssignedAddress>> read_addresses() {
  std::vector<AssignedAddress> addresses;
  TRY(Query{RTM_GETADDR, NLM_F_DUMP, ifaddrmsg{}}.run("listing IP addresses", [&](Bytes body) {
    const auto address = front_as<ifaddrmsg>(body);
    if (address.ifa_family != AF_INET && address.ifa_family != AF_INET6) return;
    if (address.ifa_flags & (IFA_F_TENTATIVE | IFA_F_DADFAILED)) return;
    // On a point-to-point link, IFA_ADDRESS is the far end.
    const Bytes list = after(body, sizeof address);
    const Bytes local = attribute(list, IFA_LOCAL);
    addresses.push_back(
        {address_in(local.empty() ? attribute(list, IFA_ADDRESS) : local),
         static_cast<int>(address.ifa_index),
         address.ifa_family == AF_INET && (address.ifa_flags & IFA_F_SECONDARY) != 0});
  }));
  return addresses;
}

Result<KernelRoute> read_route(const Gid& destination, const Gid& source, int device) {
  const std::uint8_t bits = destination.is_ipv4() ? 32 : 128;
  Query query{RTM_GETROUTE, 0,
              rtmsg{.rtm_family = static_cast<std::uint8_t>(family_of(destination)),
                    .rtm_dst_len = bits,
                    .rtm_src_len = source.is_zero() ? std::uint8_t{0} : bits}};
  query.add(RTA_DST, destination);
  if (!source.is_zero()) query.add(RTA_SRC, source);
  if (device != 0) query.add(RTA_OIF, bytes_of(device));
  KernelRoute route;
  TRY(query.run("looking up the route to " + to_string(destination), [&](Bytes body) {
    const Bytes list = after(body, sizeof(rtmsg));
    const Bytes metrics = attribute(list, RTA_METRICS);
    route = {address_in(attribute(list, RTA_PREFSRC)), front_as<int>(attribute(list, RTA_OIF)),
             front_as<std::uint32_t>(attribute(metrics, RTAX_MTU)),
             front_as<std::uint32_t>(attribute(metrics, RTAX_HOPLIMIT))};
  }));
  return route;
}

Result<Fd> subscribe_to_changes() {
  Fd socket = TRY(routing_socket(SOCK_NONBLOCK));
  const sockaddr_nl groups{.nl_family = AF_NETLINK,
                           .nl_groups = RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR};
  if (bind(socket.get(), reinterpret_cast<const sockaddr*>(&groups), sizeof groups) < 0)
    return fail_errno("subscribing to address changes");
  return socket;
}

bool discard_notifications(int socket) {
  bool any = false;
  while (receive_from(socket, {}) >= 0 || errno == ENOBUFS) any = true;
  return any;
}

}  // namespace verbena::net
