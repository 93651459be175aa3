/* A client that writes numbered records into a server's memory, and reconnects when anything fails.
 * docs/faults.md tests it.
 *
 *   cc -o reconnect reconnect.c -lrdmacm -libverbs
 *   reconnect server ADDRESS
 *   reconnect client ADDRESS
 */

#include <rdma/rdma_verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { record_count = 100, most_attempts = 10 };

static uint32_t records[record_count];

/* The server's private data. Both ends are taken to have one byte order. */
struct target {
  uint64_t address;
  uint32_t rkey;
};

static struct ibv_qp_init_attr queues = {
    .cap = {1, 1, 1, 1}, .qp_type = IBV_QPT_RC, .sq_sig_all = 1};

static bool failed(const char* what) {
  perror(what);
  return false;
}

static bool accept_client(struct rdma_cm_id* id) {
  struct ibv_qp_init_attr wanted = queues;
  if (rdma_create_qp(id, NULL, &wanted) != 0) return failed("rdma_create_qp");
  struct ibv_mr* region =
      ibv_reg_mr(id->pd, records, sizeof records,
                 IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ);
  if (region == NULL) return failed("ibv_reg_mr");
  id->context = region;
  const struct target target = {(uintptr_t)records, region->rkey};
  struct rdma_conn_param reply = {&target, sizeof target, .responder_resources = 1};
  return rdma_accept(id, &reply) == 0 || failed("rdma_accept");
}

static void close_connection(struct rdma_cm_id* id) {
  rdma_disconnect(id);
  if (id->context != NULL) ibv_dereg_mr(id->context);
  rdma_destroy_ep(id);
}

static bool serve(struct rdma_addrinfo* address) {
  struct rdma_event_channel* channel = rdma_create_event_channel();
  struct rdma_cm_id* listener;
  if (channel == NULL || rdma_create_id(channel, &listener, NULL, RDMA_PS_TCP) != 0 ||
      rdma_bind_addr(listener, address->ai_src_addr) != 0 || rdma_listen(listener, 8) != 0)
    return failed("listening");
  puts("listening");
  fflush(stdout);

  for (struct rdma_cm_event* event; rdma_get_cm_event(channel, &event) == 0;) {
    struct rdma_cm_id* id = event->id;
    const enum rdma_cm_event_type type = event->event;
    rdma_ack_cm_event(event);
    if (id == listener) return false;
    if (type == RDMA_CM_EVENT_CONNECT_REQUEST ? !accept_client(id)
                                              : type != RDMA_CM_EVENT_ESTABLISHED)
      close_connection(id);
  }
  return failed("rdma_get_cm_event");
}

static bool completes(struct rdma_cm_id* id, int post_result) {
  struct ibv_wc done;
  if (post_result != 0 || rdma_get_send_comp(id, &done) != 1) return failed("posting");
  if (done.status != IBV_WC_SUCCESS) fprintf(stderr, "%s\n", ibv_wc_status_str(done.status));
  return done.status == IBV_WC_SUCCESS;
}

/* Writes the records from *next on, and then reads all of them back. */
static bool transfer(struct rdma_cm_id* id, uint32_t* next) {
  struct ibv_mr* region = id->context = rdma_reg_msgs(id, records, sizeof records);
  if (region == NULL) return failed("ibv_reg_mr");
  if (rdma_connect(id, NULL) != 0) return failed("rdma_connect");
  struct target to;
  memcpy(&to, id->event->param.conn.private_data, sizeof to);

  for (; *next < record_count; ++*next) {
    uint32_t* record = &records[*next];
    *record = getpid() + *next;
    if (!completes(id, rdma_post_write(id, NULL, record, sizeof *record, region, 0,
                                       to.address + *next * sizeof *record, to.rkey))) {
      /* The record is sent again on the next connection. */
      return false;
    }
    usleep(2000);
  }
  return completes(
      id, rdma_post_read(id, NULL, records, sizeof records, region, 0, to.address, to.rkey));
}

static bool write_records(struct rdma_addrinfo* address) {
  uint32_t next = 0;
  for (int attempt = 1;; ++attempt) {
    struct ibv_qp_init_attr wanted = queues;
    struct rdma_cm_id* id = NULL;
    const bool done = rdma_create_ep(&id, address, NULL, &wanted) == 0 ? transfer(id, &next)
                                                                       : failed("rdma_create_ep");
    if (id != NULL) close_connection(id);
    if (done) break;
    if (attempt == most_attempts) return false;
    fprintf(stderr, "reconnecting at record %u\n", next);
    usleep(1000 << attempt);
  }

  int wrong = 0;
  for (uint32_t i = 0; i < record_count; ++i) wrong += records[i] != getpid() + i;
  printf("%d of %d records are wrong\n", wrong, record_count);
  return wrong == 0;
}

int main(int argc, char** argv) {
  const bool is_server = argc == 3 && strcmp(argv[1], "server") == 0;
  if (!is_server && (argc != 3 || strcmp(argv[1], "client") != 0)) {
    fputs("usage: reconnect server|client ADDRESS\n", stderr);
    return 2;
  }
  const struct rdma_addrinfo hints = {.ai_flags = is_server ? RAI_PASSIVE : 0,
                                      .ai_port_space = RDMA_PS_TCP};
  struct rdma_addrinfo* address;
  if (rdma_getaddrinfo(argv[2], "7471", &hints, &address) != 0) return !failed(argv[2]);
  return !(is_server ? serve(address) : write_records(address));
}
