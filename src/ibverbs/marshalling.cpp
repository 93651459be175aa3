// Conversions between the kernel's structs and the library's, which librdmacm imports.

#include <infiniband/sa.h>
#include <rdma/ib_user_sa.h>
#include <rdma/ib_user_verbs.h>

#include <cstring>
#include <tuple>

namespace verbena::ibverbs {
namespace {

/// Assigns each of `from` to the same place in `to`, converting integers to enums.
template <class... To, class... From>
void assign(std::tuple<To&...> to, std::tuple<From&...> from) {
  [&]<std::size_t... Index>(std::index_sequence<Index...>) {
    ((std::get<Index>(to) = static_cast<To>(std::get<Index>(from))), ...);
  }(std::index_sequence_for<To...>{});
}

// The two sides have the same names for their fields, in other orders and widths.
auto address_fields(auto& a) {
  return std::tie(a.grh.flow_label, a.grh.sgid_index, a.grh.hop_limit, a.grh.traffic_class, a.dlid,
                  a.sl, a.src_path_bits, a.static_rate, a.is_global, a.port_num);
}

auto qp_fields(auto& q) {
  return std::tie(q.cur_qp_state, q.path_mtu, q.path_mig_state, q.qkey, q.rq_psn, q.sq_psn,
                  q.dest_qp_num, q.qp_access_flags, q.pkey_index, q.alt_pkey_index,
                  q.en_sqd_async_notify, q.sq_draining, q.max_rd_atomic, q.max_dest_rd_atomic,
                  q.min_rnr_timer, q.port_num, q.timeout, q.retry_cnt, q.rnr_retry, q.alt_port_num,
                  q.alt_timeout);
}

auto path_fields(auto& p) {
  return std::tie(p.dlid, p.slid, p.raw_traffic, p.flow_label, p.reversible, p.mtu, p.pkey,
                  p.hop_limit, p.traffic_class, p.numb_path, p.sl, p.mtu_selector, p.rate_selector,
                  p.rate, p.packet_life_time_selector, p.packet_life_time, p.preference);
}

void copy_path(auto& to, const auto& from) {
  std::memcpy(&to.dgid, &from.dgid, sizeof to.dgid);
  std::memcpy(&to.sgid, &from.sgid, sizeof to.sgid);
  assign(path_fields(to), path_fields(from));
}

}  // namespace

extern "C" {

void ibv_copy_ah_attr_from_kern(ibv_ah_attr* to, const ib_uverbs_ah_attr* from) {
  std::memcpy(&to->grh.dgid, &from->grh.dgid, sizeof to->grh.dgid);
  assign(address_fields(*to), address_fields(*from));
}

void ibv_copy_qp_attr_from_kern(ibv_qp_attr* to, const ib_uverbs_qp_attr* from) {
  assign(qp_fields(*to), qp_fields(*from));
  to->cap = {from->max_send_wr, from->max_recv_wr, from->max_send_sge, from->max_recv_sge,
             from->max_inline_data};
  ibv_copy_ah_attr_from_kern(&to->ah_attr, &from->ah_attr);
  ibv_copy_ah_attr_from_kern(&to->alt_ah_attr, &from->alt_ah_attr);
}

void ibv_copy_path_rec_from_kern(ibv_sa_path_rec* to, const ib_user_path_rec* from) {
  copy_path(*to, *from);
}

void ibv_copy_path_rec_to_kern(ib_user_path_rec* to, const ibv_sa_path_rec* from) {
  copy_path(*to, *from);
}

}  // extern "C"
}  // namespace verbena::ibverbs
