// datagrams receive|send ADDRESS
//
// Sends each line of its input as a UD datagram, or prints those that arrive. UD repairs nothing,
// so the output shows exactly what a fault has done.

#include <rdma/rdma_verbs.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

constexpr unsigned slot_count = 512;

struct Slot {
  ibv_grh route;
  char line[24];
} slots[slot_count];

void require(bool holds, const char* what) {
  if (holds) return;
  std::perror(what);
  std::exit(1);
}

rdma_cm_id* endpoint(const char* address, int flags) {
  const rdma_addrinfo hints{
      .ai_flags = flags, .ai_qp_type = IBV_QPT_UD, .ai_port_space = RDMA_PS_UDP};
  rdma_addrinfo* found = nullptr;
  require(rdma_getaddrinfo(address, "7000", &hints, &found) == 0, "rdma_getaddrinfo");
  ibv_qp_init_attr queues{.cap = {1, slot_count, 1, 1}, .qp_type = IBV_QPT_UD, .sq_sig_all = 1};
  rdma_cm_id* id = nullptr;
  require(rdma_create_ep(&id, found, nullptr, &queues) == 0, "rdma_create_ep");
  return id;
}

void receive_lines(const char* address) {
  rdma_cm_id *listener = endpoint(address, RAI_PASSIVE), *id = nullptr;
  require(rdma_listen(listener, 1) == 0 && rdma_get_request(listener, &id) == 0, "listening");
  ibv_mr* region = rdma_reg_msgs(id, slots, sizeof slots);
  for (Slot& slot : slots)
    require(rdma_post_recv(id, &slot, &slot, sizeof slot, region) == 0, "rdma_post_recv");
  require(rdma_accept(id, nullptr) == 0, "rdma_accept");
  for (const Slot& slot : slots) {
    ibv_wc done{};
    require(rdma_get_recv_comp(id, &done) == 1 && done.status == IBV_WC_SUCCESS, "receiving");
    std::printf("got %s", slot.line);
  }
}

void send_lines(const char* address) {
  rdma_cm_id* id = endpoint(address, 0);
  require(rdma_connect(id, nullptr) == 0, "rdma_connect");
  rdma_ud_param& peer = id->event->param.ud;
  ibv_ah* route = ibv_create_ah(id->pd, &peer.ah_attr);
  auto& line = slots[0].line;
  ibv_mr* region = rdma_reg_msgs(id, line, sizeof line);
  std::puts("ready");
  for (ibv_wc done{}; std::fgets(line, sizeof line, stdin) != nullptr;) {
    require(rdma_post_ud_send(id, nullptr, line, sizeof line, region, 0, route, peer.qp_num) == 0 &&
                rdma_get_send_comp(id, &done) == 1 && done.status == IBV_WC_SUCCESS,
            "sending");
    std::printf("sent %s", line);
  }
}

}  // namespace

int main(int argc, char** argv) {
  require(argc == 3, "usage");
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  (std::strcmp(argv[1], "send") == 0 ? send_lines : receive_lines)(argv[2]);
}
