// Querying the device, and creating and destroying its objects.
#include <fcntl.h>
#include <sys/mman.h>

#include <cstring>

#include "verbs_fixture.h"

namespace differential {
namespace {

constexpr int local_write = IBV_ACCESS_LOCAL_WRITE;
constexpr int remote_read = IBV_ACCESS_REMOTE_READ;

char* map_pages(std::size_t count, int protection) {
  return static_cast<char*>(
      mmap(nullptr, count * 4096, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

SCENARIO(device_list) {
  int count = 0;
  ibv_device** devices = SEE(ibv_get_device_list(&count));
  SHOW(count);
  SHOW(devices[count] == nullptr);
  SHOW(devices[0]->node_type == IBV_NODE_CA && devices[0]->transport_type == IBV_TRANSPORT_IB);
  ibv_context* device = SEE(ibv_open_device(devices[0]));
  SHOW(ibv_get_device_guid(devices[0]) == limits_of(device).node_guid);
  ibv_free_device_list(devices);
  SHOW(std::strlen(ibv_get_device_name(device->device)) > 0);
  SHOW(device->num_comp_vectors >= 1);
  SHOW(fcntl(device->async_fd, F_GETFD) == FD_CLOEXEC);
  SEE(ibv_close_device(device));
}

SCENARIO(device_extended_query) {
  ibv_context* device = open_device();
  ibv_device_attr_ex attr{};
  SEE(ibv_query_device_ex(device, nullptr, &attr));
  SHOW(attr.orig_attr.max_qp == limits_of(device).max_qp);
  SHOW(attr.orig_attr.phys_port_cnt);
  const ibv_query_device_ex_input unknown{.comp_mask = 1};
  SEE(ibv_query_device_ex(device, &unknown, &attr));
}

SCENARIO(device_port) {
  ibv_context* device = open_device();
  ibv_port_attr attr{};
  SEE(ibv_query_port(device, 0, &attr));
  SEE(ibv_query_port(device, 2, &attr));
  SEE(ibv_query_port(device, 1, &attr));
  say("%s link_layer=%d lid=%d phys_state=%d", ibv_port_state_str(attr.state), attr.link_layer,
      attr.lid, attr.phys_state);
}

SCENARIO(device_partition_keys) {
  ibv_context* device = open_device();
  __be16 key = 0;
  SEE(ibv_query_pkey(device, 1, 0, &key));
  SHOW(key);
  SHOW(ibv_query_pkey(device, 1, 1000, &key));
  SHOW(ibv_query_pkey(device, 2, 0, &key));
  SHOW(ibv_get_pkey_index(device, 1, 0xffff));
  SHOW(ibv_get_pkey_index(device, 1, 0x1234));
}

SCENARIO(device_gids) {
  ibv_context* device = open_device();
  for (const char* gid : {host_gid, "::ffff:192.0.2.11", host6}) {
    ibv_gid_entry entry{};
    MUST(ibv_query_gid_ex(device, 1, path_to_host(device, gid).grh.sgid_index, &entry, 0));
    say("%s type=%u port=%u interface=%s", describe(entry.gid).c_str(), entry.gid_type,
        entry.port_num, entry.ndev_ifindex ? "yes" : "no");
  }
  ibv_gid_entry entries[16];
  SHOW(ibv_query_gid_table(device, entries, 16, 0) >= 3);
  SHOW(ibv_query_gid_table(device, entries, 1, 0) == -EINVAL);
}

SCENARIO(device_missing_gids) {
  ibv_context* device = open_device();
  ibv_gid gid = gid_of(host6);
  ibv_gid_entry entry{};
  SEE(ibv_query_gid(device, 1, 15, &gid));
  say("%s", describe(gid).c_str());
  SEE(ibv_query_gid_ex(device, 1, 15, &entry, 0));
  SHOW(ibv_query_gid(device, 1, 100'000, &gid));
  SEE(ibv_query_gid_ex(device, 1, 100'000, &entry, 0));
  SHOW(ibv_query_gid(device, 2, 0, &gid));
  SEE(ibv_query_gid_ex(device, 1, 0, &entry, 1));
}

SCENARIO(device_names_and_rates) {
  for (int i = 0; i <= IBV_WC_GENERAL_ERR; ++i) say("%s", ibv_wc_status_str(ibv_wc_status(i)));
  for (int i = 0; i <= IBV_EVENT_WQ_FATAL; ++i) say("%s", ibv_event_type_str(ibv_event_type(i)));
  for (int i = 0; i <= IBV_PORT_ACTIVE_DEFER; ++i) say("%s", ibv_port_state_str(ibv_port_state(i)));
  for (int i = 0; i <= IBV_NODE_RNIC; ++i) say("%s", ibv_node_type_str(ibv_node_type(i)));
  for (int i = 0; i <= IBV_RATE_600_GBPS; ++i) {
    const int mult = ibv_rate_to_mult(ibv_rate(i));
    const int mbps = ibv_rate_to_mbps(ibv_rate(i));
    say("rate %d: %d %d %d %d", i, mult, mbps, mult_to_ibv_rate(mult), mbps_to_ibv_rate(mbps));
  }
}

SCENARIO(device_closed_with_live_objects) {
  Link link;
  SEE(ibv_close_device(link.b.device));
  show_state(link.a.qp);
}

SCENARIO(device_nonblocking_async_events) {
  ibv_context* device = open_device();
  set_nonblocking(device->async_fd);
  ibv_async_event event{};
  SEE(ibv_get_async_event(device, &event));
}

SCENARIO(mr_fields) {
  const End e{"e"};
  const ibv_mr* mr = SEE(ibv_reg_mr(e.pd, e.memory + 3, 100, local_write));
  SHOW(mr->addr == e.memory + 3 && mr->pd == e.pd && mr->context == e.device);
  SHOW(mr->length);
  SHOW(mr->lkey != e.mr->lkey && mr->rkey != e.mr->rkey);
}

SCENARIO(mr_access_flags) {
  const End e{"e"};
  for (const int access : {0, 1, 2, 3, 4, 8, 9, 15, 1 << 12, int{IBV_ACCESS_RELAXED_ORDERING}}) {
    observed("access " + std::to_string(access), ibv_reg_mr(e.pd, e.memory, 64, access));
  }
}

SCENARIO(mr_bad_ranges) {
  const End e{"e"};
  SEE(ibv_reg_mr(e.pd, nullptr, 64, full_access));
  SEE(ibv_reg_mr(e.pd, e.memory, 0, full_access));
  SEE(ibv_reg_mr(e.pd, e.memory + 8, 0, full_access));
  SEE(ibv_reg_mr(e.pd, nullptr, 0, full_access));
  SEE(ibv_reg_mr(e.pd, e.memory, SIZE_MAX, full_access));
}

SCENARIO(mr_unmapped_memory) {
  const End e{"e"};
  char* pages = map_pages(3, PROT_READ | PROT_WRITE);
  munmap(pages + 4096, 4096);
  SEE(ibv_reg_mr(e.pd, pages + 4096, 64, 0));
  SEE(ibv_reg_mr(e.pd, pages, 4097, full_access));
  SEE(ibv_reg_mr(e.pd, pages, 3 * 4096, full_access));
  SEE(ibv_reg_mr(e.pd, pages, 4096, full_access));
}

SCENARIO(mr_protected_memory) {
  const End e{"e"};
  SEE(ibv_reg_mr(e.pd, map_pages(1, PROT_READ), 64, remote_read));
  SEE(ibv_reg_mr(e.pd, map_pages(1, PROT_READ), 64, local_write));
  SEE(ibv_reg_mr(e.pd, map_pages(1, PROT_NONE), 64, 0));
}

SCENARIO(pd_busy) {
  ibv_pd* pd = MUST(ibv_alloc_pd(open_device()));
  ibv_mr* mr = MUST(ibv_reg_mr(pd, map_pages(1, PROT_READ), 8, 0));
  SEE(ibv_dealloc_pd(pd));
  SEE(ibv_dereg_mr(mr));
  ibv_ah_attr path = path_to_host(pd->context);
  ibv_ah* ah = MUST(ibv_create_ah(pd, &path));
  SEE(ibv_dealloc_pd(pd));
  SEE(ibv_destroy_ah(ah));
  SEE(ibv_dealloc_pd(pd));
}

SCENARIO(destroy_busy_objects) {
  const End e{"e", {.shared_receive_queue = true, .completion_channel = true}};
  MUST(ibv_dereg_mr(e.mr));
  SEE(ibv_destroy_comp_channel(e.channel));
  SEE(ibv_destroy_cq(e.sent));
  SEE(ibv_destroy_cq(e.received));
  SEE(ibv_destroy_srq(e.srq));
  SEE(ibv_dealloc_pd(e.pd));
  SEE(ibv_destroy_qp(e.qp));
  SEE(ibv_dealloc_pd(e.pd));
  SEE(ibv_destroy_srq(e.srq));
  SEE(ibv_destroy_cq(e.sent));
  SEE(ibv_destroy_comp_channel(e.channel));
  SEE(ibv_destroy_cq(e.received));
  SEE(ibv_destroy_comp_channel(e.channel));
  SEE(ibv_dealloc_pd(e.pd));
  SEE(ibv_close_device(e.device));
}

SCENARIO(ah_refused) {
  const End e{"e"};
  const auto create = [&](const char* what, void (*change)(ibv_ah_attr&)) {
    ibv_ah_attr path = e.attr.ah_attr;
    change(path);
    observed(what, ibv_create_ah(e.pd, &path));
  };
  create("as it is", [](auto&) {});
  create("without a global route", [](auto& path) { path.is_global = 0; });
  create("port 0", [](auto& path) { path.port_num = 0; });
  create("port 2", [](auto& path) { path.port_num = 2; });
  create("empty source GID", [](auto& path) { path.grh.sgid_index = 15; });
}

SCENARIO(qp_fields) {
  const End e{"e", {.signal_all = true}};
  SHOW(e.qp->pd == e.pd && e.qp->send_cq == e.sent && e.qp->recv_cq == e.received && !e.qp->srq);
  SHOW(e.qp->state == IBV_QPS_RESET && e.qp->qp_num > 1 && e.qp->qp_num < 0xffffff);
  SHOW(e.granted.max_send_wr >= 32 && e.granted.max_send_sge >= 4 &&
       e.granted.max_inline_data >= 64);
  ibv_qp_attr attr{};
  ibv_qp_init_attr init{};
  SEE(ibv_query_qp(e.qp, &attr, IBV_QP_CAP, &init));
  SHOW(init.send_cq == e.sent && init.recv_cq == e.received && init.qp_type == IBV_QPT_RC);
  SHOW(init.sq_sig_all);
  SHOW(attr.cap.max_send_wr == e.granted.max_send_wr &&
       init.cap.max_recv_wr == e.granted.max_recv_wr);
}

void show_creation(const char* what, const std::function<void(ibv_qp_init_attr&)>& change) {
  static const End e{"e"};
  ibv_qp_init_attr init{
      .send_cq = e.sent, .recv_cq = e.sent, .cap = {1, 1, 1, 1, 0}, .qp_type = IBV_QPT_RC};
  change(init);
  observed(what, ibv_create_qp(e.pd, &init));
}

SCENARIO(qp_beyond_limits) {
  const ibv_device_attr limits = limits_of(open_device());
  show_creation("send queue", [&](auto& init) { init.cap.max_send_wr = limits.max_qp_wr + 1; });
  show_creation("receive queue", [&](auto& init) { init.cap.max_recv_wr = limits.max_qp_wr + 1; });
  show_creation("send list", [&](auto& init) { init.cap.max_send_sge = limits.max_sge + 1; });
  show_creation("receive list", [&](auto& init) { init.cap.max_recv_sge = limits.max_sge + 1; });
  show_creation("inline data", [](auto& init) { init.cap.max_inline_data = 1 << 20; });
  show_creation("longest lists", [&](auto& init) {
    init.cap.max_send_sge = init.cap.max_recv_sge = limits.max_sge;
  });
}

SCENARIO(qp_odd_requests) {
  show_creation("empty queues", [](auto& init) { init.cap = {}; });
  show_creation("type 0", [](auto& init) { init.qp_type = ibv_qp_type{}; });
}

SCENARIO(qp_without_send_cq) {
  show_creation("created", [](auto& init) { init.send_cq = nullptr; });
}

SCENARIO(qp_without_receive_cq) {
  show_creation("created", [](auto& init) { init.recv_cq = nullptr; });
}

SCENARIO(qp_with_queue_of_other_context) {
  const End other{"other"};
  show_creation("foreign CQ", [&](auto& init) {
    // A handle that the QP's own context does not have.
    for (int i = 0; i < 16; ++i)
      init.send_cq = MUST(ibv_create_cq(other.device, 1, nullptr, nullptr, 0));
  });
}

}  // namespace
}  // namespace differential
