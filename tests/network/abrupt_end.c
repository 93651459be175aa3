// abrupt_end ADDRESS [exit|_exit|kill]
// With an ending, it is a server that answers many messages and then ends as soon as it has the
// last. Without, it is the client, which fails unless each of its sends succeeds.

#include <err.h>
#include <rdma/rdma_verbs.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

constexpr int rounds = 2000;
static struct rdma_cm_id* id;
static struct ibv_mr* region;
static char message[8];

static void check(int result, const char* call) {
  if (result != 0) err(1, "%s", call);
}

static void await(struct ibv_cq* cq) {
  struct ibv_wc done;
  while (ibv_poll_cq(cq, 1, &done) == 0) continue;
  if (done.status != IBV_WC_SUCCESS) errx(1, "%s", ibv_wc_status_str(done.status));
}

static void post_receive() {
  check(rdma_post_recv(id, nullptr, message, sizeof message, region), "rdma_post_recv");
}

static void send_one() {
  check(rdma_post_send(id, nullptr, message, sizeof message, region, 0), "rdma_post_send");
  await(id->send_cq);
}

static void receive_one() {
  await(id->recv_cq);
  post_receive();
}

int main(int count, char** words) {
  const bool serves = count > 2;
  struct rdma_addrinfo *address, hints = {.ai_flags = serves ? RAI_PASSIVE : 0};
  struct ibv_qp_init_attr queues = {.cap = {4, 4, 1, 1}, .qp_type = IBV_QPT_RC, .sq_sig_all = 1};
  check(rdma_getaddrinfo(words[1], "7000", &hints, &address), "rdma_getaddrinfo");
  check(rdma_create_ep(&id, address, nullptr, &queues), "rdma_create_ep");
  if (serves) check(rdma_listen(id, 1) || rdma_get_request(id, &id), "rdma_get_request");
  region = rdma_reg_msgs(id, message, sizeof message);
  post_receive();
  post_receive();
  check(serves ? rdma_accept(id, nullptr) : rdma_connect(id, nullptr), "connecting");

  if (serves) receive_one();
  for (int round = 0; round < rounds; ++round) {
    send_one();
    receive_one();
  }
  if (!serves) {
    send_one();
  } else if (strcmp(words[2], "_exit") == 0) {
    _exit(0);
  } else if (strcmp(words[2], "kill") == 0) {
    raise(SIGKILL);
  }
}
