// Programs such as perftest and UCX link to libmlx5 or libefa, which import libibverbs' private
// symbols and would not load without them. With no device of theirs they never call any, except to
// register themselves.

#include <boost/preprocessor/repetition/repeat_from_to.hpp>
#include <boost/preprocessor/seq/for_each.hpp>
#include <boost/preprocessor/variadic/to_seq.hpp>
#include <cerrno>

// NOLINTBEGIN(bugprone-reserved-identifier): the names are the ABI's
#define VERBENA_REFUSING(unused, prefix, name) \
  int BOOST_PP_CAT(prefix, name)() { return errno = EOPNOTSUPP; }
#define VERBENA_IMPORTS(prefix, ...) \
  BOOST_PP_SEQ_FOR_EACH(VERBENA_REFUSING, prefix, BOOST_PP_VARIADIC_TO_SEQ(__VA_ARGS__))
#define VERBENA_REGISTRATION(unused, version, also_unused) \
  void verbs_register_driver_##version() {}

extern "C" {

// clang-format off
VERBENA_IMPORTS(ibv_cmd_,
    advise_mr, alloc_dm, alloc_dmah, alloc_mw, alloc_pd, attach_mcast, close_xrcd, create_ah,
    create_comp_cntr, create_counters, create_cq, create_cq_ex, create_cq_ex2, create_flow,
    create_flow_action_esp, create_qp, create_qp_ex, create_qp_ex2, create_rwq_ind_table,
    create_srq, create_srq_ex, create_wq, dealloc_mw, dealloc_pd, dereg_mr, destroy_ah,
    destroy_comp_cntr, destroy_counters, destroy_cq, destroy_flow, destroy_flow_action, destroy_qp,
    destroy_rwq_ind_table, destroy_srq, destroy_wq, detach_mcast, export_dmabuf_fd, free_dm,
    free_dmah, get_context, inc_comp_cntr, inc_err_comp_cntr, modify_cq, modify_flow_action_esp,
    modify_qp)
VERBENA_IMPORTS(ibv_cmd_,
    modify_qp_ex, modify_srq, modify_wq, open_qp, open_xrcd, poll_cq, post_recv, post_send,
    post_srq_recv, qp_attach_comp_cntr, query_comp_cntr_caps, query_context, query_device_any,
    query_mr, query_port, query_port_speed, query_qp, query_srq, read_comp_cntr, read_counters,
    read_err_comp_cntr, reg_dm_mr, reg_dmabuf_mr, reg_mr, reg_mr_ex, req_notify_cq, rereg_mr,
    resize_cq, set_comp_cntr, set_err_comp_cntr)
VERBENA_IMPORTS(,
    __ioctl_final_num_attrs, __verbs_log, _verbs_init_and_alloc_context, execute_ioctl,
    ibv_dmabuf_heap_alloc, ibv_dmabuf_heap_cc_shared_init, ibv_dmabuf_heap_destroy,
    ibv_dmabuf_heap_free, ibv_read_ibdev_sysfs_file, 
    verbs_init_cq, verbs_open_device, verbs_set_ops, verbs_uninit_context)
BOOST_PP_REPEAT_FROM_TO(25, 100, VERBENA_REGISTRATION, )
// clang-format on

bool verbs_allow_disassociate_destroy = false;

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier)
