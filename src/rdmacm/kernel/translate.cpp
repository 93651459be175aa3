#include "rdmacm/kernel/translate.h"

#include <algorithm>
#include <cstring>
#include <span>

#include "cma/public_path.h"

// libibverbs exports these for librdmacm, but installs no header for them.
extern "C" {
void ibv_copy_ah_attr_from_kern(ibv_ah_attr* to, const ib_uverbs_ah_attr* from);
void ibv_copy_qp_attr_from_kern(ibv_qp_attr* to, const ib_uverbs_qp_attr* from);
void ibv_copy_path_rec_from_kern(ibv_sa_path_rec* to, const ib_user_path_rec* from);
}

namespace verbena::rdmacm::kernel {
namespace {

constexpr std::uint64_t datagram_bit = 1;

// The members that both forms of the connection parameters name alike.
template <class From, class To>
void copy_connection_members(const From& from, To& to) {
  to.private_data_len = from.private_data_len;
  to.responder_resources = from.responder_resources;
  to.initiator_depth = from.initiator_depth;
  to.flow_control = from.flow_control;
  to.retry_count = from.retry_count;
  to.rnr_retry_count = from.rnr_retry_count;
  to.srq = from.srq;
  to.qp_num = from.qp_num;
}

template <class Answer>
void read_device(const Answer& from, cma::Route& to) {
  to.node_guid = from.node_guid;
  to.device_index = static_cast<int>(from.ibdev_index);
  to.port = from.port_num;
}

}  // namespace

std::uint64_t to_uid(cma::Owner owner, bool datagram) {
  return reinterpret_cast<std::uintptr_t>(owner) | (datagram ? datagram_bit : 0);
}

ucma_abi_conn_param to_kernel(const rdma_conn_param& param) {
  ucma_abi_conn_param converted{.valid = 1};
  copy_connection_members(param, converted);
  std::copy_n(static_cast<const std::uint8_t*>(param.private_data), param.private_data_len,
              converted.private_data);
  return converted;
}

void read_event(const ucma_abi_event_resp& from, cma::Event& to) {
  to.owner = reinterpret_cast<cma::Owner>(from.uid & ~datagram_bit);
  to.id = cma::Handle{from.id};
  to.type = cma::EventType{from.event};
  to.status = static_cast<int>(from.status);
  to.ece = {from.ece.vendor_id, from.ece.attr_mod};
  if (to.type == cma::EventType::user || to.type == cma::EventType::internal) {
    std::memcpy(&to.param.argument, &from.param, sizeof to.param.argument);
  } else if ((from.uid & datagram_bit) != 0) {
    const ucma_abi_ud_param& ud = from.param.ud;
    to.param.ud = {.private_data_len = ud.private_data_len, .qp_num = ud.qp_num, .qkey = ud.qkey};
    ibv_copy_ah_attr_from_kern(&to.param.ud.ah_attr, &ud.ah_attr);
    std::copy_n(ud.private_data, ud.private_data_len, to.private_data.begin());
  } else {
    const ucma_abi_conn_param& conn = from.param.conn;
    copy_connection_members(conn, to.param.conn);
    std::copy_n(conn.private_data, conn.private_data_len, to.private_data.begin());
  }
}

void read_qp_attributes(const ib_uverbs_qp_attr& from, ibv_qp_attr& to) {
  ibv_copy_qp_attr_from_kern(&to, &from);
}

void read_addresses(const ucma_abi_query_addr_resp& from, cma::Route& to) {
  to.address.src_storage = from.src_addr;
  to.address.dst_storage = from.dst_addr;
  to.address.addr.ibaddr.pkey = from.pkey;
  read_device(from, to);
}

void read_gids(const ucma_abi_query_addr_resp& from, cma::Route& to) {
  const auto copy_gid = [](const sockaddr_storage& address, ibv_gid& gid) {
    std::memcpy(&gid, reinterpret_cast<const char*>(&address) + offsetof(sockaddr_ib, sib_addr),
                sizeof gid);
  };
  copy_gid(from.src_addr, to.address.addr.ibaddr.sgid);
  copy_gid(from.dst_addr, to.address.addr.ibaddr.dgid);
}

void read_route(const ucma_abi_query_route_resp& from, cma::Route& to) {
  to.address.src_sin6 = from.src_addr;
  to.address.dst_sin6 = from.dst_addr;
  read_device(from, to);
  // The first record holds the GIDs even before there is a path.
  ibv_sa_path_rec path{};
  ibv_copy_path_rec_from_kern(&path, &from.ib_route[0]);
  to.address.addr.ibaddr = {.sgid = path.sgid, .dgid = path.dgid, .pkey = path.pkey};
  const std::span records{from.ib_route};
  for (const auto& record : records.first(std::min<std::size_t>(from.num_paths, records.size()))) {
    ibv_copy_path_rec_from_kern(&to.paths.emplace_back(), &record);
  }
}

ibv_sa_path_rec read_path(const ibv_path_data& from) {
  return cma::to_ibv(*wire::decode<wire::PathRecord>(bytes_of(from.path)), from.flags);
}

}  // namespace verbena::rdmacm::kernel
