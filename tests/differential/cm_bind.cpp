// Creating IDs, binding them and listening.
#include <arpa/inet.h>

#include "cm_fixture.h"

namespace differential {
namespace {

// Prints, for each pair of addresses, what a second bind to the first one's port returns.
void show_conflicts(const std::function<void(rdma_cm_id*)>& prepare, bool first_listens = false) {
  const Channel channel;
  const auto addresses = {any4, host4, second4, loopback4, any6, host6, loopback6};
  for (const char* first : addresses) {
    std::string row;
    for (const char* second : addresses) {
      rdma_cm_id* a = channel.new_id("a");
      rdma_cm_id* b = channel.new_id("b");
      prepare(a);
      prepare(b);
      MUST(rdma_bind_addr(a, at(first, port)));
      if (first_listens) MUST(rdma_listen(a, 1));
      const bool bound = rdma_bind_addr(b, at(second, port)) == 0;
      row += " " + (bound ? "0" : error_name(errno));
      MUST(rdma_destroy_id(a));
      MUST(rdma_destroy_id(b));
    }
    say("after %s:%s", first, row.c_str());
  }
}

void reuse_address(rdma_cm_id* id) { MUST(set_option(id, RDMA_OPTION_ID_REUSEADDR, 1)); }

SCENARIO(id_fields) {
  const Channel channel;
  for (const auto space : {RDMA_PS_TCP, RDMA_PS_UDP, RDMA_PS_IB, RDMA_PS_IPOIB}) {
    rdma_cm_id* id = nullptr;
    int context = 0;
    SEE(rdma_create_id(channel, &id, &context, space));
    say("space=%#x qp_type=%d", id->ps, id->qp_type);
    SHOW(id->context == &context && id->channel == channel && !id->qp && !id->event);
    show(id);
    SEE(rdma_destroy_id(id));
  }
}

SCENARIO(id_unknown_port_space) {
  const Channel channel;
  rdma_cm_id* id = nullptr;
  SEE(rdma_create_id(channel, &id, nullptr, rdma_port_space{}));
}

SCENARIO(id_device_list) {
  int count = 0;
  ibv_context** devices = SEE(rdma_get_devices(&count));
  SHOW(count);
  SHOW(devices[count] == nullptr);
  rdma_cm_id* id = Channel{}.listen(at(host4));
  SHOW(id->verbs == devices[0]);
  rdma_free_devices(devices);
  rdma_free_devices(SEE(rdma_get_devices(nullptr)));
  SEE(ibv_alloc_pd(id->verbs));
}

SCENARIO(id_shares_protection_domain) {
  const Handshake h{Handshake::request_taken};
  SHOW(h.client->verbs == h.server->verbs);
  SHOW(h.client->pd == h.server->pd);
  SHOW(h.client->qp->pd == h.client->pd);
}

SCENARIO(id_event_names) {
  for (int type = 0; type <= RDMA_CM_EVENT_TIMEWAIT_EXIT; ++type) {
    say("%s", rdma_event_str(static_cast<rdma_cm_event_type>(type)));
  }
  say("%s", rdma_event_str(static_cast<rdma_cm_event_type>(30)));
}

SCENARIO(bind_each_address) {
  const Channel channel;
  for (const char* ip : {any4, any6, host4, second4, host6, loopback4, loopback6, "127.0.0.2"}) {
    rdma_cm_id* id = channel.new_id(ip);
    SEE(rdma_bind_addr(id, at(ip)));
    show(id);
    show_route(id);
  }
}

SCENARIO(bind_foreign_address) {
  const Channel channel;
  for (const char* ip :
       {unroutable4, unroutable6, "192.0.2.99", "192.0.2.255", "239.1.2.3", host_gid}) {
    observed(ip, rdma_bind_addr(channel.new_id(ip), at(ip)));
  }
}

SCENARIO(bind_link_local_without_scope) {
  SEE(rdma_bind_addr(Channel{}.new_id("id"), at("fe80::1")));
}

SCENARIO(bind_bad_argument) {
  rdma_cm_id* id = Channel{}.new_id("id");
  SEE(rdma_bind_addr(id, nullptr));
  SEE(rdma_bind_addr(id, of_family(AF_UNSPEC)));
  SEE(rdma_bind_addr(id, of_family(AF_UNIX)));
}

SCENARIO(bind_again_after_failure) {
  const Channel channel;
  channel.listen(at(host4, port));
  rdma_cm_id* id = channel.new_id("id");
  SEE(rdma_bind_addr(id, at(unroutable4)));
  SEE(rdma_bind_addr(id, at(host4, port)));
  show(id);
  SEE(rdma_bind_addr(id, at(any6)));
  show(id);
}

SCENARIO(bind_reports_ports) {
  const Channel channel;
  rdma_cm_id* id = channel.new_id("id");
  SHOW(rdma_get_src_port(id));
  MUST(rdma_bind_addr(id, at(host4, port)));
  SHOW(ntohs(rdma_get_src_port(id)));
  SHOW(rdma_get_dst_port(id));
  SHOW(ntohs(rdma_get_dst_port(channel.route_to(at(host6, port)))));
}

SCENARIO(bind_ephemeral_ports_differ) {
  const Channel channel;
  std::map<int, int> uses;
  for (int i = 0; i < 100; ++i) ++uses[ntohs(rdma_get_src_port(channel.listen(at(any4))))];
  SHOW(uses.size());
  SHOW(uses.begin()->first >= 1024);
}

SCENARIO(bind_conflicts) {
  show_conflicts([](rdma_cm_id*) {});
}

SCENARIO(bind_conflicts_with_reuse) { show_conflicts(reuse_address); }

SCENARIO(bind_conflicts_with_reusing_listener) { show_conflicts(reuse_address, true); }

SCENARIO(bind_conflicts_with_one_family) {
  show_conflicts([](rdma_cm_id* id) { MUST(set_option(id, RDMA_OPTION_ID_AFONLY, 1)); });
}

SCENARIO(bind_conflicts_with_both_families) {
  show_conflicts([](rdma_cm_id* id) { MUST(set_option(id, RDMA_OPTION_ID_AFONLY, 0)); });
}

SCENARIO(bind_reuse_needs_both) {
  const Channel channel;
  for (const bool first_reuses : {true, false}) {
    rdma_cm_id* first = channel.new_id("first");
    rdma_cm_id* second = channel.new_id("second");
    reuse_address(first_reuses ? first : second);
    MUST(rdma_bind_addr(first, at(host4, port)));
    SEE(rdma_bind_addr(second, at(host4, port)));
    destroy(first);
  }
}

SCENARIO(bind_port_spaces_are_separate) {
  const Channel channel;
  for (const auto space : {RDMA_PS_TCP, RDMA_PS_UDP, RDMA_PS_IB, RDMA_PS_IPOIB}) {
    SEE(rdma_bind_addr(channel.new_id("id", space), at(host4, port)));
  }
}

SCENARIO(bind_is_separate_from_sockets) {
  const int fd = socket(AF_INET, SOCK_STREAM, 0);
  MUST(bind(fd, at(host4, port), sizeof(sockaddr_in)));
  SEE(rdma_bind_addr(Channel{}.new_id("id"), at(host4, port)));
}

SCENARIO(bind_after_listener_is_destroyed) {
  const Channel channel;
  destroy(channel.listen(at(host4, port)));
  SEE(rdma_bind_addr(channel.new_id("id"), at(host4, port)));
}

SCENARIO(bind_while_accepted_connection_lives) {
  const Handshake h{Handshake::established};
  destroy(h.listener);
  SEE(rdma_bind_addr(h.server_events.new_id("id"), at(host4, port)));
}

SCENARIO(bind_to_port_of_client) {
  const Handshake h{Handshake::established};
  SEE(rdma_bind_addr(h.server_events.new_id("id"), rdma_get_local_addr(h.client)));
}

SCENARIO(listen_unbound) {
  rdma_cm_id* id = Channel{}.new_id("id");
  SEE(rdma_listen(id, 1));
  show(id);
}

SCENARIO(listen_any_backlog) {
  const Channel channel;
  for (const int backlog : {-1, 0, 1, 1 << 30}) {
    observed(std::to_string(backlog), rdma_listen(channel.new_id("id"), backlog));
  }
}

SCENARIO(listen_on_shared_port) {
  const Channel channel;
  rdma_cm_id* first = channel.new_id("first");
  rdma_cm_id* second = channel.new_id("second");
  for (rdma_cm_id* id : {first, second}) {
    reuse_address(id);
    MUST(rdma_bind_addr(id, at(host4, port)));
  }
  SEE(rdma_listen(first, 1));
  destroy(second);
  SEE(rdma_listen(first, 1));
}

// Prints which destinations reach a listener.
void show_reach(const char* ip, int afonly = -1) {
  const Channel server_events;
  rdma_cm_id* listener = server_events.new_id("listener");
  if (afonly >= 0) MUST(set_option(listener, RDMA_OPTION_ID_AFONLY, afonly));
  MUST(rdma_bind_addr(listener, at(ip, port)));
  MUST(rdma_listen(listener, 8));
  for (const char* destination : {host4, second4, host6}) {
    // With both ends on one channel, the next event is either the request or its refusal.
    rdma_cm_id* client = server_events.route_to(at(destination, port));
    MUST(rdma_connect(client, params_for_qp(1000)));
    rdma_cm_event* event = server_events.hold();
    say("%s: %s status=%d", destination, rdma_event_str(event->event), event->status);
    if (event->listen_id) show(event->id);
    if (event->listen_id) MUST(rdma_reject(event->id, nullptr, 0));
    if (event->listen_id) server_events.expect(RDMA_CM_EVENT_REJECTED);
  }
}

SCENARIO(listen_reach_of_ipv4_wildcard) { show_reach(any4); }
SCENARIO(listen_reach_of_ipv4_wildcard_both_families) { show_reach(any4, 0); }
SCENARIO(listen_reach_of_ipv6_wildcard) { show_reach(any6); }
SCENARIO(listen_reach_of_ipv6_wildcard_one_family) { show_reach(any6, 1); }
SCENARIO(listen_reach_of_ipv4_address) { show_reach(second4); }
SCENARIO(listen_reach_of_ipv6_address) { show_reach(host6); }
SCENARIO(listen_reach_of_loopback) { show_reach(loopback4); }

SCENARIO(listen_selects_by_address) {
  const Channel clients;
  const Channel servers;
  for (const char* ip : {host4, second4, host6}) set_name(servers.listen(at(ip, port)), ip);
  for (const char* ip : {host6, second4, host4}) {
    rdma_cm_id* client = clients.route_to(at(ip, port));
    MUST(create_qp(client));
    MUST(rdma_connect(client, params()));
    servers.show_next();
  }
}

SCENARIO(listen_full_backlog) {
  const Channel clients;
  const Channel servers;
  servers.listen(at(host4, port), RDMA_PS_TCP, 1);
  rdma_cm_id* first = clients.route_to(at(host4, port));
  rdma_cm_id* second = clients.route_to(at(host4, port));
  MUST(create_qp(first));
  MUST(create_qp(second));
  MUST(rdma_connect(first, params("first")));
  SHOW(readable(servers.fd()));
  MUST(rdma_connect(second, params("second")));
  clients.show_idle();
  servers.show_next();
  servers.show_next();
}

}  // namespace
}  // namespace differential
