#include "rdmacm/cached_routes.h"

#include <bit>

#include "base/trace.h"
#include "paths/client.h"
#include "rdmacm/kernel/channel.h"
#include "rdmacm/socket_address.h"
#include "wire/cm_codes.h"
#include "wire/ip_cm.h"

namespace verbena::rdmacm {
namespace {

/// `rdma_resolve_route` is meant to return at once, and the kernel can wait for a slow SA instead.
constexpr Duration route_patience = 50ms;
constexpr Duration address_info_patience = 2s;
/// RAI_ROUTEONLY, which the stock library honours but does not publish.
constexpr int route_only_flag = 0x0100'0000;

bool is_on_subnet(const Id& id) { return id.device && id.device->is_infiniband(id.port_num); }

std::optional<cma::SocketAddress> parsed(const sockaddr* address, socklen_t size) {
  if (address == nullptr || size_of(*address) == 0 || size < size_of(*address)) return std::nullopt;
  return *cma::SocketAddress::from(*address);
}

std::vector<std::uint8_t> path_data(const sa::Paths& paths) {
  std::vector<std::uint8_t> bytes;
  for (const wire::PathRecord& path : paths) {
    const ibv_path_data data{.flags = wire::path_flags(bytes.empty()),
                             .path = std::bit_cast<ibv_path_record>(wire::encode(path))};
    bytes.insert(bytes.end(), bytes_of(data).begin(), bytes_of(data).end());
  }
  return bytes;
}

/// The hints may hold a path record, with or without flags before it, that narrows the search.
sa::PathKey hinted_key(const rdma_addrinfo& hints) {
  const auto* route = static_cast<const std::uint8_t*>(hints.ai_route);
  if (route == nullptr || (hints.ai_route_len != sizeof(ibv_path_record) &&
                           hints.ai_route_len != sizeof(ibv_path_data))) {
    return {};
  }
  return sa::PathKey::of(
      wire::decode_at<wire::PathRecord>(route + hints.ai_route_len - sizeof(ibv_path_record)));
}

Result<paths::Route> find_route(const std::optional<cma::SocketAddress>& source,
                                const std::optional<cma::SocketAddress>& destination,
                                const rdma_addrinfo& hints) {
  paths::Client& client = paths::Client::system();
  if (destination && destination->family != cma::Family::ib) {
    const bool has_source = source && source->family != cma::Family::ib && !source->is_any();
    return client.resolve(has_source ? wire::AcmAddress::from_ip(source->host) : wire::AcmAddress{},
                          wire::AcmAddress::from_ip(destination->host), address_info_patience,
                          (hints.ai_flags & (RAI_NUMERICHOST | RAI_NOROUTE)) != 0);
  }
  sa::PathKey key = hinted_key(hints);
  if (source && source->family == cma::Family::ib) key.source = source->host;
  if (destination) {
    key.destination = destination->host;
    key.destination_lid = {};
  }
  if (key.destination.is_zero() && key.destination_lid == Lid{})
    return fail(ENODATA, "it has no destination");
  return paths::Route{TRY(client.resolve(key, address_info_patience))};
}

/// The same destination by GID, which spares `rdma_resolve_addr` its ARP.
AddressInfo twin_by_gid(const rdma_addrinfo& info, const wire::PathRecord& path,
                        const cma::SocketAddress& source, const cma::SocketAddress& destination) {
  const auto by_gid = [&](const Gid& gid, std::uint16_t port) {
    sockaddr_ib address = gid_address(gid, port, info.ai_port_space);
    address.sib_pkey = htobe16(raw(path.pkey));
    address.sib_flowinfo = htobe32(path.flow_label);
    return address;
  };
  AddressInfo twin = new_address_info();
  *twin = {info.ai_flags, AF_IB, info.ai_qp_type, info.ai_port_space};
  set_source(*twin, bytes_of(by_gid(path.sgid, source.port)));
  set_destination(*twin, bytes_of(by_gid(path.dgid, destination.port)));
  twin->ai_route =
      malloc_copy({static_cast<const std::uint8_t*>(info.ai_route), info.ai_route_len});
  twin->ai_route_len = info.ai_route_len;
  // The far end still sees a request between IP addresses.
  const auto header = wire::encode(wire::IpCmHeader::between(source.host, 0, destination.host));
  twin->ai_connect = malloc_copy(header);
  twin->ai_connect_len = header.size();
  return twin;
}

}  // namespace

std::optional<sa::PathKey> path_key_of(const Id& id) {
  // The software device asks the daemon itself.
  if (!id.process.uses_kernel || !is_on_subnet(id)) return std::nullopt;
  const rdma_addr& ends = id.route.addr;
  const auto source = parsed(&ends.src_addr, sizeof ends.src_storage);
  const auto destination = parsed(&ends.dst_addr, sizeof ends.dst_storage);
  sa::PathKey key{.destination = Gid::from_bytes(&ends.addr.ibaddr.dgid),
                  .source = Gid::from_bytes(&ends.addr.ibaddr.sgid),
                  .pkey = Pkey{be16toh(ends.addr.ibaddr.pkey)}};
  if (!source || !destination || key.destination.is_zero() || key.source.is_zero())
    return std::nullopt;
  key.service_id = destination->service(static_cast<cma::PortSpace>(id.ps));
  if (source->family == cma::Family::ipv4) {
    key.qos_class = id.type_of_service;
  } else {
    key.traffic_class = source->flow_info >> 20 & 0xff;
  }
  return key;
}

std::vector<std::uint8_t> cached_route(const sa::PathKey& key, Duration timeout) {
  const auto answer = paths::Client::system().resolve(key, std::min(timeout, route_patience));
  if (answer) return path_data(answer->paths);
  VERBENA_TRACE(trace::Topic::path, "leaving the path to {} to the kernel: {}",
                to_string(key.destination), answer.error().why);
  return {};
}

void report_stale_path(const Id& id, const rdma_cm_event& event) {
  // A LID that has passed to another port is answered, but that port does not know the GID.
  const bool reached_another = event.event == RDMA_CM_EVENT_REJECTED &&
                               (event.status == raw(wire::RejectReason::invalid_gid) ||
                                event.status == raw(wire::RejectReason::invalid_lid));
  const bool reached_nobody =
      event.event == RDMA_CM_EVENT_UNREACHABLE && event.status == -ETIMEDOUT;
  if (!(reached_another || reached_nobody) || !is_on_subnet(id) || id.paths.empty()) return;
  const ibv_sa_path_rec& path = id.paths.front();
  paths::Client::system().report_failure({.dgid = Gid::from_bytes(&path.dgid),
                                          .sgid = Gid::from_bytes(&path.sgid),
                                          .dlid = Lid{be16toh(path.dlid)},
                                          .pkey = Pkey{be16toh(path.pkey)}});
}

void add_cached_route(AddressInfo& info, const rdma_addrinfo& hints) {
  auto source = parsed(info->ai_src_addr, info->ai_src_len);
  const auto destination = parsed(info->ai_dst_addr, info->ai_dst_len);
  const auto route = find_route(source, destination, hints);
  if (!route) {
    VERBENA_TRACE(trace::Topic::path, "the address information has no route: {}",
                  route.error().why);
    return;
  }
  const std::vector<std::uint8_t> data = path_data(route->paths);
  info->ai_route = malloc_copy(data);
  info->ai_route_len = data.size();
  if (!destination) return;

  sockaddr_storage chosen{};
  auto& chosen_address = reinterpret_cast<sockaddr&>(chosen);
  if (info->ai_src_len == 0 && route->source.is_ip()) {
    source.emplace();
    source->family = destination->family;
    source->host = route->source.ip();
    source->store(chosen_address);
    set_source(*info, bytes_of(chosen).first(size_of(chosen_address)));
  }
  if ((hints.ai_flags & route_only_flag) != 0 || destination->family == cma::Family::ib ||
      !source || source->family != destination->family || !kernel::has_af_ib()) {
    return;
  }
  AddressInfo twin = twin_by_gid(*info, route->paths.front(), *source, *destination);
  twin->ai_next = info.release();
  info = std::move(twin);
}

}  // namespace verbena::rdmacm
