// Connecting, accepting and rejecting, with their parameters and private data.
#include <rdma/rdma_verbs.h>

#include "cm_fixture.h"

namespace differential {
namespace {

void show_handshake(Handshake& h, rdma_conn_param* request, rdma_conn_param* reply) {
  SEE(rdma_connect(h.client, request));
  h.server = h.server_events.show_next();
  MUST(create_qp(h.server));
  SEE(rdma_accept(h.server, reply));
  h.client_events.show_next();
  h.server_events.show_next();
  show_attributes(h.client->qp);
  show_attributes(h.server->qp);
}

void show_handshake(rdma_conn_param* request, rdma_conn_param* reply) {
  Handshake h{Handshake::route_resolved};
  show_handshake(h, request, reply);
}

void show_connection(const char* ip, rdma_port_space space = RDMA_PS_TCP) {
  Handshake h{Handshake::route_resolved, ip, space};
  show_handshake(h, params("request"), params("reply"));
  show(h.client);
  show(h.server);
  show_transfer(h.client, h.server);
  show_transfer(h.server, h.client);
}

rdma_conn_param* depths(std::uint8_t responder, std::uint8_t initiator) {
  rdma_conn_param* result = params();
  result->responder_resources = responder;
  result->initiator_depth = initiator;
  return result;
}

rdma_conn_param* retries(std::uint8_t retry, std::uint8_t rnr_retry, std::uint8_t flow_control) {
  rdma_conn_param* result = params();
  result->retry_count = retry;
  result->rnr_retry_count = rnr_retry;
  result->flow_control = flow_control;
  return result;
}

SCENARIO(connect_ipv4) { show_connection(host4); }
SCENARIO(connect_ipv6) { show_connection(host6); }
SCENARIO(connect_in_ib_port_space) { show_connection(host4, RDMA_PS_IB); }
SCENARIO(connect_default_parameters) { show_handshake(nullptr, nullptr); }
SCENARIO(connect_depths) { show_handshake(depths(2, 4), depths(4, 2)); }
SCENARIO(connect_depths_lowered_by_server) { show_handshake(depths(8, 8), depths(2, 1)); }
SCENARIO(connect_depths_raised_by_server) { show_handshake(depths(1, 2), depths(4, 8)); }
SCENARIO(connect_depths_taken_from_request) { show_handshake(depths(2, 4), nullptr); }
SCENARIO(connect_depths_zero) { show_handshake(depths(0, 0), depths(0, 0)); }
SCENARIO(connect_depths_one_way) { show_handshake(depths(0, 2), depths(2, 0)); }
SCENARIO(connect_retry_counts) { show_handshake(retries(3, 4, 1), retries(5, 6, 0)); }
SCENARIO(connect_retry_counts_too_large) { show_handshake(retries(9, 200, 2), retries(8, 10, 3)); }
SCENARIO(connect_most_private_data) { show_handshake(params(filler(56)), params(filler(196))); }

SCENARIO(connect_depths_at_most) {
  show_handshake(depths(RDMA_MAX_RESP_RES, RDMA_MAX_INIT_DEPTH),
                 depths(RDMA_MAX_RESP_RES, RDMA_MAX_INIT_DEPTH));
}

SCENARIO(connect_depths_beyond_device) {
  Handshake h{Handshake::route_resolved};
  SEE(rdma_connect(h.client, depths(254, 1)));
  SEE(rdma_connect(h.client, depths(1, 254)));
  h.advance(Handshake::request_taken);
  SEE(rdma_accept(h.server, depths(254, 1)));
  SEE(rdma_accept(h.server, depths(1, 254)));
  SEE(rdma_accept(h.server, params()));
}

SCENARIO(connect_too_much_private_data) {
  Handshake h{Handshake::route_resolved};
  SEE(rdma_connect(h.client, params(filler(57))));
  SEE(rdma_connect(h.client, params(filler(255))));
  show_handshake(h, params(), params());
}

SCENARIO(connect_length_without_private_data) {
  rdma_conn_param* no_data = params();
  no_data->private_data_len = 10;
  show_handshake(no_data, no_data);
}

SCENARIO(connect_without_qp_or_parameters) {
  SEE(rdma_connect(Channel{}.route_to(at(host4, port)), nullptr));
}

SCENARIO(connect_qp_states) {
  Handshake h{Handshake::route_resolved};
  show_attributes(h.client->qp);
  h.advance(Handshake::request_taken);
  show_attributes(h.server->qp);
  h.advance(Handshake::accepted);
  show_state(h.client->qp);
  show_state(h.server->qp);
  // The client confirms only when it takes the reply.
  h.server_events.show_idle();
  h.client_events.show_next();
  show_state(h.client->qp);
  h.server_events.show_next();
}

SCENARIO(connect_new_id_inherits) {
  Handshake h{Handshake::listening};
  h.listener->context = &h;
  h.advance(Handshake::request_sent);
  const rdma_cm_id* id = h.server_events.show_next();
  SHOW(id->context == &h);
  SHOW(id->channel == h.server_events);
  say("space=%#x qp_type=%d qp=%s", id->ps, id->qp_type, name_of(id->qp).c_str());
}

SCENARIO(connect_nobody_listens) {
  const Channel channel;
  rdma_cm_id* id = channel.route_to(at(host4, port));
  MUST(create_qp(id));
  post_receive(id, 1);
  SEE(rdma_connect(id, params("request")));
  channel.show_next();
  show_state(id->qp);
  show_completion(id->recv_cq);
}

void show_refusal(Address destination) {
  const Channel channel;
  MUST(rdma_connect(channel.route_to(destination), params_for_qp(1000)));
  channel.show_next();
}

SCENARIO(connect_to_port_zero) { show_refusal(at(host4)); }

SCENARIO(connect_to_id_that_is_only_bound) {
  MUST(rdma_bind_addr(Channel{}.new_id("bound"), at(host4, port)));
  show_refusal(at(host4, port));
}

SCENARIO(connect_to_other_port_space) {
  Channel{}.listen(at(host4, port), RDMA_PS_UDP);
  Channel{}.listen(at(host4, port), RDMA_PS_IB);
  show_refusal(at(host4, port));
}

SCENARIO(connect_many_in_order) {
  const Channel clients;
  const Channel servers;
  servers.listen(at(any4, port), RDMA_PS_TCP, 32);
  constexpr std::string_view letters = "abcdefghijklmnop";
  for (std::size_t i = 0; i < letters.size(); ++i) {
    rdma_cm_id* client = clients.route_to(at(host4, port));
    MUST(rdma_connect(client, [&] {
      rdma_conn_param* request = params(letters.substr(i, 1));
      request->qp_num = 1000 + i;
      return request;
    }()));
  }
  std::string order;
  while (order.size() < letters.size()) {
    order += *static_cast<const char*>(servers.hold()->param.conn.private_data);
  }
  say("%s", order.c_str());
}

SCENARIO(connect_with_qp_number_in_use) {
  const Handshake h{Handshake::established};
  const Channel channel;
  MUST(rdma_connect(channel.route_to(h.address), params_for_qp(h.client->qp->qp_num)));
  channel.show_next();
  h.client_events.show_next();
}

SCENARIO(connect_with_shared_receive_queue) {
  Handshake h{Handshake::address_resolved};
  ibv_srq_init_attr attr{.attr = {.max_wr = 4, .max_sge = 1}};
  SEE(rdma_create_srq(h.client, nullptr, &attr));
  h.advance(Handshake::route_resolved);
  SHOW(h.client->srq && h.client->qp->srq == h.client->srq);
  show_handshake(h, params(), params());
  show_transfer(h.server, h.client);
  rdma_destroy_qp(h.client);
  rdma_destroy_srq(h.client);
  SHOW(h.client->srq == nullptr);
}

SCENARIO(connect_data_helpers) {
  const Handshake h{Handshake::established};
  char local[8] = "written";
  char remote[8] = {};
  char source[8] = "fetched";
  ibv_mr* local_mr = MUST(rdma_reg_msgs(h.client, local, 8));
  const ibv_mr* writable = MUST(rdma_reg_write(h.server, remote, 8));
  const ibv_mr* readable_mr = MUST(rdma_reg_read(h.server, source, 8));
  ibv_wc wc{};
  SEE(rdma_post_write(h.client, nullptr, local, 8, local_mr, IBV_SEND_SIGNALED,
                      std::uintptr_t(remote), writable->rkey));
  SHOW(rdma_get_send_comp(h.client, &wc));
  SEE(rdma_post_read(h.client, nullptr, local, 8, local_mr, IBV_SEND_SIGNALED,
                     std::uintptr_t(source), readable_mr->rkey));
  SHOW(rdma_get_send_comp(h.client, &wc));
  say("%s %s", remote, local);
  post_receive(h.server, 1);
  observe_blocking(
      "rdma_get_recv_comp", [&] { return rdma_get_recv_comp(h.server, &wc) - 1; },
      [&] { SEE(rdma_post_send(h.client, nullptr, local, 8, local_mr, 0)); });
  SHOW(wc.byte_len);
  SEE(rdma_dereg_mr(local_mr));
}

SCENARIO(accept_too_much_private_data) {
  const Handshake h{Handshake::request_taken};
  SEE(rdma_accept(h.server, params(filler(197))));
  show_state(h.server->qp);
  h.client_events.show_next();
}

SCENARIO(accept_without_qp_or_parameters) {
  const Handshake h{Handshake::request_sent};
  SEE(rdma_accept(h.server_events.hold()->id, nullptr));
}

SCENARIO(accept_before_acknowledging) {
  const Handshake h{Handshake::request_sent};
  rdma_cm_event* request = h.server_events.hold();
  MUST(create_qp(request->id));
  SEE(rdma_accept(request->id, &request->param.conn));
  h.client_events.show_next();
  h.server_events.show_next();
  SEE(rdma_ack_cm_event(request));
}

void show_rejection(std::string_view data) {
  const Handshake h{Handshake::request_taken};
  if (SEE(rdma_reject(h.server, data.data(), data.size())) != 0) {
    SEE(rdma_reject(h.server, nullptr, 0));
  }
  h.client_events.show_next();
  show_state(h.client->qp);
  show_state(h.server->qp);
  h.server_events.show_idle();
}

SCENARIO(reject_without_private_data) { show_rejection({}); }
SCENARIO(reject_with_private_data) { show_rejection("no"); }
SCENARIO(reject_most_private_data) { show_rejection(filler(148)); }
SCENARIO(reject_too_much_private_data) { show_rejection(filler(149)); }

SCENARIO(reject_for_vendor_options) {
  const Handshake h{Handshake::request_taken};
  SEE(rdma_reject_ece(h.server, "no", 2));
  h.client_events.show_next();
}

SCENARIO(reject_leaves_listener_working) {
  Handshake h{Handshake::request_taken};
  MUST(rdma_reject(h.server, nullptr, 0));
  h.client_events.expect(RDMA_CM_EVENT_REJECTED);
  destroy(h.server);
  destroy(h.client);
  h.client = h.client_events.route_to(h.address);
  MUST(create_qp(h.client));
  show_handshake(h, params(), params());
}

SCENARIO(notify_establishes_server) {
  const Handshake h{Handshake::accepted};
  SEE(rdma_notify(h.server, IBV_EVENT_COMM_EST));
  h.server_events.show_next();
  h.client_events.show_next();
  h.server_events.show_idle();
}

SCENARIO(notify_other_events) {
  const Handshake h{Handshake::established};
  SEE(rdma_notify(h.server, IBV_EVENT_PATH_MIG));
  SEE(rdma_notify(h.server, IBV_EVENT_QP_FATAL));
}

}  // namespace
}  // namespace differential
