#pragma once

// Between ucma's structures and librdmacm's.

#include "cma/backend.h"
#include "rdmacm/kernel/commands.h"

namespace verbena::rdmacm::kernel {

/// ucma does not say which member of an event's union it filled, so the owner's address, which it
/// hands back with the event, carries that in its lowest bit.
std::uint64_t to_uid(cma::Owner owner, bool datagram);

ucma_abi_conn_param to_kernel(const rdma_conn_param& param);

void read_event(const ucma_abi_event_resp& from, cma::Event& to);
void read_qp_attributes(const ib_uverbs_qp_attr& from, ibv_qp_attr& to);
void read_addresses(const ucma_abi_query_addr_resp& from, cma::Route& to);
void read_gids(const ucma_abi_query_addr_resp& from, cma::Route& to);
void read_route(const ucma_abi_query_route_resp& from, cma::Route& to);
ibv_sa_path_rec read_path(const ibv_path_data& from);

}  // namespace verbena::rdmacm::kernel
