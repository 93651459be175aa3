// The calls of libibverbs 1.0, whose structs had other layouts. A program that was linked against
// it loads, and is told why it finds no device. With no device, it can make none of the other
// calls.

#include <boost/preprocessor/seq/for_each.hpp>
#include <boost/preprocessor/stringize.hpp>
#include <boost/preprocessor/variadic/to_seq.hpp>

#include "base/abi.h"

#define VERBENA_FIRST_ABI(unused, version, name) \
  __asm__(".symver ibv_first_abi_call, " BOOST_PP_STRINGIZE(name) "@" version);

extern "C" void* ibv_first_abi_call() {
  verbena::report_failure(
      "libibverbs", {EOPNOTSUPP, "the program was linked against libibverbs 1.0; relink it", true});
  return nullptr;
}

// clang-format off
BOOST_PP_SEQ_FOR_EACH(VERBENA_FIRST_ABI, "IBVERBS_1.0", BOOST_PP_VARIADIC_TO_SEQ(
    ibv_ack_async_event, ibv_ack_cq_events, ibv_alloc_pd, ibv_attach_mcast, ibv_close_device,
    ibv_create_ah, ibv_create_cq, ibv_create_qp, ibv_create_srq, ibv_dealloc_pd, ibv_dereg_mr,
    ibv_destroy_ah, ibv_destroy_cq, ibv_destroy_qp, ibv_destroy_srq, ibv_detach_mcast,
    ibv_free_device_list, ibv_get_async_event, ibv_get_cq_event, ibv_get_device_guid,
    ibv_get_device_list, ibv_get_device_name, ibv_modify_qp, ibv_modify_srq, ibv_open_device,
    ibv_query_device, ibv_query_gid, ibv_query_pkey, ibv_query_port, ibv_query_qp, ibv_query_srq,
    ibv_reg_mr, ibv_resize_cq))
VERBENA_FIRST_ABI(, "IBVERBS_1.1", ibv_register_driver)
// clang-format on
