// What a program can link to but the software device does not do. Each fails with EOPNOTSUPP.

#include <infiniband/verbs.h>

#include "base/abi.h"

namespace verbena::ibverbs {
namespace {

int refuse(const char* call) {
  return report_failure(call, Error{EOPNOTSUPP, "the software device does not support this"});
}

template <class T>
T* refuse_to_make(const char* call) {
  refuse(call);
  return nullptr;
}

}  // namespace

extern "C" {

// Programs probe for these two as a matter of course, so they leave no trace.
int ibv_query_ece(ibv_qp*, ibv_ece*) { return errno = EOPNOTSUPP; }
int ibv_set_ece(ibv_qp*, ibv_ece*) { return errno = EOPNOTSUPP; }

ibv_qp_ex* ibv_qp_to_qp_ex(ibv_qp*) { return refuse_to_make<ibv_qp_ex>(__func__); }

int ibv_rereg_mr(ibv_mr*, int, ibv_pd*, void*, std::size_t, int) {
  refuse(__func__);
  return IBV_REREG_MR_ERR_INPUT;
}

ibv_mr* ibv_reg_dmabuf_mr(ibv_pd*, std::uint64_t, std::size_t, std::uint64_t, int, int) {
  return refuse_to_make<ibv_mr>(__func__);
}

int ibv_resolve_eth_l2_from_gid(ibv_context*, ibv_ah_attr*, std::uint8_t[ETHERNET_LL_SIZE],
                                std::uint16_t*) {
  return -refuse(__func__);
}

// Objects live in one process's memory, so another cannot import them.
ibv_context* ibv_import_device(int) { return refuse_to_make<ibv_context>(__func__); }
ibv_pd* ibv_import_pd(ibv_context*, std::uint32_t) { return refuse_to_make<ibv_pd>(__func__); }
ibv_mr* ibv_import_mr(ibv_pd*, std::uint32_t) { return refuse_to_make<ibv_mr>(__func__); }
ibv_dm* ibv_import_dm(ibv_context*, std::uint32_t) { return refuse_to_make<ibv_dm>(__func__); }
void ibv_unimport_pd(ibv_pd*) {}
void ibv_unimport_mr(ibv_mr*) {}
void ibv_unimport_dm(ibv_dm*) {}

}  // extern "C"
}  // namespace verbena::ibverbs
