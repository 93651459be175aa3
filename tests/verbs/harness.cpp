#include "verbs/harness.h"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <system_error>
#include <utility>

namespace harness {
namespace {

template <class T>
T* made(T* object) {
  if (object == nullptr) throw std::system_error{errno, std::generic_category()};
  return object;
}

void modify(ibv_qp* qp, ibv_qp_attr& attributes, ibv_qp_state state, int mask) {
  attributes.qp_state = state;
  const int error = ibv_modify_qp(qp, &attributes, IBV_QP_STATE | mask);
  if (error != 0) throw std::system_error{error, std::generic_category(), "ibv_modify_qp"};
}

std::uint8_t byte_at(std::size_t place, std::uint32_t seed) {
  return (place + seed) * 0x9e37'79b1U >> 24;
}

}  // namespace

Side::Side(Options wanted) : options(wanted), buffer(options.bytes) {
  ibv_device** devices = made(ibv_get_device_list(nullptr));
  context = made(ibv_open_device(devices[0]));
  ibv_free_device_list(devices);
  pd = made(ibv_alloc_pd(context));
  channel = made(ibv_create_comp_channel(context));
  cq = made(ibv_create_cq(context, 2 * static_cast<int>(options.depth), this, channel, 0));
  mr = made(ibv_reg_mr(pd, buffer.data(), buffer.size(), all_access));
  ibv_qp_init_attr init{.send_cq = cq,
                        .recv_cq = cq,
                        .cap = {options.depth, options.depth, 4, 4, 256},
                        .qp_type = options.type};
  qp = made(ibv_create_qp(pd, &init));
}

// Closing the device destroys what is in it.
Side::~Side() {
  ibv_close_device(context);
  ibv_destroy_comp_channel(channel);
}

Card Side::card() const {
  Card card{qp->qp_num, mr->rkey, reinterpret_cast<std::uintptr_t>(buffer.data())};
  ibv_query_gid(context, 1, 0, &card.gid);
  return card;
}

void Side::connect(const Card& to) {
  peer = to;
  ibv_qp_attr attributes{
      .path_mtu = options.mtu,
      .qkey = test_qkey,
      .rq_psn = options.receive_psn,
      .sq_psn = options.send_psn,
      .dest_qp_num = to.qpn,
      .qp_access_flags = all_access,
      .ah_attr = {.grh = {.dgid = to.gid, .hop_limit = 1}, .is_global = 1, .port_num = 1},
      .max_rd_atomic = 4,
      .max_dest_rd_atomic = 4,
      .min_rnr_timer = 12,
      .port_num = 1,
      .timeout = options.timeout,
      .retry_cnt = 7,
      .rnr_retry = options.rnr_retry};
  const bool datagram = options.type == IBV_QPT_UD;
  const auto if_reliable = [&](int mask) { return options.type == IBV_QPT_RC ? mask : 0; };
  modify(qp, attributes, IBV_QPS_INIT,
         IBV_QP_PKEY_INDEX | IBV_QP_PORT | (datagram ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS));
  modify(qp, attributes, IBV_QPS_RTR,
         (datagram ? 0 : IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN) |
             if_reliable(IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER));
  modify(qp, attributes, IBV_QPS_RTS,
         IBV_QP_SQ_PSN | if_reliable(IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                                     IBV_QP_MAX_QP_RD_ATOMIC));
  if (datagram) ah = made(ibv_create_ah(pd, &attributes.ah_attr));
}

int Side::post(ibv_wr_opcode opcode, std::size_t offset, std::uint32_t length, std::uint64_t id,
               unsigned flags) {
  ibv_sge entry{reinterpret_cast<std::uintptr_t>(buffer.data()) + offset, length, mr->lkey};
  ibv_send_wr request{
      .wr_id = id, .sg_list = &entry, .num_sge = 1, .opcode = opcode, .send_flags = flags};
  if (options.type == IBV_QPT_UD) {
    request.wr.ud = {ah, peer.qpn, test_qkey};
  } else if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
    request.wr.atomic = {peer.address + offset, 1, 0, peer.rkey};
  } else {
    request.wr.rdma = {peer.address + offset, peer.rkey};
  }
  ibv_send_wr* bad = nullptr;
  return ibv_post_send(qp, &request, &bad);
}

