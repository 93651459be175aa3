// Just enough of libibverbs for an ACM daemon under ibsim, which carries no data: one device with
// ibsim's port, and one UD queue pair. Datagrams go over abstract Unix sockets, one for each LID,
// and multicast reaches the first eight. Preload it after ibsim's library.

#include <infiniband/umad.h>
#include <infiniband/verbs.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <cstdio>
#include <cstring>
#include <deque>
#include <mutex>

#undef ibv_query_port
#undef ibv_reg_mr

namespace {

struct Payload {
  ibv_grh grh;
  std::array<char, 256> mad;
};

struct Datagram {
  std::uint16_t source;
  std::uint32_t qpn, qkey;
  Payload payload;
};

struct Handle : ibv_ah {
  ibv_ah_attr route;
};

struct State {
  ibv_device device{.name = "ibsim0"};
  umad_port_t port{};
  ibv_comp_channel channel{};
  ibv_cq cq{};
  ibv_mr mr{};
  std::uint32_t qkey = 0;
  std::uint16_t attached_lid = 0;
  std::mutex mutex;
  std::deque<std::uint64_t> sent;
  /// IDs and buffers.
  std::deque<std::pair<std::uint64_t, std::uint64_t>> receives;
};

/// Never destroyed, since the stock provider's threads outlive `exit`.
State& state() {
  static State& one = *new State;
  return one;
}

constexpr std::uint32_t qpn_at(unsigned lid) { return 0x100 + lid; }
constexpr std::uint32_t multicast_qpn = 0xff'ffff;

sockaddr_un socket_of(unsigned lid) {
  sockaddr_un address{AF_UNIX};
  std::snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "datagram-verbs-%u", lid);
  return address;
}

void send_to(unsigned lid, const void* data, std::size_t size) {
  const sockaddr_un address = socket_of(lid);
  sendto(state().channel.fd, data, size, MSG_DONTWAIT, reinterpret_cast<const sockaddr*>(&address),
         sizeof address);
}

int poll_cq(ibv_cq* /*cq*/, int /*most*/, ibv_wc* completion) {
  State& s = state();
  const std::lock_guard lock{s.mutex};
  if (!s.sent.empty()) {
    *completion = {.wr_id = s.sent.front(), .opcode = IBV_WC_SEND};
    s.sent.pop_front();
    return 1;
  }
  Datagram datagram{};
  for (ssize_t size = 0;
       (size = recv(s.channel.fd, &datagram, sizeof datagram, MSG_DONTWAIT)) >= 0;) {
    const bool is_ours = datagram.qpn == multicast_qpn ? s.attached_lid != 0
                                                       : datagram.qpn == qpn_at(s.port.base_lid);
    if (size != sizeof datagram || !is_ours || datagram.qkey != s.qkey || s.receives.empty())
      continue;
    const auto [id, buffer] = s.receives.front();
    s.receives.pop_front();
    std::memcpy(reinterpret_cast<void*>(buffer), &datagram.payload, sizeof datagram.payload);
    *completion = {.wr_id = id,
                   .opcode = IBV_WC_RECV,
                   .byte_len = sizeof datagram.payload,
                   .src_qp = qpn_at(datagram.source),
                   .wc_flags = IBV_WC_GRH,
                   .slid = datagram.source};
    return 1;
  }
  return 0;
}

int post_send(ibv_qp* qp, ibv_send_wr* request, ibv_send_wr** /*refused*/) {
  State& s = state();
  const ibv_ah_attr& route = static_cast<Handle*>(request->wr.ud.ah)->route;
  Datagram datagram{std::uint16_t(s.port.base_lid), request->wr.ud.remote_qpn,
                    request->wr.ud.remote_qkey};
  datagram.payload.grh = {.version_tclass_flow = htobe32(6 << 28), .dgid = route.grh.dgid};
  ibv_query_gid(qp->context, 1, 0, &datagram.payload.grh.sgid);
  std::memcpy(&datagram.payload.mad, reinterpret_cast<void*>(request->sg_list->addr),
              sizeof datagram.payload.mad);

  const std::lock_guard lock{s.mutex};
  s.sent.push_back(request->wr_id);
  // An empty datagram makes the completion channel readable.
  send_to(s.port.base_lid, nullptr, 0);
  for (unsigned lid = 1; lid <= 8; ++lid) {
    if (route.dlid == lid || route.dlid == s.attached_lid) send_to(lid, &datagram, sizeof datagram);
  }
  return 0;
}

int post_recv(ibv_qp* /*qp*/, ibv_recv_wr* request, ibv_recv_wr** /*refused*/) {
  const std::lock_guard lock{state().mutex};
  state().receives.emplace_back(request->wr_id, request->sg_list->addr);
  return 0;
}

template <class T>
int release(T* object) {
  delete object;
  return 0;
}

}  // namespace

