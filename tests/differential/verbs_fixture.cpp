#include "verbs_fixture.h"

#include <arpa/inet.h>
#include <sys/mman.h>

#include <cstring>

namespace differential {
namespace {

Request new_request(std::uint64_t id, ibv_wr_opcode opcode, ibv_sge piece) {
  return {{.wr_id = id, .opcode = opcode, .send_flags = IBV_SEND_SIGNALED}, {piece}};
}

Request aimed(Request request, Remote remote) {
  request.wr.wr.rdma = {remote.address, remote.key};
  return request;
}

std::uint8_t index_of_gid(ibv_context* device, const char* text) {
  const ibv_gid wanted = gid_of(text);
  ibv_gid gid{};
  for (std::uint8_t index = 0; index < 16; ++index) {
    if (ibv_query_gid(device, 1, index, &gid) != 0) continue;
    if (std::memcmp(&gid, &wanted, sizeof gid) == 0) return index;
  }
  give_up(std::string{"no GID "} + text);
}

}  // namespace

ibv_context* open_device() {
  static ibv_device** const devices = MUST(ibv_get_device_list(nullptr));
  return MUST(ibv_open_device(MUST(devices[0])));
}

ibv_device_attr limits_of(ibv_context* device) {
  ibv_device_attr limits{};
  MUST(ibv_query_device(device, &limits));
  return limits;
}

ibv_ah_attr path_to_host(ibv_context* device, const char* gid) {
  return {.grh = {.dgid = gid_of(gid), .sgid_index = index_of_gid(device, gid), .hop_limit = 9},
          .is_global = 1,
          .port_num = 1};
}

int move_to(ibv_qp* qp, ibv_qp_state state) {
  ibv_qp_attr attr{.qp_state = state};
  return ibv_modify_qp(qp, &attr, IBV_QP_STATE);
}

void await_drain(ibv_qp* qp) {
  holds_within(patience_ms, [&] {
    ibv_qp_attr attr{};
    ibv_qp_init_attr init{};
    MUST(ibv_query_qp(qp, &attr, IBV_QP_STATE, &init));
    return attr.qp_state != IBV_QPS_SQD || !attr.sq_draining;
  });
}

int required_mask(ibv_qp_type type, ibv_qp_state state) {
  const bool connected = type != IBV_QPT_UD;
  const bool reliable = type == IBV_QPT_RC;
  int mask = IBV_QP_STATE;
  if (state == IBV_QPS_INIT) {
    mask |= IBV_QP_PKEY_INDEX | IBV_QP_PORT | (connected ? IBV_QP_ACCESS_FLAGS : IBV_QP_QKEY);
  } else if (state == IBV_QPS_RTR) {
    if (connected) mask |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
    if (reliable) mask |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
  } else if (state == IBV_QPS_RTS) {
    mask |= IBV_QP_SQ_PSN;
    if (reliable) {
      mask |= IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
    }
  }
  return mask;
}

Request&& Request::with_flags(unsigned flags) && {
  wr.send_flags = flags;
  return std::move(*this);
}

Request&& Request::with_list(std::vector<ibv_sge> pieces) && {
  list = std::move(pieces);
  return std::move(*this);
}

Request&& Request::with_immediate(std::uint32_t value) && {
  wr.opcode = wr.opcode == IBV_WR_SEND ? IBV_WR_SEND_WITH_IMM : IBV_WR_RDMA_WRITE_WITH_IMM;
  wr.imm_data = htonl(value);
  return std::move(*this);
}

ibv_send_wr* Request::work() {
  wr.sg_list = list.data();
  wr.num_sge = static_cast<int>(list.size());
  return &wr;
}

End::End(const std::string& name, EndOptions options) {
  if (options.completion_channel) channel = MUST(ibv_create_comp_channel(device));
  sent = MUST(ibv_create_cq(device, options.completions, &sent, channel, 0));
  received = MUST(ibv_create_cq(device, options.completions, &received, channel, 0));
  if (options.shared_receive_queue) {
    ibv_srq_init_attr init{.attr = {.max_wr = 8, .max_sge = 4}};
    srq = MUST(ibv_create_srq(pd, &init));
    set_name(srq, name + " SRQ");
  }
  ibv_qp_init_attr init{.send_cq = sent,
                        .recv_cq = received,
                        .srq = srq,
                        .cap = {.max_send_wr = 32,
                                .max_recv_wr = 32,
                                .max_send_sge = 4,
                                .max_recv_sge = 4,
                                .max_inline_data = 64},
                        .qp_type = options.type,
                        .sq_sig_all = options.signal_all};
  qp = MUST(ibv_create_qp(pd, &init));
  granted = init.cap;
  set_name(sent, name + " sent");
  set_name(received, name + " received");
  set_name(qp, "QP " + name);
  set_qp_name(qp->qp_num, name);

  memory = static_cast<char*>(
      mmap(nullptr, memory_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  std::memset(memory, name[0], memory_size);
  mr = region(full_access);

  // The sequence numbers wrap after a few packets.
  attr = {.path_mtu = IBV_MTU_512,
          .qkey = qkey,
          .rq_psn = 0xff'fffd,
          .sq_psn = 0xff'fffd,
          .dest_qp_num = qp->qp_num,
          .qp_access_flags = remote_access,
          .ah_attr = path_to_host(device),
          .max_rd_atomic = 4,
          .max_dest_rd_atomic = 4,
          .min_rnr_timer = 14,
          .port_num = 1,
          .timeout = 18,
          .retry_cnt = 7,
          .rnr_retry = 7};
}

void End::ready(ibv_qp_state state) {
  for (const auto next : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
    if (state_of(qp) < next && next <= state) MUST(modify(next, required_mask(qp->qp_type, next)));
  }
  if (state > IBV_QPS_RTS) MUST(move_to(qp, state));
  await_drain(qp);
}

int End::modify(ibv_qp_state state, int mask) {
  attr.qp_state = state;
  return ibv_modify_qp(qp, &attr, mask);
}

ibv_sge End::piece(std::uint32_t length, std::uint32_t offset) const {
  return {at_offset(offset).address, length, mr->lkey};
}

Remote End::at_offset(std::uint32_t offset) const {
  return {reinterpret_cast<std::uintptr_t>(memory) + offset, mr->rkey};
}

ibv_mr* End::region(int access, std::size_t length) const {
  return MUST(ibv_reg_mr(pd, memory, length, access));
}

Request End::send(std::uint64_t id, std::uint32_t length) const {
  return new_request(id, IBV_WR_SEND, piece(length));
}

Request End::write(std::uint64_t id, Remote to, std::uint32_t length) const {
  return aimed(new_request(id, IBV_WR_RDMA_WRITE, piece(length)), to);
}

Request End::read(std::uint64_t id, Remote from, std::uint32_t length) const {
  return aimed(new_request(id, IBV_WR_RDMA_READ, piece(length)), from);
}

Request End::fetch_add(std::uint64_t id, Remote at, std::uint64_t addend) const {
  Request request = new_request(id, IBV_WR_ATOMIC_FETCH_AND_ADD, piece());
  request.wr.wr.atomic = {.remote_addr = at.address, .compare_add = addend, .rkey = at.key};
  return request;
}

Request End::compare_swap(std::uint64_t id, Remote at, std::uint64_t compare,
                          std::uint64_t swap) const {
  Request request = new_request(id, IBV_WR_ATOMIC_CMP_AND_SWP, piece());
  request.wr.wr.atomic = {at.address, compare, swap, at.key};
  return request;
}

int End::post(Request request) const {
  ibv_send_wr* refused = nullptr;
  return ibv_post_send(qp, request.work(), &refused);
}

void End::post_chain(std::vector<Request> requests) const {
  for (std::size_t i = 1; i < requests.size(); ++i) requests[i - 1].wr.next = requests[i].work();
  ibv_send_wr* refused = nullptr;
  const int result = observed("post", ibv_post_send(qp, requests[0].work(), &refused));
  if (result != 0) say("refused #%s", refused ? std::to_string(refused->wr_id).c_str() : "none");
}

int End::receive(std::uint64_t id, std::uint32_t length, std::uint32_t offset) const {
  return receive_list(id, {piece(length, offset)});
}

int End::receive_list(std::uint64_t id, std::vector<ibv_sge> list) const {
  ibv_recv_wr wr{.wr_id = id, .sg_list = list.data(), .num_sge = static_cast<int>(list.size())};
  ibv_recv_wr* refused = nullptr;
  return srq ? ibv_post_srq_recv(srq, &wr, &refused) : ibv_post_recv(qp, &wr, &refused);
}

void End::show_memory(std::uint32_t length, std::uint32_t offset) const {
  say("memory of %s: %s", qp_name(qp->qp_num).c_str(),
      describe_bytes(memory + offset, length).c_str());
}

Link::Link(EndOptions options, const std::function<void(Link&)>& adjust)
    : a("a", options), b("b", options) {
  a.attr.dest_qp_num = b.qp->qp_num;
  b.attr.dest_qp_num = a.qp->qp_num;
  if (adjust) adjust(*this);
  a.ready();
  b.ready();
}

}  // namespace differential
