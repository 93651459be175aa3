#include "fault/calls.h"

#include <algorithm>
#include <array>

namespace verbena::fault {
namespace {

constexpr auto calls = std::to_array<Call>({
    {"ibv_alloc_mw", ENOMEM, EIO},
    {"ibv_alloc_pd", ENOMEM, EIO},
    {"ibv_attach_mcast", ENOMEM, EIO},
    {"ibv_create_ah", ENOMEM, EIO},
    {"ibv_create_ah_from_wc", ENOMEM, EIO},
    {"ibv_create_comp_channel", EMFILE, EIO},
    {"ibv_create_cq", ENOMEM, EIO},
    {"ibv_create_qp", ENOMEM, EIO},
    {"ibv_create_srq", ENOMEM, EIO},
    {"ibv_dealloc_pd", EBUSY, 0},
    {"ibv_dereg_mr", EBUSY, 0},
    {"ibv_destroy_ah", EBUSY, 0},
    {"ibv_destroy_cq", EBUSY, 0},
    {"ibv_destroy_qp", EBUSY, 0},
    {"ibv_destroy_srq", EBUSY, 0},
    {"ibv_detach_mcast", EINVAL, 0},
    {"ibv_get_async_event", EINTR, 0},
    {"ibv_get_cq_event", EINTR, 0},
    {"ibv_get_device_list", ENOSYS, 0},
    {"ibv_modify_qp", EINVAL, EIO},
    {"ibv_modify_srq", EINVAL, EIO},
    {"ibv_open_device", ENOMEM, ENODEV},
    {"ibv_open_xrcd", ENOMEM, EIO},
    {"ibv_post_recv", ENOMEM, 0},
    {"ibv_post_send", ENOMEM, 0},
    {"ibv_post_srq_recv", ENOMEM, 0},
    {"ibv_query_device", EIO, EIO},
    {"ibv_query_gid", EIO, EIO},
    {"ibv_query_port", EIO, EIO},
    {"ibv_query_qp", EIO, EIO},
    {"ibv_reg_mr", ENOMEM, EIO},
    {"ibv_req_notify_cq", EIO, 0},
    {"ibv_rereg_mr", ENOMEM, EIO},
    {"ibv_resize_cq", ENOMEM, EIO},
    {"ibv_wr_complete", ENOMEM, 0},
    {"rdma_accept", ENOMEM, 0},
    {"rdma_bind_addr", EADDRINUSE, ENODEV},
    {"rdma_connect", ENOMEM, 0},
    {"rdma_create_ep", ENOMEM, ENODEV},
    {"rdma_create_event_channel", EMFILE, 0},
    {"rdma_create_id", ENOMEM, 0},
    {"rdma_create_qp", ENOMEM, 0},
    {"rdma_create_srq", ENOMEM, 0},
    {"rdma_disconnect", EINVAL, 0},
    {"rdma_establish", EINVAL, 0},
    {"rdma_get_cm_event", EINTR, 0},
    {"rdma_get_request", EINTR, 0},
    {"rdma_getaddrinfo", ENOMEM, 0},
    {"rdma_join_multicast", ENOMEM, 0},
    {"rdma_listen", EADDRINUSE, ENODEV},
    {"rdma_migrate_id", ENOMEM, 0},
    {"rdma_reject", EINVAL, 0},
    {"rdma_resolve_addr", ENODEV, ENODEV},
    {"rdma_resolve_route", ENOMEM, 0},
    {"rdma_set_option", EINVAL, 0},
});
static_assert(std::ranges::is_sorted(calls, {}, &Call::name));

}  // namespace

std::span<const Call> failable_calls() { return calls; }

const Call* call_named(std::string_view name) {
  constexpr std::string_view extended = "_ex";
  if (name.ends_with(extended)) name.remove_suffix(extended.size());
  const auto* found = std::ranges::lower_bound(calls, name, {}, &Call::name);
  return found != calls.end() && found->name == name ? found : nullptr;
}

}  // namespace verbena::fault
