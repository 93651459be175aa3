// Every call in every state: one scenario for each state, with a fresh ID for each call.
#include <cstdio>
#include <vector>

#include "cm_fixture.h"

namespace differential {
namespace {

using Call = std::function<int(rdma_cm_id*)>;

int create_srq(rdma_cm_id* id) {
  ibv_srq_init_attr attr{.attr = {.max_wr = 4, .max_sge = 1}};
  return rdma_create_srq(id, nullptr, &attr);
}

int get_request(rdma_cm_id* id) {
  rdma_cm_id* request = nullptr;
  return rdma_get_request(id, &request);
}

const std::vector<std::pair<const char*, Call>> calls{
    {"bind", [](auto* id) { return rdma_bind_addr(id, at(host4)); }},
    {"listen", [](auto* id) { return rdma_listen(id, 1); }},
    {"resolve_addr",
     [](auto* id) { return rdma_resolve_addr(id, nullptr, at(host4, 1), timeout_ms); }},
    {"resolve_route", [](auto* id) { return rdma_resolve_route(id, timeout_ms); }},
    {"create_qp", create_qp},
    {"create_srq", create_srq},
    {"connect", [](auto* id) { return rdma_connect(id, params_for_qp(1000)); }},
    {"accept", [](auto* id) { return rdma_accept(id, params_for_qp(1000)); }},
    {"reject", [](auto* id) { return rdma_reject(id, nullptr, 0); }},
    {"establish", rdma_establish},
    {"notify", [](auto* id) { return rdma_notify(id, IBV_EVENT_COMM_EST); }},
    {"disconnect", rdma_disconnect},
    {"join_multicast", [](auto* id) { return rdma_join_multicast(id, at("239.1.2.3"), nullptr); }},
};

// These leave the state as it is, so they share an ID.
void show_stateless_calls(rdma_cm_id* id) {
  if (id->verbs) {
    for (const auto state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) show_qp_attr(id, state);
  }
  observed("get_request", get_request(id));
  observed("leave_multicast", rdma_leave_multicast(id, at("239.1.2.3")));
  observed("set TOS", set_option<std::uint8_t>(id, RDMA_OPTION_ID_TOS, 32));
  observed("set REUSEADDR", set_option(id, RDMA_OPTION_ID_REUSEADDR, 1));
  observed("clear REUSEADDR", set_option(id, RDMA_OPTION_ID_REUSEADDR, 0));
  observed("set AFONLY", set_option(id, RDMA_OPTION_ID_AFONLY, 1));
  observed("set ACK_TIMEOUT", set_option<std::uint8_t>(id, RDMA_OPTION_ID_ACK_TIMEOUT, 14));
  observed("migrate", rdma_migrate_id(id, Channel{}));
  destroy(id);
}

// The kernel goes on sending a request or reply that its own side has rejected, and holds the
// exiting process for a minute. So that call is left out where an answer is awaited.
constexpr std::string_view stalls_the_kernel = "reject";

bool add_state(const std::string& name, const std::function<rdma_cm_id*()>& reach,
               std::string_view left_out = {}) {
  return add_scenario("state_" + name, [=] {
    for (const auto& call : calls) {
      if (call.first == left_out) continue;
      isolated([&] {
        rdma_cm_id* id = reach();
        // The name goes first, so that a crash is printed beside it.
        std::printf("%s -> ", call.first);
        std::fflush(stdout);
        say("%s", outcome(call.second(id)).c_str());
      });
    }
    show_stateless_calls(reach());
  });
}

rdma_cm_id* bound_to(const char* ip, rdma_port_space space = RDMA_PS_TCP) {
  rdma_cm_id* id = Channel{}.new_id("id", space);
  MUST(rdma_bind_addr(id, at(ip, port)));
  return id;
}

std::function<rdma_cm_id*()> client_at(Handshake::Step step, rdma_port_space space = RDMA_PS_TCP) {
  return [=] { return Handshake{step, host4, space}.client; };
}

std::function<rdma_cm_id*()> server_at(Handshake::Step step, rdma_port_space space = RDMA_PS_TCP) {
  return [=] { return Handshake{step, host4, space}.server; };
}

Handshake rejected() {
  const Handshake h{Handshake::request_taken};
  MUST(rdma_reject(h.server, nullptr, 0));
  h.client_events.expect(RDMA_CM_EVENT_REJECTED);
  return h;
}

Handshake half_disconnected() {
  const Handshake h{Handshake::established};
  MUST(rdma_disconnect(h.client));
  h.server_events.expect(RDMA_CM_EVENT_DISCONNECTED);
  return h;
}

rdma_cm_id* replied_without_qp() {
  Handshake h{Handshake::listening};
  h.client = h.client_events.route_to(h.address);
  MUST(rdma_connect(h.client, params_for_qp(1000)));
  h.reached = Handshake::request_sent;
  h.advance(Handshake::accepted);
  return h.client_events.expect(RDMA_CM_EVENT_CONNECT_RESPONSE);
}

const bool states_added[] = {
    add_state("idle", [] { return Channel{}.new_id("id"); }),
    add_state("bound_to_wildcard", [] { return bound_to(any4); }),
    add_state("bound_to_device", [] { return bound_to(host4); }),
    add_state("listening", [] { return Channel{}.listen(at(host4, port)); }),
    add_state("address_resolved", client_at(Handshake::address_resolved)),
    add_state("route_resolved", client_at(Handshake::route_resolved)),
    add_state("request_sent", client_at(Handshake::request_taken), stalls_the_kernel),
    add_state("request_received", server_at(Handshake::request_taken)),
    add_state("reply_sent", server_at(Handshake::accepted), stalls_the_kernel),
    add_state("reply_received", replied_without_qp),
    add_state("established_client", client_at(Handshake::established)),
    add_state("established_server", server_at(Handshake::established)),
    add_state("rejected_client", [] { return rejected().client; }),
    add_state("rejected_server", [] { return rejected().server; }),
    add_state("disconnect_sent", [] { return half_disconnected().client; }),
    add_state("disconnect_received", [] { return half_disconnected().server; }),
    add_state("datagram_bound", [] { return bound_to(host4, RDMA_PS_UDP); }),
    add_state("datagram_route_resolved", client_at(Handshake::route_resolved, RDMA_PS_UDP)),
    add_state("datagram_request_received", server_at(Handshake::request_taken, RDMA_PS_UDP)),
    add_state("datagram_established", client_at(Handshake::established, RDMA_PS_UDP)),
};

}  // namespace
}  // namespace differential
