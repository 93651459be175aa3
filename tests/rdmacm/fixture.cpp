#include "rdmacm/fixture.h"

#include <rdma/rdma_verbs.h>

rdma_cm_id* expect_event(rdma_event_channel* channel, rdma_cm_event_type type) {
  rdma_cm_event* event = nullptr;
  if (rdma_get_cm_event(channel, &event) != 0) {
    ADD_FAILURE() << "no " << rdma_event_str(type) << ": errno " << errno;
    return nullptr;
  }
  EXPECT_STREQ(rdma_event_str(event->event), rdma_event_str(type)) << "status " << event->status;
  rdma_cm_id* id = event->id;
  rdma_ack_cm_event(event);
  return id;
}

rdma_cm_id* start_resolving(rdma_event_channel* channel, in_port_t port) {
  rdma_cm_id* id = nullptr;
  sockaddr_in address = local_address(port);
  EXPECT_EQ(rdma_create_id(channel, &id, nullptr, RDMA_PS_TCP), 0);
  EXPECT_EQ(rdma_resolve_addr(id, nullptr, as_sockaddr(address), 20'000), 0);
  return id;
}

void add_qp(rdma_cm_id* id) {
  ibv_qp_init_attr attributes{.cap = {2, 2, 1, 1}, .qp_type = id->qp_type, .sq_sig_all = 1};
  EXPECT_EQ(error_of(rdma_create_qp(id, nullptr, &attributes)), 0);
}

Peers::Peers() {
  sockaddr_in address = local_address();
  EXPECT_EQ(rdma_create_id(servers, &listener, nullptr, RDMA_PS_TCP), 0);
  EXPECT_EQ(rdma_bind_addr(listener, as_sockaddr(address)), 0);
  EXPECT_EQ(rdma_listen(listener, 0), 0);
}

Peers::~Peers() {
  for (rdma_cm_id* id : connected_) rdma_destroy_ep(id);
  EXPECT_EQ(rdma_destroy_id(listener), 0);
  rdma_destroy_event_channel(clients);
  rdma_destroy_event_channel(servers);
}

rdma_cm_id* Peers::start_connecting() const {
  rdma_cm_id* client = start_resolving(nullptr, rdma_get_src_port(listener));
  EXPECT_EQ(rdma_resolve_route(client, 20'000), 0);
  EXPECT_EQ(rdma_migrate_id(client, clients), 0);
  add_qp(client);
  EXPECT_EQ(rdma_connect(client, nullptr), 0);
  return client;
}

Peers::Connection Peers::connect() {
  rdma_cm_id* client = start_connecting();
  rdma_cm_id* server = expect_event(servers, RDMA_CM_EVENT_CONNECT_REQUEST);
  add_qp(server);
  EXPECT_EQ(rdma_accept(server, nullptr), 0);
  expect_event(clients, RDMA_CM_EVENT_ESTABLISHED);
  expect_event(servers, RDMA_CM_EVENT_ESTABLISHED);
  connected_.insert(connected_.end(), {client, server});
  return {client, server};
}

bool Peers::carries_a_message(Connection connection) {
  auto [client, server] = connection;
  int sent = 7174, received = 0;
  ibv_mr* from = rdma_reg_msgs(client, &sent, sizeof sent);
  ibv_mr* to = rdma_reg_msgs(server, &received, sizeof received);
  ibv_wc completion{};
  const bool completed = rdma_post_recv(server, nullptr, &received, sizeof received, to) == 0 &&
                         rdma_post_send(client, nullptr, &sent, sizeof sent, from, 0) == 0 &&
                         rdma_get_send_comp(client, &completion) == 1 &&
                         rdma_get_recv_comp(server, &completion) == 1;
  rdma_dereg_mr(from);
  rdma_dereg_mr(to);
  return completed && received == sent;
}
