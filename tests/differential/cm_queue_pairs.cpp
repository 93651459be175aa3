// QPs that rdma_cm creates, and external ones that the program drives itself.
#include "verbs_fixture.h"

#include "cm_fixture.h"

namespace differential {
namespace {

SCENARIO(cm_qp_gets_queues) {
  rdma_cm_id* id = Channel{}.route_to(at(host4, port));
  ibv_qp_init_attr attr = small_qp();
  attr.qp_context = &attr;
  SEE(rdma_create_qp(id, nullptr, &attr));
  SHOW(id->qp->qp_context == &attr);
  SHOW(id->send_cq == id->qp->send_cq && id->recv_cq == id->qp->recv_cq);
  SHOW(id->send_cq != id->recv_cq);
  SHOW(id->send_cq->channel == id->send_cq_channel && id->send_cq_channel);
  SHOW(id->recv_cq->cq_context == id);
  SHOW(attr.send_cq == id->send_cq);
  SHOW(attr.cap.max_send_wr >= 4 && attr.cap.max_recv_wr >= 4);
  rdma_destroy_qp(id);
  SHOW(!id->qp && !id->send_cq && !id->recv_cq && !id->send_cq_channel && !id->recv_cq_channel);
  SEE(create_qp(id));
}

SCENARIO(cm_qp_with_own_resources) {
  rdma_cm_id* id = Channel{}.route_to(at(host4, port));
  ibv_pd* pd = MUST(ibv_alloc_pd(id->verbs));
  ibv_qp_init_attr attr = small_qp();
  attr.send_cq = attr.recv_cq = MUST(ibv_create_cq(id->verbs, 8, nullptr, nullptr, 0));
  SEE(rdma_create_qp(id, pd, &attr));
  SHOW(id->pd == pd);
  SHOW(!id->send_cq && !id->recv_cq);
  rdma_destroy_qp(id);
  SEE(ibv_destroy_cq(attr.send_cq));
  SEE(ibv_dealloc_pd(pd));
  destroy(id);
}

SCENARIO(cm_qp_refused) {
  rdma_cm_id* id = Channel{}.route_to(at(host4, port));
  ibv_pd* foreign_pd = MUST(ibv_alloc_pd(open_device()));
  ibv_qp_init_attr attr = small_qp();
  SEE(rdma_create_qp(id, foreign_pd, &attr));
  ibv_qp_init_attr datagram = small_qp(IBV_QPT_UD);
  SEE(rdma_create_qp(id, nullptr, &datagram));
  ibv_qp_init_attr wide = small_qp();
  wide.cap.max_send_sge = 100'000;
  SEE(rdma_create_qp(id, nullptr, &wide));
  SHOW(!id->qp && !id->send_cq && !id->recv_cq);
}

SCENARIO(cm_qp_extended) {
  rdma_cm_id* id = Channel{}.route_to(at(host4, port));
  ibv_qp_init_attr_ex attr{.cap = small_qp().cap, .qp_type = IBV_QPT_RC};
  SEE(rdma_create_qp_ex(id, &attr));
  SHOW(attr.pd == id->pd);
  show_state(id->qp);
}

SCENARIO(cm_qp_extended_shared_queue) {
  rdma_cm_id* id = Channel{}.route_to(at(host4, port));
  ibv_srq_init_attr_ex attr{.attr = {.max_wr = 4, .max_sge = 1}};
  SEE(rdma_create_srq_ex(id, &attr));
  attr.comp_mask = IBV_SRQ_INIT_ATTR_TYPE;
  SEE(rdma_create_srq_ex(id, &attr));
  SHOW(id->srq->pd == id->pd);
}

SCENARIO(cm_qp_destroyed_before_reply) {
  const Handshake h{Handshake::accepted};
  rdma_destroy_qp(h.client);
  h.client_events.show_next();
}

SCENARIO(cm_qp_in_error_before_reply) {
  const Handshake h{Handshake::accepted};
  MUST(move_to(h.client->qp, IBV_QPS_ERR));
  h.client_events.show_next();
  destroy(h.client);
  h.server_events.show_next();
}

SCENARIO(cm_qp_in_error_before_accept) {
  const Handshake h{Handshake::request_taken};
  MUST(move_to(h.server->qp, IBV_QPS_ERR));
  SEE(rdma_accept(h.server, params()));
  h.client_events.show_idle();
}

void ready_external_qp(rdma_cm_id* id, ibv_qp* qp) {
  for (const auto state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
    show_qp_attr(id, state);
    ibv_qp_attr attr{.qp_state = state};
    int mask = 0;
    MUST(rdma_init_qp_attr(id, &attr, &mask));
    SEE(ibv_modify_qp(qp, &attr, mask));
  }
}

// Two IDs without QPs, stopped where the client has taken the reply.
struct External {
  External() {
    MUST(rdma_connect(client, params_for_qp(a.qp->qp_num)));
    server = h.server_events.expect(RDMA_CM_EVENT_CONNECT_REQUEST);
    MUST(rdma_accept(server, params_for_qp(b.qp->qp_num)));
    h.client_events.show_next();
  }

  Handshake h{Handshake::listening};
  rdma_cm_id* client = h.client_events.route_to(h.address);
  rdma_cm_id* server = nullptr;
  End a{"a"};
  End b{"b"};
};

SCENARIO(external_qp_connects) {
  External e;
  ready_external_qp(e.server, e.b.qp);
  ready_external_qp(e.client, e.a.qp);
  e.h.server_events.show_idle();
  SEE(rdma_establish(e.client));
  e.h.server_events.show_next();
  e.h.client_events.show_idle();
  MUST(e.b.receive(1));
  MUST(e.a.post(e.a.send(2)));
  show_completion(e.a.sent);
  show_completion(e.b.received);
  SEE(rdma_disconnect(e.client));
  e.h.server_events.show_next();
  show_state(e.a.qp);
}

SCENARIO(external_qp_rejects_reply) {
  const External e;
  SEE(rdma_reject(e.client, "no", 2));
  e.h.server_events.show_next();
}

SCENARIO(external_qp_server_gives_up) {
  const External e;
  destroy(e.server);
  e.h.client_events.show_next();
  SEE(rdma_establish(e.client));
}

SCENARIO(external_qp_established_twice) {
  const External e;
  SEE(rdma_establish(e.client));
  e.h.server_events.show_next();
  SEE(rdma_establish(e.client));
}

SCENARIO(external_qp_attributes_for_other_states) {
  const Handshake h{Handshake::established};
  for (const auto state : {IBV_QPS_RESET, IBV_QPS_SQD, IBV_QPS_SQE, IBV_QPS_ERR}) {
    show_qp_attr(h.client, state);
  }
}

SCENARIO(external_qp_attributes_without_device) {
  show_qp_attr(Channel{}.new_id("id"), IBV_QPS_INIT);
}

SCENARIO(external_qp_sequence_numbers_agree) {
  const External e;
  const auto attributes = [](rdma_cm_id* id, ibv_qp_state state) {
    ibv_qp_attr attr{.qp_state = state};
    int mask = 0;
    MUST(rdma_init_qp_attr(id, &attr, &mask));
    return attr;
  };
  SHOW(attributes(e.client, IBV_QPS_RTS).sq_psn == attributes(e.server, IBV_QPS_RTR).rq_psn);
  SHOW(attributes(e.server, IBV_QPS_RTS).sq_psn == attributes(e.client, IBV_QPS_RTR).rq_psn);
}

}  // namespace
}  // namespace differential
