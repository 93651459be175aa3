// What a program can link to but the software device does not do. Each fails with EOPNOTSUPP.

#include <infiniband/verbs.h>

#include "base/abi.h"
#include "ibverbs/context.h"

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

// The headers would refuse these themselves, but without a trace.
void install_refusals(Context& context) {
  context.alloc_dm = [](auto...) { return refuse_to_make<ibv_dm>("ibv_alloc_dm"); };
  context.alloc_null_mr = [](auto...) { return refuse_to_make<ibv_mr>("ibv_alloc_null_mr"); };
  context.ibv_create_flow = [](auto...) { return refuse_to_make<ibv_flow>("ibv_create_flow"); };
  context.create_wq = [](auto...) { return refuse_to_make<ibv_wq>("ibv_create_wq"); };
  context.create_counters = [](auto...) {
    return refuse_to_make<ibv_counters>("ibv_create_counters");
  };
  context.modify_cq = [](auto...) { return refuse("ibv_modify_cq"); };
  context.modify_qp_rate_limit = [](auto...) { return refuse("ibv_modify_qp_rate_limit"); };
}

extern "C" {

// Programs probe for these two as a matter of course, so they leave no trace.
int ibv_query_ece(ibv_qp*, ibv_ece*) { return errno = EOPNOTSUPP; }
int ibv_set_ece(ibv_qp*, ibv_ece*) { return errno = EOPNOTSUPP; }

ibv_mr* ibv_reg_dmabuf_mr(ibv_pd*, std::uint64_t, std::size_t, std::uint64_t, int, int) {
  return refuse_to_make<ibv_mr>(__func__);
}

int ibv_resolve_eth_l2_from_gid(ibv_context*, ibv_ah_attr*, std::uint8_t[ETHERNET_LL_SIZE],
                                std::uint16_t*) {
  return -refuse(__func__);
}

// These are newer than the headers, and none of them reads its arguments.
void* ibv_alloc_dmah() { return refuse_to_make<void>(__func__); }
int ibv_dealloc_dmah() { return refuse(__func__); }
int ibv_dm_export_dmabuf_fd() {
  refuse(__func__);
  return -1;
}
void* ibv_create_comp_cntr() { return refuse_to_make<void>(__func__); }
int _ibv_query_comp_cntr_caps() {
  return refuse(__func__);
}  // NOLINT(bugprone-reserved-identifier)
int ibv_destroy_comp_cntr() { return refuse(__func__); }
int ibv_inc_comp_cntr() { return refuse(__func__); }
int ibv_inc_err_comp_cntr() { return refuse(__func__); }
int ibv_qp_attach_comp_cntr() { return refuse(__func__); }
int ibv_read_comp_cntr() { return refuse(__func__); }
int ibv_read_err_comp_cntr() { return refuse(__func__); }
int ibv_set_comp_cntr() { return refuse(__func__); }
int ibv_set_err_comp_cntr() { return refuse(__func__); }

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
