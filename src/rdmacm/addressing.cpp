#include "rdmacm/addressing.h"

#include <algorithm>

#include <cstring>

#include "base/trace.h"
#include "rdmacm/cached_routes.h"
#include "rdmacm/checks.h"
#include "rdmacm/events.h"
#include "rdmacm/explain.h"
#include "rdmacm/socket_address.h"

namespace verbena::rdmacm {
namespace {

// On RoCE, and for AF_IB, an address spells out its GID, so a bound ID needs no query for it.
void derive_gids(Id& id) {
  rdma_addr& ends = id.route.addr;
  const bool roce = id.device->has_ib_transport() && !id.device->is_infiniband(id.port_num);
  if (!roce && ends.src_addr.sa_family != AF_IB) return;
  std::ranges::copy(to_address(ends.src_addr).host.bytes, ends.addr.ibaddr.sgid.raw);
  std::ranges::copy(to_address(ends.dst_addr).host.bytes, ends.addr.ibaddr.dgid.raw);
}

}  // namespace

Result<const sockaddr*> valid_address(const sockaddr* address, const char* name) {
  if (size_of(*TRY(required(address, name))) == 0) {
    return fail(EINVAL, "{} has the family {}, not AF_INET, AF_INET6 or AF_IB", name,
                address->sa_family);
  }
  return address;
}

Result<cma::Query> update_route(const LockedId& id, cma::Query wanted) {
  cma::Route route;
  const cma::Query filled = TRY(id.backend().query(id->handle, wanted, route));
  rdma_addr& ends = id->route.addr;
  if (filled.address) {
    ends.src_storage = route.address.src_storage;
    ends.dst_storage = route.address.dst_storage;
    if (!id->device && route.node_guid != 0) {
      id->device = TRY(id->process.devices.find(route.node_guid, route.device_index));
      id->verbs = id->device->context();
      id->pd = id->device->pd();
      id->port_num = route.port;
      ends.addr.ibaddr.pkey = route.address.addr.ibaddr.pkey;
    }
  }
  if (filled.gids) {
    ends.addr.ibaddr.sgid = route.address.addr.ibaddr.sgid;
    ends.addr.ibaddr.dgid = route.address.addr.ibaddr.dgid;
  }
  if (filled.paths && !route.paths.empty()) {
    id->paths.assign(route.paths.begin(), route.paths.end());
    id->route.path_rec = id->paths.data();
    id->route.num_paths = static_cast<int>(id->paths.size());
  }
  return filled;
}

Result<> learn_resolved_address(const LockedId& id) {
  const cma::Query filled = TRY(update_route(id, {.address = true}));
  if (!id->device) return fail(ENODEV, "the back end named no device");
  if (!filled.gids && id->device->has_ib_transport()) TRY(update_route(id, {.gids = true}));
  return {};
}

Result<> learn_resolved_route(const LockedId& id) {
  if (!id->device) TRY(learn_resolved_address(id));
  if (id->device->has_ib_transport()) TRY(update_route(id, {.paths = true}));
  return {};
}

Result<> bind_address(rdma_cm_id* public_id, const sockaddr* address) {
  const LockedId id = TRY(LockedId::from(public_id));
  TRY(id.backend().bind(id->handle, *TRY(valid_address(address, "the address"))));
  const cma::Query filled = TRY(update_route(id, {.address = true}));
  if (!filled.gids && id->device) derive_gids(*id);
  return {};
}

Result<> listen(rdma_cm_id* public_id, int backlog) {
  const LockedId id = TRY(LockedId::from(public_id));
  TRY(id.backend().listen(id->handle, backlog));
  TRY(update_route(id, {.address = true}));
  VERBENA_TRACE(trace::Topic::connection, "listening on {} in the {} port space", local_name(*id),
                to_string(static_cast<cma::PortSpace>(id->ps)));
  return {};
}

Result<> resolve_address(rdma_cm_id* public_id, const sockaddr* source, const sockaddr* destination,
                         Duration timeout) {
  LockedId id = TRY(LockedId::from(public_id));
  TRY(valid_address(destination, "the destination"));
  if (source != nullptr) TRY(valid_address(source, "the source"));
  TRY(id.backend().resolve_address(id->handle, source, *destination, timeout));
  std::memmove(&id->route.addr.dst_storage, destination, size_of(*destination));
  return complete(id);
}

Result<> resolve_route(rdma_cm_id* public_id, Duration timeout) {
  LockedId id = TRY(LockedId::with_device(public_id));
  if (const auto key = path_key_of(*id)) {
    // The daemon may take a moment, and the mutex is not held across a wait.
    id.unlock();
    const std::vector<std::uint8_t> route = cached_route(*key, timeout);
    id = TRY(LockedId::with_device(public_id));
    if (!route.empty() &&
        id.backend().set_option(id->handle, RDMA_OPTION_IB, RDMA_OPTION_IB_PATH, route)) {
      return complete(id);
    }
  }
  TRY(id.backend().resolve_route(id->handle, timeout));
  return complete(id);
}

Result<> set_route(rdma_cm_id* public_id, Bytes paths) {
  LockedId id = TRY(LockedId::with_device(public_id));
  TRY(id.backend().set_option(id->handle, RDMA_OPTION_IB, RDMA_OPTION_IB_PATH, paths));
  return complete(id);
}

}  // namespace verbena::rdmacm
