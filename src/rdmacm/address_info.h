#pragma once

#include <infiniband/ib.h>
#include <rdma/rdma_cma.h>

#include <memory>

#include "base/bytes.h"
#include "base/result.h"
#include "wire/ids.h"

namespace verbena::rdmacm {

/// Programs swap the members of an `rdma_addrinfo` for their own, so each is a `malloc` block.
struct FreeAddressInfo {
  void operator()(rdma_addrinfo* list) const;
};
using AddressInfo = std::unique_ptr<rdma_addrinfo, FreeAddressInfo>;

/// In the default partition. A port or port space of zero stands for any.
sockaddr_ib gid_address(const Gid& gid, std::uint16_t port, int port_space);

AddressInfo new_address_info();
/// A copy that FreeAddressInfo can free.
void* malloc_copy(Bytes bytes);
void set_source(rdma_addrinfo& info, Bytes address);
void set_destination(rdma_addrinfo& info, Bytes address);

/// `rdma_getaddrinfo`. Returns zero with `found` set, or one of the resolver's EAI_ codes.
Result<int> get_address_info(const char* node, const char* service, const rdma_addrinfo* hints,
                             AddressInfo& found);

}  // namespace verbena::rdmacm
