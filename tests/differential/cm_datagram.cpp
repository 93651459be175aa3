// The UDP port space: service ID resolution (SIDR) and multicast.
#include <rdma/rdma_verbs.h>

#include "cm_fixture.h"

namespace differential {
namespace {

constexpr const char* group4 = "239.1.2.3";
constexpr const char* group6 = "ff0e::1234";

void send_datagram(rdma_cm_id* from, rdma_ud_param& to) {
  static char message[] = "ping";
  ibv_ah* ah = MUST(ibv_create_ah(from->pd, &to.ah_attr));
  ibv_mr* mr = MUST(rdma_reg_msgs(from, message, 4));
  MUST(rdma_post_ud_send(from, nullptr, message, 4, mr, IBV_SEND_SIGNALED, ah, to.qp_num));
  show_completion(from->send_cq);
}

void show_lookup(const char* ip, std::string_view request, std::string_view reply) {
  const Handshake h{Handshake::route_resolved, ip, RDMA_PS_UDP};
  show_attributes(h.client->qp);
  SEE(rdma_connect(h.client, params(request)));
  rdma_cm_id* server = h.server_events.show_next();
  show(server);
  MUST(create_qp(server));
  SEE(rdma_accept(server, params(reply)));
  rdma_cm_event* answer = h.client_events.hold();
  show(answer);
  h.server_events.show_idle();
  post_receive(server, 1);
  send_datagram(h.client, answer->param.ud);
  show_completion(server->recv_cq);
}

SCENARIO(sidr_ipv4) { show_lookup(host4, "request", "reply"); }
SCENARIO(sidr_ipv6) { show_lookup(host6, "request", "reply"); }
SCENARIO(sidr_most_private_data) { show_lookup(host4, filler(180), filler(136)); }

SCENARIO(sidr_too_much_private_data) {
  Handshake h{Handshake::route_resolved, host4, RDMA_PS_UDP};
  SEE(rdma_connect(h.client, params(filler(181))));
  h.advance(Handshake::request_taken);
  SEE(rdma_accept(h.server, params(filler(137))));
  h.client_events.show_next();
}

SCENARIO(sidr_nobody_listens) {
  const Channel channel;
  SEE(rdma_connect(channel.route_to(at(host4, port), RDMA_PS_UDP), params()));
  channel.show_next();
}

SCENARIO(sidr_listener_on_other_address) {
  const Channel channel;
  channel.listen(at(second4, port), RDMA_PS_UDP);
  SEE(rdma_connect(channel.route_to(at(host4, port), RDMA_PS_UDP), params()));
  channel.show_next();
}

SCENARIO(sidr_rejected) {
  const Handshake h{Handshake::request_taken, host4, RDMA_PS_UDP};
  SEE(rdma_reject(h.server, "no", 2));
  h.client_events.show_next();
  show_state(h.client->qp);
}

SCENARIO(sidr_accepted_twice) {
  const Handshake h{Handshake::established, host4, RDMA_PS_UDP};
  SEE(rdma_accept(h.server, params()));
}

SCENARIO(sidr_accepted_for_external_qp) {
  const Handshake h{Handshake::request_sent, host4, RDMA_PS_UDP};
  set_qp_name(1000, "external");
  SEE(rdma_accept(h.server_events.hold()->id, params_for_qp(1000)));
  h.client_events.show_next();
}

SCENARIO(sidr_server_destroyed) {
  const Handshake h{Handshake::request_taken, host4, RDMA_PS_UDP};
  destroy(h.server);
  h.client_events.show_next();
}

SCENARIO(sidr_listener_destroyed) {
  const Handshake h{Handshake::request_sent, host4, RDMA_PS_UDP};
  destroy(h.listener);
  h.client_events.show_next();
}

SCENARIO(sidr_client_destroyed) {
  const Handshake h{Handshake::request_taken, host4, RDMA_PS_UDP};
  destroy(h.client);
  h.server_events.show_idle();
  SEE(rdma_accept(h.server, params()));
}

rdma_cm_id* new_member(const Channel& channel, const char* name, const char* ip = host4) {
  rdma_cm_id* id = channel.new_id(name, RDMA_PS_UDP);
  MUST(rdma_bind_addr(id, at(ip)));
  MUST(create_qp(id));
  return id;
}

int join(rdma_cm_id* id, sockaddr* group, std::uint32_t flags,
         std::uint32_t mask = RDMA_CM_JOIN_MC_ATTR_ADDRESS | RDMA_CM_JOIN_MC_ATTR_JOIN_FLAGS) {
  rdma_cm_join_mc_attr_ex attr{.comp_mask = mask, .join_flags = flags, .addr = group};
  return rdma_join_multicast_ex(id, &attr, nullptr);
}

rdma_ud_param joined(const Channel& channel, rdma_cm_id* id, std::uint32_t flags) {
  MUST(join(id, at(group4), flags));
  rdma_cm_event* event = channel.hold();
  const rdma_ud_param group = event->param.ud;
  MUST(rdma_ack_cm_event(event));
  return group;
}

void show_membership(const char* ip, const char* group) {
  const Channel channel;
  rdma_cm_id* id = new_member(channel, "member", ip);
  int context = 0;
  set_name(&context, "given");
  if (SEE(rdma_join_multicast(id, at(group), &context)) != 0) return;
  channel.show_next();
  SEE(rdma_leave_multicast(id, at(group)));
  SEE(rdma_leave_multicast(id, at(group)));
  destroy(id);
}

SCENARIO(multicast_ipv4) { show_membership(host4, group4); }
SCENARIO(multicast_ipv6) { show_membership(host6, group6); }
SCENARIO(multicast_wildcard_group) { show_membership(host4, any4); }
SCENARIO(multicast_unicast_group) { show_membership(host4, second4); }

SCENARIO(multicast_after_resolving_group) {
  const Channel channel;
  rdma_cm_id* id = channel.new_id("member", RDMA_PS_UDP);
  SEE(rdma_resolve_addr(id, at(host4), at(group4), timeout_ms));
  channel.show_next();
  SEE(rdma_join_multicast(id, at(group4), nullptr));
  channel.show_next();
}

SCENARIO(multicast_refused) {
  const Channel channel;
  SEE(rdma_join_multicast(channel.new_id("unbound", RDMA_PS_UDP), at(group4), nullptr));
  rdma_cm_id* id = new_member(channel, "member");
  SEE(rdma_join_multicast(id, of_family(AF_UNIX), nullptr));
  SEE(rdma_leave_multicast(id, of_family(AF_UNIX)));
  SEE(join(id, at(group4), RDMA_MC_JOIN_FLAG_RESERVED));
  SEE(join(id, at(group4), 0, RDMA_CM_JOIN_MC_ATTR_ADDRESS));
  SEE(join(id, at(group4), 0, RDMA_CM_JOIN_MC_ATTR_JOIN_FLAGS));
  SEE(join(id, at(group4), 0, RDMA_CM_JOIN_MC_ATTR_RESERVED));
}

SCENARIO(multicast_joined_twice) {
  const Channel channel;
  rdma_cm_id* id = new_member(channel, "member");
  for (int i = 0; i < 2; ++i) {
    SEE(rdma_join_multicast(id, at(group4), nullptr));
    channel.show_next();
  }
  for (int i = 0; i < 3; ++i) SEE(rdma_leave_multicast(id, at(group4)));
}

SCENARIO(multicast_left_before_event) {
  const Channel channel;
  rdma_cm_id* id = new_member(channel, "member");
  MUST(rdma_join_multicast(id, at(group4), nullptr));
  SHOW(readable(channel.fd()));
  SEE(rdma_leave_multicast(id, at(group4)));
  channel.show_idle();
}

SCENARIO(multicast_leave_waits_for_acknowledgement) {
  const Channel channel;
  rdma_cm_id* id = new_member(channel, "member");
  MUST(rdma_join_multicast(id, at(group4), nullptr));
  rdma_cm_event* event = channel.hold();
  observe_blocking(
      "rdma_leave_multicast", [&] { return rdma_leave_multicast(id, at(group4)); },
      [&] { SEE(rdma_ack_cm_event(event)); });
}

SCENARIO(multicast_attaches_full_members_only) {
  const Channel channel;
  rdma_cm_id* full = new_member(channel, "full");
  rdma_cm_id* sender = new_member(channel, "sender");
  joined(channel, full, RDMA_MC_JOIN_FLAG_FULLMEMBER);
  joined(channel, sender, RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER);
  SEE(ibv_destroy_qp(full->qp));
  SEE(ibv_destroy_qp(sender->qp));
}

SCENARIO(multicast_reaches_every_member) {
  const Channel channel;
  rdma_cm_id* sender = new_member(channel, "sender");
  rdma_ud_param group = joined(channel, sender, RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER);
  rdma_cm_id* members[] = {new_member(channel, "first"), new_member(channel, "second"),
                           new_member(channel, "former")};
  for (rdma_cm_id* member : members) {
    joined(channel, member, RDMA_MC_JOIN_FLAG_FULLMEMBER);
    post_receive(member, 1);
  }
  MUST(rdma_leave_multicast(members[2], at(group4)));
  post_receive(sender, 1);
  send_datagram(sender, group);
  show_completion(members[0]->recv_cq);
  show_completion(members[1]->recv_cq);
  show_idle(members[2]->recv_cq);
  show_idle(sender->recv_cq);
}

}  // namespace
}  // namespace differential
