#include "rdmacm/service_lookup.h"

#include <netdb.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "rdmacm/addressing.h"
#include "rdmacm/endpoint.h"
#include "rdmacm/events.h"
#include "rdmacm/newer_abi.h"

namespace verbena::rdmacm {
namespace {

std::optional<std::uint64_t> service_number(const char* service) {
  char* end = nullptr;
  errno = 0;
  const std::uint64_t number = std::strtoull(service, &end, 0);
  if (errno != 0 || end == service || *end != '\0') return std::nullopt;
  return number;
}

sockaddr_ib address_of_gid(const ibv_gid& gid) {
  sockaddr_ib address{.sib_family = AF_IB};
  std::memcpy(&address.sib_addr, &gid, sizeof gid);
  return address;
}

Result<AddressInfo> find_service_from(const ibv_gid& port_gid, const char* service) {
  const Endpoint id{TRY(create_id(nullptr, nullptr, RDMA_PS_IB, IBV_QPT_RC))};
  sockaddr_ib source = address_of_gid(port_gid);
  TRY(bind_address(id.get(), reinterpret_cast<const sockaddr*>(&source)));
  const rdma_addrinfo hints{.ai_flags = RAI_SA};
  TRY(resolve_address_info(id.get(), nullptr, service, &hints));
  AddressInfo found = TRY(take_address_info(id.get()));

  source.sib_sid = htobe64(RDMA_IB_PS_IB);
  source.sib_sid_mask = htobe64(RDMA_IB_IP_PS_MASK);
  for (rdma_addrinfo* info = found.get(); info != nullptr; info = info->ai_next) {
    source.sib_pkey = reinterpret_cast<const sockaddr_ib*>(info->ai_dst_addr)->sib_pkey;
    set_source(*info, bytes_of(source));
  }
  return found;
}

std::optional<ibv_gid> gid_if_active(const Device& device, int port) {
  ibv_port_attr attributes{};
  ibv_gid gid{};
  if (!device.is_infiniband(port) || ibv_query_port(device.context(), port, &attributes) != 0 ||
      attributes.state < IBV_PORT_ACTIVE || ibv_query_gid(device.context(), port, 0, &gid) != 0) {
    return std::nullopt;
  }
  return gid;
}

int error_number_of(int resolver_status) {
  switch (resolver_status) {
    case 0: return 0;
    case EAI_AGAIN: return EAGAIN;
    case EAI_MEMORY: return ENOMEM;
    case EAI_NONAME:
    case EAI_NODATA:
    case EAI_SERVICE: return ENOENT;
    case EAI_SYSTEM: return errno;
    default: return EINVAL;
  }
}

Result<LockedId> lock_for_lookup(rdma_cm_id* public_id) {
  Result<LockedId> id = LockedId::from(public_id);
  if (id && (*id)->resolving_info) {
    return fail(EBUSY, "the ID's last look-up has not been collected with rdma_query_addrinfo");
  }
  return id;
}

Result<> resolve_by_name(rdma_cm_id* public_id, const char* node, const char* service,
                         const rdma_addrinfo* hints) {
  // The resolver may block, so the ID is locked only afterwards.
  AddressInfo found;
  const int error = error_number_of(TRY(get_address_info(node, service, hints, found)));
  LockedId id = TRY(lock_for_lookup(public_id));
  const auto type = error == 0 ? cma::EventType::addrinfo_resolved : cma::EventType::addrinfo_error;
  TRY(write_event(id, cma::EventType::internal, -error, static_cast<std::uint64_t>(type)));
  id->resolving_info = true;
  id->resolved_info = std::move(found);
  return complete(id);
}

}  // namespace

Result<bool> asks_subnet_administrator(const char* node, const char* service,
                                       const rdma_addrinfo* hints) {
  if (hints == nullptr || (hints->ai_flags & RAI_SA) == 0) return false;
  if (node != nullptr || (hints->ai_flags & RAI_DNS) != 0) {
    return fail(EOPNOTSUPP, "RAI_SA goes with neither a node nor RAI_DNS");
  }
  if (service == nullptr) return fail(EINVAL, "RAI_SA needs a service");
  return true;
}

Result<AddressInfo> find_service(const char* service) {
  Result<AddressInfo> found = fail(ENOENT, "no InfiniBand port is active");
  for (const auto& device : TRY(TRY(Process::current())->devices.open_all())) {
    for (int port = 1; port <= device->port_count(); ++port) {
      if (const auto gid = gid_if_active(*device, port)) found = find_service_from(*gid, service);
      if (found) return found;
    }
  }
  if (found.error().code != EOPNOTSUPP) found.error().code = ENOENT;
  return found;
}

Result<> resolve_address_info(rdma_cm_id* public_id, const char* node, const char* service,
                              const rdma_addrinfo* hints) {
  TRY(own_id(public_id));
  if (!TRY(asks_subnet_administrator(node, service, hints))) {
    return resolve_by_name(public_id, node, service, hints);
  }
  LockedId id = TRY(lock_for_lookup(public_id));
  TRY(id.backend().resolve_service(id->handle, service_number(service), service));
  id->resolving_info = true;
  return complete(id);
}

Result<AddressInfo> take_address_info(rdma_cm_id* public_id) {
  const LockedId id = TRY(LockedId::from(public_id));
  if (!id->resolved_info) return fail(ENOENT, "the ID has no resolved address information");
  id->resolving_info = false;
  return std::move(id->resolved_info);
}

Result<> fetch_services(const LockedId& id) {
  std::vector<cma::ServiceRecord> records = TRY(id.backend().query_services(id->handle));
  if (records.empty()) return fail(ENOENT, "the subnet administrator knows no such service");
  TRY(update_route(id, {.address = true}));
  AddressInfo list;
  std::ranges::reverse(records);
  for (const cma::ServiceRecord& record : records) {
    sockaddr_ib provider = address_of_gid(record.gid);
    provider.sib_pkey = record.pkey;
    provider.sib_sid = record.id;
    provider.sib_sid_mask = ~std::uint64_t{0};
    AddressInfo info = new_address_info();
    *info = {.ai_flags = RAI_SA,
             .ai_family = AF_IB,
             .ai_port_space = RDMA_PS_IB,
             .ai_next = list.release()};
    set_destination(*info, bytes_of(provider));
    list = std::move(info);
  }
  id->resolved_info = std::move(list);
  return {};
}

}  // namespace verbena::rdmacm
