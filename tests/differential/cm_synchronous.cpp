// IDs without a channel, whose calls wait for their events, and endpoints.
#include <thread>

#include "cm_fixture.h"

namespace differential {
namespace {

rdma_addrinfo* look_up(const char* ip, int flags, rdma_port_space space = RDMA_PS_TCP) {
  const rdma_addrinfo hints{.ai_flags = flags, .ai_port_space = space};
  rdma_addrinfo* info = nullptr;
  MUST(rdma_getaddrinfo(ip, "7471", &hints, &info));
  return info;
}

rdma_cm_id* new_endpoint(const char* name, rdma_addrinfo* info) {
  rdma_cm_id* id = nullptr;
  ibv_qp_init_attr attr = small_qp();
  MUST(rdma_create_ep(&id, info, nullptr, &attr));
  set_name(id, name);
  if (id->qp) name_qp(id);
  return id;
}

// A synchronous listener, and the ID that it got for a request from an asynchronous client.
struct SynchronousServer {
  explicit SynchronousServer(rdma_port_space space = RDMA_PS_TCP)
      : listener(new_endpoint("listener", look_up(host4, RAI_PASSIVE, space))),
        client(client_events.route_to(at(host4, port), space)) {
    MUST(rdma_listen(listener, 1));
    MUST(create_qp(client));
    MUST(rdma_connect(client, params("request")));
    MUST(rdma_get_request(listener, &server));
    set_name(server, "server");
    name_qp(server);
  }