int Side::post_receive(std::size_t offset, std::uint32_t length, std::uint64_t id) {
  ibv_sge entry{reinterpret_cast<std::uintptr_t>(buffer.data()) + offset, length, mr->lkey};
  ibv_recv_wr request{.wr_id = id, .sg_list = &entry, .num_sge = 1};
  ibv_recv_wr* bad = nullptr;
  return ibv_post_recv(qp, &request, &bad);
}

ibv_wc Side::next() {
  const auto give_up = std::chrono::steady_clock::now() + 20s;
  ibv_wc completion{};
  while (ibv_poll_cq(cq, 1, &completion) == 0) {
    if (std::chrono::steady_clock::now() > give_up) throw std::runtime_error{"no completion"};
  }
  return completion;
}

ibv_wc_status Side::run(ibv_wr_opcode opcode, std::size_t offset, std::uint32_t length) {
  if (post(opcode, offset, length) != 0) throw std::runtime_error{"ibv_post_send"};
  return next().status;
}

ibv_qp_state Side::state() const {
  ibv_qp_attr attributes{};
  ibv_qp_init_attr init{};
  ibv_query_qp(qp, &attributes, IBV_QP_STATE, &init);
  return attributes.qp_state;
}

void Side::move_to(ibv_qp_state state) {
  ibv_qp_attr attributes{};
  modify(qp, attributes, state, 0);
}

void connect(Side& a, Side& b) {
  a.connect(b.card());
  b.connect(a.card());
}

void Line::transfer(void* data, std::size_t size, bool sending) const {
  const ssize_t moved =
      sending ? send(socket_, data, size, MSG_NOSIGNAL) : recv(socket_, data, size, MSG_WAITALL);
  if (moved != static_cast<ssize_t>(size)) throw std::runtime_error{"the other process has gone"};
}

void Line::meet() {
  say('m');
  hear<char>();
}

void Line::connect(Side& side) {
  say(side.card());
  side.connect(hear<Card>());
  meet();
}

Child::Child(const std::function<void(Line&)>& body) : Line(-1) {
  int ends[2];
  socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends);
  std::fflush(nullptr);
  pid_ = fork();
  socket_ = ends[pid_ == 0 ? 1 : 0];
  close(ends[pid_ == 0 ? 0 : 1]);
  if (pid_ != 0) return;
  try {
    body(*this);
  } catch (const std::exception& error) {
    ADD_FAILURE() << error.what();
  }
  std::fflush(nullptr);
  _exit(testing::Test::HasFailure() ? 1 : 0);
}

Child::~Child() {
  if (pid_ > 0) kill();
  close(socket_);
}

void Child::stop() const {
  ::kill(pid_, SIGSTOP);
  waitpid(pid_, nullptr, WUNTRACED);
}

void Child::resume() const { ::kill(pid_, SIGCONT); }

void Child::kill() {
  ::kill(pid_, SIGKILL);
  finish();
}

bool Child::finish() {
  int status = -1;
  waitpid(std::exchange(pid_, 0), &status, 0);
  return status == 0;
}

void fill(std::span<std::uint8_t> bytes, std::uint32_t seed) {
  std::uint8_t* data = bytes.data();
  for (std::size_t i = 0, size = bytes.size(); i < size; ++i) data[i] = byte_at(i, seed);
}

bool is_filled(std::span<const std::uint8_t> bytes, std::uint32_t seed) {
  std::vector<std::uint8_t> expected(bytes.size());
  fill(expected, seed);
  return std::ranges::equal(bytes, expected);
}

}  // namespace harness
