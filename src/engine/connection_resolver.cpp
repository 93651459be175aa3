#include "engine/connection_resolver.h"

#include <linux/capability.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <bit>

#include "engine/connection_router.h"
#include "node/port_table.h"

namespace verbena::engine {
namespace {

cma::Attachment attachment_at(const net::LocalAddress& address) {
  return {.gid = address.gid,
          .device = static_cast<std::uint32_t>(address.device.index),
          .gid_index = address.gid_index};
}

/// Such an address names no device for the kernel, though its GID is that of an IPv4 address.
bool is_mapped_ipv4(const cma::Address& address) {
  return address.family == cma::Family::ipv6 && address.host.is_ipv4();
}

}  // namespace

Result<cma::Attachment> RoceResolver::attach(const cma::SocketAddress& local,
                                             std::uint32_t device) {
  if (!is_mapped_ipv4(local)) {
    if (const auto found = interfaces_.find(local.host, device)) return attachment_at(*found);
  }
  if (device != 0)
    return fail(ENODEV, "{} is not an address of network device {}", to_string(local.host), device);
  return fail(local.family == cma::Family::ib ? ENODEV : EADDRNOTAVAIL,
              "{} is not an address of this host; `verbena doctor` lists those that are",
              to_string(local.host));
}

Result<cma::Resolution> RoceResolver::route(const cma::SocketAddress& source,
                                            const cma::SocketAddress& destination) const {
  if (is_mapped_ipv4(destination))
    return fail(ENETUNREACH, "{} needs an AF_INET address", to_string(destination.host));
  const net::Route found =
      TRY(interfaces_.route(destination.host, source.is_wildcard() ? Gid{} : source.host,
                            destination.is_link_local() ? destination.scope : 0));
  // IBV_MTU_256 is 1, and each further value doubles it.
  const auto mtu = static_cast<std::uint8_t>(std::bit_width(found.path_mtu / 256));
  return cma::Resolution{found.source.gid,
                         attachment_at(found.source),
                         {destination.host, found.local, mtu, found.hop_limit}};
}

cma::Answer<cma::Resolution> RoceResolver::resolve_address(cma::Ticket /*ticket*/,
                                                           const cma::SocketAddress& source,
                                                           const cma::SocketAddress& destination,
                                                           Duration /*timeout*/) {
  Result<cma::Resolution> found = route(source, destination);
  if (!found && destination.family == cma::Family::ib) found.error().code = ENODEV;
  return found;
}

mad::Peer NodeResolver::local_listener(const cma::ListenerQuery& query) {
  const node::Member listener = node_.ports().find_listener(query);
  return listener ? peer_of(listener) : no_listener;
}

bool NodeResolver::is_privileged() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  return syscall(SYS_capget, &header, sets.data()) == 0 &&
         (sets[0].effective & CAP_TO_MASK(CAP_NET_BIND_SERVICE)) != 0;
}

}  // namespace verbena::engine
