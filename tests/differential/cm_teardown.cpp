// Ending a connection at each step of its handshake, from each side, politely or not.
#include <unistd.h>

#include <thread>

#include "cm_fixture.h"

namespace differential {
namespace {

// Waits, without taking an event, until the peer's rejection has reached an ID.
void await_rejection(rdma_cm_id* id) {
  const auto has_no_attributes = [&] {
    ibv_qp_attr attr{.qp_state = IBV_QPS_RTR};
    int mask = 0;
    return rdma_init_qp_attr(id, &attr, &mask) != 0;
  };
  if (!holds_within(patience_ms, has_no_attributes)) give_up("no rejection");
}

// An ID gets no events until it is accepted: only rdma_accept tells that its client has gone.
void show_abandoned_request(const Channel& channel, rdma_cm_id* id) {
  await_rejection(id);
  channel.show_idle();
  SEE(rdma_accept(id, params_for_qp(1000)));
}

SCENARIO(disconnect_by_client) {
  const Handshake h{Handshake::established};
  SEE(rdma_disconnect(h.client));
  show_state(h.client->qp);
  h.server_events.show_next();
  show_state(h.server->qp);
  SEE(rdma_disconnect(h.server));
  show_state(h.server->qp);
  h.client_events.show_next();
  h.server_events.show_idle();
}

SCENARIO(disconnect_by_server) {
  const Handshake h{Handshake::established};
  SEE(rdma_disconnect(h.server));
  h.client_events.show_next();
  show_state(h.client->qp);
  SEE(rdma_disconnect(h.client));
  h.server_events.show_next();
  h.client_events.show_idle();
}

SCENARIO(disconnect_waits_for_peer) {
  const Handshake h{Handshake::established};
  MUST(rdma_disconnect(h.client));
  h.server_events.show_next();
  h.client_events.show_idle();
  destroy(h.server);
  h.client_events.show_next();
}

SCENARIO(disconnect_from_both_sides) {
  const Handshake h{Handshake::established};
  SEE(rdma_disconnect(h.client));
  SEE(rdma_disconnect(h.server));
  for (const Channel* channel : {&h.client_events, &h.server_events}) {
    channel->show_next();
    channel->show_idle();
  }
}

SCENARIO(disconnect_flushes_receives) {
  const Handshake h{Handshake::established};
  for (rdma_cm_id* id : {h.client, h.server}) {
    post_receive(id, 1);
    post_receive(id, 2);
  }
  MUST(rdma_disconnect(h.client));
  show_completions(h.client->recv_cq, 2);
  h.server_events.show_next();
  show_idle(h.server->recv_cq);
  MUST(rdma_disconnect(h.server));
  show_completions(h.server->recv_cq, 2);
}

SCENARIO(disconnect_after_destroying_qp) {
  const Handshake h{Handshake::established};
  rdma_destroy_qp(h.client);
  h.server_events.show_idle();
  SEE(rdma_disconnect(h.client));
  h.server_events.show_next();
}

SCENARIO(disconnect_before_server_sees_establishment) {
  const Handshake h{Handshake::accepted};
  h.client_events.show_next();
  SEE(rdma_disconnect(h.client));
  h.server_events.show_next();
  h.server_events.show_next();
}

SCENARIO(disconnect_then_time_wait) {
  const Handshake h{Handshake::established};
  const auto show_unfiltered = [](const Channel& channel) {
    rdma_cm_event* event = nullptr;
    if (readable(channel.fd())) MUST(rdma_get_cm_event(channel, &event));
    show(event);
  };
  MUST(rdma_disconnect(h.client));
  show_unfiltered(h.server_events);
  MUST(rdma_disconnect(h.server));
  show_unfiltered(h.client_events);
  show_unfiltered(h.client_events);
  show_unfiltered(h.server_events);
  SEE(rdma_disconnect(h.client));
}

SCENARIO(destroy_client_while_resolving) {
  Handshake h{Handshake::listening};
  MUST(rdma_resolve_addr(h.client, nullptr, h.address, timeout_ms));
  destroy(h.client);
  h.client_events.show_idle();
}

SCENARIO(destroy_client_while_routing) {
  const Handshake h{Handshake::address_resolved};
  MUST(rdma_resolve_route(h.client, timeout_ms));
  destroy(h.client);
  h.client_events.show_idle();
}

SCENARIO(destroy_client_with_request_queued) {
  const Handshake h{Handshake::request_sent};
  destroy(h.client);
  show_abandoned_request(h.server_events, h.server_events.expect(RDMA_CM_EVENT_CONNECT_REQUEST));
}

SCENARIO(destroy_client_with_request_taken) {
  const Handshake h{Handshake::request_taken};
  destroy(h.client);
  show_abandoned_request(h.server_events, h.server);
  show_state(h.server->qp);
}

SCENARIO(destroy_client_with_reply_queued) {
  const Handshake h{Handshake::accepted};
  destroy(h.client);
  h.server_events.show_next();
  show_state(h.server->qp);
  h.client_events.show_idle();
}

SCENARIO(destroy_client_when_established) {
  const Handshake h{Handshake::established};
  destroy(h.client);
  h.server_events.show_next();
  show_state(h.server->qp);
  SEE(rdma_disconnect(h.server));
}

SCENARIO(destroy_client_while_disconnecting) {
  const Handshake h{Handshake::established};
  MUST(rdma_disconnect(h.client));
  destroy(h.client);
  h.server_events.show_next();
  SEE(rdma_disconnect(h.server));
  h.server_events.show_idle();
}

SCENARIO(destroy_server_with_request_taken) {
  const Handshake h{Handshake::request_taken};
  destroy(h.server);
  h.client_events.show_next();
  show_state(h.client->qp);
}

SCENARIO(destroy_server_with_reply_queued) {
  const Handshake h{Handshake::accepted};
  destroy(h.server);
  await_rejection(h.client);
  h.client_events.show_next();
  show_state(h.client->qp);
}

SCENARIO(destroy_server_when_established) {
  const Handshake h{Handshake::established};
  destroy(h.server);
  h.client_events.show_next();
  show_state(h.client->qp);
}

SCENARIO(destroy_listener_with_request_queued) {
  const Handshake h{Handshake::request_sent};
  destroy(h.listener);
  h.client_events.show_next();
  h.server_events.show_idle();
}

SCENARIO(destroy_listener_with_request_taken) {
  Handshake h{Handshake::request_taken};
  destroy(h.listener);
  h.advance(Handshake::established);
  show_transfer(h.client, h.server);
}

SCENARIO(destroy_listener_before_request) {
  const Handshake h{Handshake::route_resolved};
  destroy(h.listener);
  SEE(rdma_connect(h.client, params()));
  h.client_events.show_next();
}

SCENARIO(destroy_id_before_its_qp) {
  const Handshake h{Handshake::established};
  ibv_qp* qp = h.client->qp;
  SEE(rdma_destroy_id(h.client));
  h.server_events.show_next();
  show_state(qp);
  SEE(ibv_destroy_qp(qp));
}

SCENARIO(destroy_waits_for_acknowledgement) {
  Handshake h{Handshake::listening};
  MUST(rdma_resolve_addr(h.client, nullptr, h.address, timeout_ms));
  rdma_cm_event* event = h.client_events.hold();
  observe_blocking(
      "rdma_destroy_id", [&] { return rdma_destroy_id(h.client); },
      [&] { SEE(rdma_ack_cm_event(event)); });
}

SCENARIO(destroy_listener_waits_for_acknowledgement) {
  const Handshake h{Handshake::request_sent};
  rdma_cm_event* request = h.server_events.hold();
  // The request counts against the listener, not against the ID that it brings.
  destroy(request->id);
  observe_blocking(
      "rdma_destroy_id", [&] { return rdma_destroy_id(h.listener); },
      [&] { SEE(rdma_ack_cm_event(request)); });
}

SCENARIO(destroy_channel_under_connection) {
  const Handshake h{Handshake::established};
  rdma_destroy_event_channel(h.client_events);
  h.server_events.show_next();
}

SCENARIO(destroy_channel_under_listener) {
  const Handshake h{Handshake::request_sent};
  rdma_destroy_event_channel(h.server_events);
  h.client_events.show_next();
  SEE(rdma_bind_addr(h.client_events.new_id("id"), at(host4, port)));
}

// Takes a turn to connect, and another to take the reply.
void run_client(const Body& end_turn) {
  const Channel channel;
  rdma_cm_id* id = channel.route_to(at(host4, port));
  MUST(create_qp(id));
  MUST(rdma_connect(id, params()));
  end_turn();
  channel.expect(RDMA_CM_EVENT_ESTABLISHED);
  end_turn();
}

// Takes a turn each to listen, to have a request queued, to take it, to accept and to be
// established.
void run_server(const Body& end_turn) {
  const Channel channel;
  channel.listen(at(host4, port));
  end_turn();
  readable(channel.fd());
  end_turn();
  rdma_cm_id* id = channel.expect(RDMA_CM_EVENT_CONNECT_REQUEST);
  end_turn();
  MUST(create_qp(id));
  MUST(rdma_accept(id, params()));
  channel.expect(RDMA_CM_EVENT_ESTABLISHED);
  end_turn();
}

void lose_client(Handshake::Step step, const std::function<void(Peer&)>& lose = &Peer::kill,
                 const std::function<void(const Body&)>& client = run_client) {
  Peer peer{client};
  const Channel channel;
  channel.listen(at(host4, port));
  peer.take_turn();
  rdma_cm_id* id = channel.expect(RDMA_CM_EVENT_CONNECT_REQUEST);
  MUST(create_qp(id));
  if (step >= Handshake::accepted) MUST(rdma_accept(id, params()));
  if (step >= Handshake::established) {
    peer.take_turn();
    channel.expect(RDMA_CM_EVENT_ESTABLISHED);
  }
  lose(peer);
  if (step < Handshake::accepted) return show_abandoned_request(channel, id);
  rdma_cm_event* event = channel.hold();
  // The reason for a rejection depends on whether the client had seen the reply.
  if (step == Handshake::accepted) say("%s", rdma_event_str(event->event));
  if (step != Handshake::accepted) show(event);
  show_state(id->qp);
}

SCENARIO(killed_client_with_request_taken) { lose_client(Handshake::request_taken); }
SCENARIO(killed_client_with_reply_sent) { lose_client(Handshake::accepted); }
SCENARIO(killed_client_when_established) { lose_client(Handshake::established); }

SCENARIO(killed_client_by_exit) { lose_client(Handshake::established, &Peer::take_turn); }

SCENARIO(killed_client_by_exec) {
  lose_client(Handshake::established, &Peer::take_turn, [](const Body& end_turn) {
    run_client(end_turn);
    execlp("sleep", "sleep", "60", nullptr);
  });
}

void lose_server(Handshake::Step step) {
  Peer peer{run_server};
  peer.take_turn();
  const Channel channel;
  rdma_cm_id* id = channel.route_to(at(host4, port));
  MUST(create_qp(id));
  if (step >= Handshake::request_sent) {
    MUST(rdma_connect(id, params()));
    peer.take_turn();
  }
  if (step >= Handshake::request_taken) peer.take_turn();
  if (step >= Handshake::established) {
    std::thread confirm{[&] { channel.expect(RDMA_CM_EVENT_ESTABLISHED); }};
    peer.take_turn();
    confirm.join();
  }
  peer.kill();
  if (step < Handshake::request_sent) MUST(rdma_connect(id, params()));
  channel.show_next();
  show_state(id->qp);
  SEE(rdma_bind_addr(channel.new_id("id"), at(host4, port)));
}

SCENARIO(killed_server_before_request) { lose_server(Handshake::listening); }
SCENARIO(killed_server_with_request_queued) { lose_server(Handshake::request_sent); }
SCENARIO(killed_server_with_request_taken) { lose_server(Handshake::request_taken); }
SCENARIO(killed_server_when_established) { lose_server(Handshake::established); }

SCENARIO(bind_conflicts_with_other_process) {
  const Peer peer{run_server};
  peer.take_turn();
  const Channel channel;
  SEE(rdma_bind_addr(channel.new_id("id"), at(host4, port)));
  SEE(rdma_bind_addr(channel.new_id("id"), at(any4, port)));
  SEE(rdma_bind_addr(channel.new_id("id"), at(second4, port)));
}

SCENARIO(fork_leaves_connection_alone) {
  const Handshake h{Handshake::established};
  isolated([] {});
  show_transfer(h.client, h.server);
  h.server_events.show_idle();
}

SCENARIO(fork_child_makes_own_connection) {
  const Handshake parent{Handshake::established};
  isolated([] {
    const Handshake child{Handshake::established, second4};
    show_transfer(child.client, child.server);
  });
}

}  // namespace
}  // namespace differential
