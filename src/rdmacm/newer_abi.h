#pragma once

// The parts of librdmacm's public interface (RDMACM_1.4) that the system's headers may lack.

#include <rdma/rdma_cma.h>

#include <cstdint>

#ifndef RAI_SA
#define RAI_SA 0x10
#define RAI_DNS 0x20

extern "C" {
int rdma_resolve_addrinfo(rdma_cm_id* id, const char* node, const char* service,
                          const rdma_addrinfo* hints);
int rdma_query_addrinfo(rdma_cm_id* id, rdma_addrinfo** info);
int rdma_write_cm_event(rdma_cm_id* id, rdma_cm_event_type event, int status, std::uint64_t arg);
}
#endif