extern "C" {

ibv_device** ibv_get_device_list(int* count) {
  static std::array<ibv_device*, 2> list{&state().device};
  *count = umad_get_port(state().device.name, 1, &state().port) == 0 ? 1 : 0;
  return list.data();
}
void ibv_free_device_list(ibv_device**) {}
/// ibsim numbers ports from their node's GUID.
__be64 ibv_get_device_guid(ibv_device*) { return htobe64(be64toh(state().port.port_guid) - 1); }

ibv_context* ibv_open_device(ibv_device* device) {
  return new ibv_context{.device = device,
                         .ops = {.poll_cq = poll_cq,
                                 .req_notify_cq = [](ibv_cq*, int) { return 0; },
                                 .post_send = post_send,
                                 .post_recv = post_recv},
                         .async_fd = eventfd(0, EFD_CLOEXEC)};
}
int ibv_close_device(ibv_context* context) { return release(context); }

int ibv_query_device(ibv_context*, ibv_device_attr* attributes) {
  *attributes = {.phys_port_cnt = 1};
  return 0;
}

int ibv_query_port(ibv_context*, std::uint8_t, _compat_ibv_port_attr* out) {
  const ibv_port_attr attributes{.state = IBV_PORT_ACTIVE,
                                 .active_mtu = IBV_MTU_2048,
                                 .gid_tbl_len = 1,
                                 .pkey_tbl_len = 1,
                                 .lid = std::uint16_t(state().port.base_lid),
                                 .sm_lid = std::uint16_t(state().port.sm_lid),
                                 .subnet_timeout = 18,
                                 .active_width = 2,
                                 .active_speed = 1,
                                 .link_layer = IBV_LINK_LAYER_INFINIBAND};
  std::memcpy(out, &attributes, offsetof(ibv_port_attr, flags));
  return 0;
}

int ibv_query_gid(ibv_context*, std::uint8_t, int index, ibv_gid* gid) {
  gid->global = {state().port.gid_prefix, state().port.port_guid};
  return index == 0 ? 0 : -1;
}

int ibv_query_pkey(ibv_context*, std::uint8_t, int, __be16* pkey) {
  *pkey = 0xffff;
  return 0;
}
int ibv_get_pkey_index(ibv_context*, std::uint8_t, __be16) { return 0; }

ibv_pd* ibv_alloc_pd(ibv_context* context) { return new ibv_pd{context}; }
int ibv_dealloc_pd(ibv_pd* pd) { return release(pd); }
ibv_mr* ibv_reg_mr(ibv_pd*, void*, std::size_t, int) { return &state().mr; }
ibv_mr* ibv_reg_mr_iova2(ibv_pd*, void*, std::size_t, std::uint64_t, unsigned) {
  return &state().mr;
}
int ibv_dereg_mr(ibv_mr*) { return 0; }
ibv_ah* ibv_create_ah(ibv_pd*, ibv_ah_attr* route) {
  return route->is_global != 0 ? new Handle{{}, *route} : nullptr;
}
int ibv_destroy_ah(ibv_ah* handle) { return release(static_cast<Handle*>(handle)); }

ibv_comp_channel* ibv_create_comp_channel(ibv_context*) {
  const sockaddr_un address = socket_of(state().port.base_lid);
  state().channel.fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  return bind(state().channel.fd, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0
             ? &state().channel
             : nullptr;
}
int ibv_destroy_comp_channel(ibv_comp_channel*) { return 0; }

ibv_cq* ibv_create_cq(ibv_context* context, int, void* cq_context, ibv_comp_channel*, int) {
  state().cq.context = context;
  state().cq.cq_context = cq_context;
  return &state().cq;
}
int ibv_destroy_cq(ibv_cq*) { return 0; }

int ibv_get_cq_event(ibv_comp_channel* channel, ibv_cq** cq, void** cq_context) {
  if (recv(channel->fd, nullptr, 0, MSG_PEEK) < 0) return -1;
  *cq = &state().cq;
  *cq_context = state().cq.cq_context;
  return 0;
}
void ibv_ack_cq_events(ibv_cq*, unsigned) {}

ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr*) {
  return new ibv_qp{.context = pd->context, .qp_num = qpn_at(state().port.base_lid)};
}
int ibv_destroy_qp(ibv_qp* qp) { return release(qp); }

int ibv_modify_qp(ibv_qp*, ibv_qp_attr* attributes, int mask) {
  if ((mask & IBV_QP_QKEY) != 0) state().qkey = attributes->qkey;
  return 0;
}

int ibv_attach_mcast(ibv_qp*, const ibv_gid*, std::uint16_t lid) {
  state().attached_lid = lid;
  return 0;
}
int ibv_detach_mcast(ibv_qp* qp, const ibv_gid* gid, std::uint16_t) {
  return ibv_attach_mcast(qp, gid, 0);
}

}  // extern "C"
