#pragma once

// Address information that arrives as an event, and services that are registered with an
// InfiniBand subnet's administrator (RAI_SA).

#include "rdmacm/id.h"

namespace verbena::rdmacm {

/// Whether the hints choose the subnet administrator, and then whether the rest allows it.
Result<bool> asks_subnet_administrator(const char* node, const char* service,
                                       const rdma_addrinfo* hints);
/// Asks on each active InfiniBand port until one knows the service, a name or a number.
Result<AddressInfo> find_service(const char* service);

/// `rdma_resolve_addrinfo` and `rdma_query_addrinfo`.
Result<> resolve_address_info(rdma_cm_id* public_id, const char* node, const char* service,
                              const rdma_addrinfo* hints);
Result<AddressInfo> take_address_info(rdma_cm_id* public_id);

/// Stores the records that `addrinfo_resolved` has announced.
Result<> fetch_services(const LockedId& id);

}  // namespace verbena::rdmacm