  Channel client_events;
  rdma_cm_id* listener;
  rdma_cm_id* client;
  rdma_cm_id* server = nullptr;
};

SCENARIO(sync_resolves) {
  rdma_cm_id* id = new_synchronous_id("id");
  SHOW(id->channel != nullptr);
  SEE(rdma_resolve_addr(id, nullptr, at(host4, port), timeout_ms));
  show(id->event);
  show(id);
  SEE(rdma_resolve_route(id, timeout_ms));
  show(id->event);
  destroy(id);
}

SCENARIO(sync_unroutable) {
  rdma_cm_id* id = new_synchronous_id("id");
  SEE(rdma_resolve_addr(id, nullptr, at(unroutable4, port), timeout_ms));
  show(id->event);
}

SCENARIO(sync_nobody_listens) {
  rdma_cm_id* id = new_endpoint("client", look_up(host4, 0));
  SEE(rdma_connect(id, nullptr));
  show(id->event);
}

SCENARIO(sync_client_connects_and_disconnects) {
  Handshake h{Handshake::listening};
  rdma_cm_id* client = new_endpoint("client", look_up(host4, 0));
  observe_blocking(
      "rdma_connect", [&] { return rdma_connect(client, nullptr); },
      [&] {
        h.server = h.server_events.show_next();
        MUST(create_qp(h.server));
        MUST(rdma_accept(h.server, params("reply")));
      });
  show(client->event);
  h.server_events.show_next();
  observe_blocking(
      "rdma_disconnect", [&] { return rdma_disconnect(client); },
      [&] { MUST(rdma_disconnect(h.server_events.show_next())); });
  show(client->event);
}

SCENARIO(sync_client_rejected) {
  const Handshake h{Handshake::listening};
  rdma_cm_id* client = new_endpoint("client", look_up(host4, 0));
  observe_blocking(
      "rdma_connect", [&] { return rdma_connect(client, nullptr); },
      [&] { MUST(rdma_reject(h.server_events.hold()->id, "no", 2)); });
  show(client->event);
}

SCENARIO(sync_disconnect_after_peer) {
  const Handshake h{Handshake::established};
  MUST(rdma_migrate_id(h.client, nullptr));
  MUST(rdma_disconnect(h.server));
  SHOW(readable(h.client->channel->fd));
  SEE(rdma_disconnect(h.client));
  show(h.client->event);
  h.server_events.show_next();
}

SCENARIO(sync_server_accepts) {
  const SynchronousServer s;
  show(s.server->event);
  show(s.server);
  SHOW(s.server->channel != s.listener->channel);
  SHOW(s.listener->qp == nullptr && s.listener->event == nullptr);
  observe_blocking(
      "rdma_accept", [&] { return rdma_accept(s.server, nullptr); },
      [&] { s.client_events.show_next(); });
  show(s.server->event);
  show_transfer(s.client, s.server);
  rdma_destroy_ep(s.listener);
  rdma_destroy_ep(s.server);
  s.client_events.show_next();
}

SCENARIO(sync_server_rejects) {
  const SynchronousServer s;
  SEE(rdma_reject(s.server, nullptr, 0));
  s.client_events.show_next();
  destroy(s.server);
  destroy(s.listener);
}

SCENARIO(sync_server_loses_client_while_accepting) {
  const SynchronousServer s;
  observe_blocking(
      "rdma_accept", [&] { return rdma_accept(s.server, nullptr); },
      [&] {
        readable(s.client_events.fd());
        destroy(s.client);
      });
  show(s.server->event);
}

SCENARIO(sync_datagram_server) {
  const SynchronousServer s{RDMA_PS_UDP};
  show(s.server->event);
  SEE(rdma_accept(s.server, nullptr));
  s.client_events.show_next();
  destroy(s.server);
  destroy(s.listener);
}

SCENARIO(sync_datagram_listener_destroyed_first) {
  const SynchronousServer s{RDMA_PS_UDP};
  MUST(rdma_accept(s.server, nullptr));
  may_hang();
  destroy(s.listener);
  destroy(s.server);
}

SCENARIO(sync_datagram_nobody_listens) {
  rdma_cm_id* id = new_endpoint("client", look_up(host4, 0, RDMA_PS_UDP));
  SEE(rdma_connect(id, nullptr));
  show(id->event);
}

SCENARIO(sync_nonblocking_get_request) {
  rdma_cm_id* listener = new_synchronous_id("listener");
  MUST(rdma_listen(listener, 1));
  set_nonblocking(listener->channel->fd);
  rdma_cm_id* id = nullptr;
  SEE(rdma_get_request(listener, &id));
}

SCENARIO(sync_joins_multicast) {
  rdma_cm_id* id = new_synchronous_id("id", RDMA_PS_UDP);
  MUST(rdma_bind_addr(id, at(host4)));
  SEE(rdma_join_multicast(id, at("239.1.2.3"), nullptr));
  show(id->event);
  destroy(id);
}

SCENARIO(endpoint_active) {
  rdma_cm_id* id = nullptr;
  SEE(rdma_create_ep(&id, look_up(host6, 0), nullptr, nullptr));
  show(id);
  show(id->event);
  SHOW(id->qp == nullptr);
  rdma_destroy_ep(id);
}

SCENARIO(endpoint_takes_qp_type_from_address) {
  rdma_cm_id* id = nullptr;
  ibv_qp_init_attr attr = small_qp(IBV_QPT_RC);
  SEE(rdma_create_ep(&id, look_up(host4, 0, RDMA_PS_UDP), nullptr, &attr));
  SHOW(attr.qp_type == IBV_QPT_UD && id->qp->qp_type == IBV_QPT_UD);
  show_state(id->qp);
}

SCENARIO(endpoint_refused) {
  rdma_cm_id* id = nullptr;
  SEE(rdma_create_ep(&id, look_up(unroutable4, 0), nullptr, nullptr));
  SEE(rdma_create_ep(&id, look_up(unroutable4, RAI_PASSIVE), nullptr, nullptr));
  SEE(rdma_create_ep(&id, look_up(host4, RAI_PASSIVE), nullptr, nullptr));
  SEE(rdma_create_ep(&id, look_up(host4, RAI_PASSIVE), nullptr, nullptr));
}

SCENARIO(endpoint_unreliable_connection) {
  const rdma_addrinfo hints{.ai_qp_type = IBV_QPT_UC, .ai_port_space = RDMA_PS_IB};
  rdma_addrinfo* info = nullptr;
  MUST(rdma_getaddrinfo(host4, "7471", &hints, &info));
  rdma_cm_id* client = new_endpoint("client", info);
  info->ai_flags = RAI_PASSIVE;
  std::swap(info->ai_src_addr, info->ai_dst_addr);
  std::swap(info->ai_src_len, info->ai_dst_len);
  rdma_cm_id* listener = new_endpoint("listener", info);
  MUST(rdma_listen(listener, 1));
  rdma_cm_id* server = nullptr;
  std::thread connecting{[&] { MUST(rdma_connect(client, params())); }};
  MUST(rdma_get_request(listener, &server));
  set_name(server, "server");
  name_qp(server);
  SEE(rdma_accept(server, params()));
  connecting.join();
  show_attributes(client->qp);
  show_transfer(client, server);
}

}  // namespace
}  // namespace differential
