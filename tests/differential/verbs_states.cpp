// ibv_modify_qp: transitions, masks and values; and posting in each state.
#include "verbs_fixture.h"

namespace differential {
namespace {

constexpr ibv_qp_state reachable_states[] = {IBV_QPS_RESET, IBV_QPS_INIT, IBV_QPS_RTR,
                                             IBV_QPS_RTS,   IBV_QPS_SQD,  IBV_QPS_ERR};

const std::pair<int, const char*> attribute_names[] = {
    {IBV_QP_CUR_STATE, "CUR_STATE"},
    {IBV_QP_EN_SQD_ASYNC_NOTIFY, "EN_SQD_ASYNC_NOTIFY"},
    {IBV_QP_ACCESS_FLAGS, "ACCESS_FLAGS"},
    {IBV_QP_PKEY_INDEX, "PKEY_INDEX"},
    {IBV_QP_PORT, "PORT"},
    {IBV_QP_QKEY, "QKEY"},
    {IBV_QP_AV, "AV"},
    {IBV_QP_PATH_MTU, "PATH_MTU"},
    {IBV_QP_TIMEOUT, "TIMEOUT"},
    {IBV_QP_RETRY_CNT, "RETRY_CNT"},
    {IBV_QP_RNR_RETRY, "RNR_RETRY"},
    {IBV_QP_RQ_PSN, "RQ_PSN"},
    {IBV_QP_MAX_QP_RD_ATOMIC, "MAX_QP_RD_ATOMIC"},
    {IBV_QP_MIN_RNR_TIMER, "MIN_RNR_TIMER"},
    {IBV_QP_SQ_PSN, "SQ_PSN"},
    {IBV_QP_MAX_DEST_RD_ATOMIC, "MAX_DEST_RD_ATOMIC"},
    {IBV_QP_CAP, "CAP"},
    {IBV_QP_DEST_QPN, "DEST_QPN"},
};

void restart(End& e, ibv_qp_state state) {
  await_drain(e.qp);
  MUST(move_to(e.qp, IBV_QPS_RESET));
  e.ready(state);
}

int mask_for(const End& e, ibv_qp_state from, ibv_qp_state to) {
  return from < to ? required_mask(e.qp->qp_type, to) : IBV_QP_STATE;
}

void show_transitions(ibv_qp_type type) {
  End e{"e", {.type = type}};
  for (const auto from : reachable_states) {
    std::string allowed;
    for (int number = IBV_QPS_RESET; number <= IBV_QPS_ERR; ++number) {
      const auto to = static_cast<ibv_qp_state>(number);
      restart(e, from);
      const int result = e.modify(to, mask_for(e, from, to));
      if (result == 0) allowed += std::string{" "} + state_name(to);
      if (result != 0 && result != EINVAL) allowed += " " + error_name(result);
    }
    say("from %s:%s", state_name(from), allowed.c_str());
  }
}

// Tries each legal transition without each attribute that it requires, and with each other one.
void show_masks(ibv_qp_type type) {
  constexpr std::pair<ibv_qp_state, ibv_qp_state> transitions[] = {
      {IBV_QPS_RESET, IBV_QPS_INIT}, {IBV_QPS_INIT, IBV_QPS_INIT}, {IBV_QPS_INIT, IBV_QPS_RTR},
      {IBV_QPS_RTR, IBV_QPS_RTS},    {IBV_QPS_RTS, IBV_QPS_RTS},   {IBV_QPS_RTS, IBV_QPS_SQD},
      {IBV_QPS_SQD, IBV_QPS_RTS},    {IBV_QPS_RTS, IBV_QPS_ERR},   {IBV_QPS_ERR, IBV_QPS_RESET}};
  End e{"e", {.type = type}};
  e.attr.cap = e.granted;
  for (const auto& [from, to] : transitions) {
    std::string required;
    std::string optional;
    const int usual = mask_for(e, from, to);
    e.attr.cur_qp_state = from;
    restart(e, from);
    for (const auto& [bit, name] : attribute_names) {
      const bool accepted = e.modify(to, usual ^ bit) == 0;
      if (accepted) optional += std::string{" "} + name;
      if (accepted) restart(e, from);
      if (!accepted && (usual & bit)) required += std::string{" "} + name;
    }
    say("%s to %s requires:%s; allows:%s", state_name(from), state_name(to), required.c_str(),
        optional.c_str());
  }
}

SCENARIO(modify_transitions_rc) { show_transitions(IBV_QPT_RC); }
SCENARIO(modify_transitions_uc) { show_transitions(IBV_QPT_UC); }
SCENARIO(modify_transitions_ud) { show_transitions(IBV_QPT_UD); }
SCENARIO(modify_masks_rc) { show_masks(IBV_QPT_RC); }
SCENARIO(modify_masks_uc) { show_masks(IBV_QPT_UC); }
SCENARIO(modify_masks_ud) { show_masks(IBV_QPT_UD); }

SCENARIO(modify_bad_values) {
  End e{"e"};
  const ibv_qp_attr good = e.attr;
  const ibv_device_attr limits = limits_of(e.device);
  const auto attempt = [&](const char* what, ibv_qp_state to,
                           const std::function<void(ibv_qp_attr&)>& change) {
    e.attr = good;
    restart(e, static_cast<ibv_qp_state>(to - 1));
    change(e.attr);
    const int result = e.modify(to, required_mask(IBV_QPT_RC, to));
    say("%s -> %s in %s", what, outcome(result).c_str(), state_name(state_of(e.qp)));
  };
  attempt("port 0", IBV_QPS_INIT, [](auto& attr) { attr.port_num = 0; });
  attempt("port 2", IBV_QPS_INIT, [](auto& attr) { attr.port_num = 2; });
  attempt("P_Key index 1000", IBV_QPS_INIT, [](auto& attr) { attr.pkey_index = 1000; });
  attempt("MTU 0", IBV_QPS_RTR, [](auto& attr) { attr.path_mtu = ibv_mtu{}; });
  attempt("MTU 6", IBV_QPS_RTR, [](auto& attr) { attr.path_mtu = ibv_mtu(6); });
  attempt("no global route", IBV_QPS_RTR, [](auto& attr) { attr.ah_attr.is_global = 0; });
  attempt("path from port 2", IBV_QPS_RTR, [](auto& attr) { attr.ah_attr.port_num = 2; });
  attempt("empty source GID", IBV_QPS_RTR, [](auto& attr) { attr.ah_attr.grh.sgid_index = 15; });
  attempt("unroutable GID", IBV_QPS_RTR,
          [](auto& attr) { attr.ah_attr.grh.dgid = gid_of("::ffff:198.51.100.1"); });
  attempt("IPv6 GID from IPv4", IBV_QPS_RTR,
          [](auto& attr) { attr.ah_attr.grh.dgid = gid_of(host6); });
  attempt("QP number of 25 bits", IBV_QPS_RTR, [](auto& attr) { attr.dest_qp_num = 1 << 24; });
  attempt("receive PSN of 25 bits", IBV_QPS_RTR, [](auto& attr) { attr.rq_psn = 1 << 24; });
  attempt("too many reads in", IBV_QPS_RTR,
          [&](auto& attr) { attr.max_dest_rd_atomic = limits.max_qp_rd_atom + 1; });
  attempt("too many reads out", IBV_QPS_RTS,
          [&](auto& attr) { attr.max_rd_atomic = limits.max_qp_init_rd_atom + 1; });
  attempt("send PSN of 25 bits", IBV_QPS_RTS, [](auto& attr) { attr.sq_psn = 1 << 24; });
  attempt("timeout 32", IBV_QPS_RTS, [](auto& attr) { attr.timeout = 32; });
}

SCENARIO(modify_then_query) {
  for (const auto type : {IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD}) {
    End e{"e", {.type = type}};
    for (const auto state : reachable_states) {
      e.ready(state);
      show_attributes(e.qp);
      if (e.qp->state != state) say("the QP's own field differs");
    }
  }
}

SCENARIO(modify_without_state) {
  Link link;
  link.a.attr.min_rnr_timer = 3;
  link.a.attr.qp_access_flags = IBV_ACCESS_REMOTE_READ;
  SEE(link.a.modify(IBV_QPS_RESET, IBV_QP_MIN_RNR_TIMER | IBV_QP_ACCESS_FLAGS));
  show_attributes(link.a.qp);
  SEE(link.a.modify(IBV_QPS_RESET, 0));
}

SCENARIO(modify_advances_sequence_numbers) {
  const Link link;
  MUST(link.b.receive(1, 4096));
  MUST(link.a.post(link.a.send(2, 4096)));
  take_completion(link.a.sent);
  ibv_qp_attr attr{};
  ibv_qp_init_attr init{};
  MUST(ibv_query_qp(link.a.qp, &attr, IBV_QP_SQ_PSN, &init));
  SHOW(attr.sq_psn);
  MUST(ibv_query_qp(link.b.qp, &attr, IBV_QP_RQ_PSN, &init));
  SHOW(attr.rq_psn);
}

void show_posting(ibv_qp_state state) {
  End e{"e"};
  e.ready(state);
  SEE(e.receive(1));
  SEE(e.post(e.write(2, e.at_offset(64))));
  if (state == IBV_QPS_RTS) show_completion(e.sent);
  show_idle(e.sent);
  show_idle(e.received);
}

SCENARIO(post_in_reset) { show_posting(IBV_QPS_RESET); }
SCENARIO(post_in_init) { show_posting(IBV_QPS_INIT); }
SCENARIO(post_in_rtr) { show_posting(IBV_QPS_RTR); }
SCENARIO(post_in_rts) { show_posting(IBV_QPS_RTS); }
SCENARIO(post_in_sqd) { show_posting(IBV_QPS_SQD); }

SCENARIO(post_in_error) {
  End e{"e"};
  e.ready(IBV_QPS_ERR);
  SEE(e.post(e.send(1).with_flags(0)));
  show_completion(e.sent);
}

SCENARIO(post_receive_in_error) {
  End e{"e"};
  e.ready(IBV_QPS_ERR);
  SEE(e.receive(1));
  show_completion_if_any(e.received);
}

SCENARIO(post_resumes_after_drain) {
  Link link;
  link.a.attr.en_sqd_async_notify = 1;
  SEE(link.a.modify(IBV_QPS_SQD, IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY));
  SEE(link.a.post(link.a.write(1, link.b.at_offset())));
  show_async_event(link.a.device);
  show_idle(link.a.sent);
  SEE(move_to(link.a.qp, IBV_QPS_RTS));
  SEE(link.a.post(link.a.write(2, link.b.at_offset())));
  show_completions(link.a.sent, 2);
}

SCENARIO(post_reaches_qp_in_rtr) {
  End a{"a"};
  End b{"b"};
  a.attr.dest_qp_num = b.qp->qp_num;
  b.attr.dest_qp_num = a.qp->qp_num;
  b.ready(IBV_QPS_INIT);
  MUST(b.receive(1));
  b.ready(IBV_QPS_RTR);
  a.ready();
  MUST(a.post(a.send(2)));
  show_completion(a.sent);
  show_completion(b.received);
  show_async_idle(b.device);
}

SCENARIO(post_to_full_receive_queue) {
  End e{"e"};
  e.ready(IBV_QPS_INIT);
  for (std::uint32_t i = 0; i < e.granted.max_recv_wr; ++i) MUST(e.receive(i));
  SEE(e.receive(0));
}

SCENARIO(post_to_full_send_queue) {
  const Link link;
  for (std::uint32_t i = 0; i < link.a.granted.max_send_wr; ++i) MUST(link.a.post(link.a.send(i)));
  link.a.post_chain({link.a.send(100), link.a.send(101)});
}

SCENARIO(post_unsignalled_until_full) {
  const Link link;
  // Only a completion frees the slots of unsignalled requests, however long ago they ended.
  for (std::uint32_t i = 0; i < link.a.granted.max_send_wr; ++i) {
    MUST(link.b.receive(i));
    MUST(link.a.post(link.a.send(i).with_flags(0)));
    take_completion(link.b.received);
  }
  pause_ms(moment_ms);
  SEE(link.a.post(link.a.send(100)));
}

SCENARIO(post_list_too_long) {
  const Link link;
  const End& a = link.a;
  const std::vector<ibv_sge> too_long(std::max(a.granted.max_send_sge, a.granted.max_recv_sge) + 1,
                                      a.piece(1));
  SEE(a.receive_list(1, too_long));
  const Remote target = link.b.at_offset();
  a.post_chain({a.write(2, target), a.write(3, target).with_list(too_long), a.write(4, target)});
  show_completion(a.sent);
  show_idle(a.sent);
  show_state(a.qp);
}

SCENARIO(post_receive_chain_stops_at_fault) {
  const Link link;
  std::vector<ibv_sge> list(link.b.granted.max_recv_sge + 1, link.b.piece());
  ibv_recv_wr third{3, nullptr, list.data(), 1};
  ibv_recv_wr second{2, &third, list.data(), static_cast<int>(list.size())};
  ibv_recv_wr first{1, &second, list.data(), 1};
  ibv_recv_wr* refused = nullptr;
  SEE(ibv_post_recv(link.b.qp, &first, &refused));
  SHOW(refused == &second);
  MUST(move_to(link.b.qp, IBV_QPS_ERR));
  show_completion(link.b.received);
  show_idle(link.b.received);
}

SCENARIO(post_too_much_inline) {
  const Link link;
  SEE(link.a.post(link.a.send(1, link.a.granted.max_inline_data + 1).with_flags(IBV_SEND_INLINE)));
  show_state(link.a.qp);
}

SCENARIO(flush_in_order) {
  const Link link;
  for (int id = 1; id <= 3; ++id) MUST(link.a.receive(id));
  link.a.post_chain(
      {link.a.send(4), link.a.send(5).with_flags(0), link.a.write(6, link.b.at_offset())});
  SEE(move_to(link.a.qp, IBV_QPS_ERR));
  show_completions(link.a.sent, 3);
  show_completions(link.a.received, 3);
  show_async_idle(link.a.device);
  show_state(link.b.qp);
}

SCENARIO(flush_from_init) {
  End e{"e"};
  e.ready(IBV_QPS_INIT);
  MUST(e.receive(1));
  SEE(move_to(e.qp, IBV_QPS_ERR));
  show_completion(e.received);
}

SCENARIO(reset_discards_requests) {
  Link link;
  MUST(link.a.receive(1));
  MUST(link.a.post(link.a.send(2)));
  restart(link.a, IBV_QPS_ERR);
  show_idle(link.a.sent);
  show_idle(link.a.received);
}

SCENARIO(reset_then_reconnect) {
  Link link;
  for (int round = 0; round < 2; ++round) {
    MUST(link.b.receive(1));
    MUST(link.a.post(link.a.send(2)));
    show_completion(link.a.sent);
    show_completion(link.b.received);
    MUST(move_to(link.a.qp, IBV_QPS_ERR));
    restart(link.a, IBV_QPS_RTS);
    restart(link.b, IBV_QPS_RTS);
  }
}

SCENARIO(destroy_qp_with_requests) {
  const Link link;
  MUST(link.a.receive(1));
  MUST(link.a.post(link.a.send(2)));
  SEE(ibv_destroy_qp(link.a.qp));
  show_idle(link.a.sent);
  show_idle(link.a.received);
}

}  // namespace
}  // namespace differential
