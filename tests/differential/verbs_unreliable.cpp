// Unreliable datagram and unreliable connected QPs.
#include "verbs_fixture.h"

namespace differential {
namespace {

constexpr EndOptions ud{.type = IBV_QPT_UD};
constexpr EndOptions uc{.type = IBV_QPT_UC};

Request addressed(Request request, const End& from, const End& to, std::uint32_t key = qkey) {
  ibv_ah_attr path = from.attr.ah_attr;
  request.wr.wr.ud = {MUST(ibv_create_ah(from.pd, &path)), to.qp->qp_num, key};
  return request;
}

void send_to_b(const Link& link, std::uint32_t length = 8, std::uint32_t key = qkey) {
  MUST(link.a.post(addressed(link.a.send(2, length), link.a, link.b, key)));
  show_completion(link.a.sent);
}

std::uint32_t active_mtu(const End& end) {
  ibv_port_attr attr{};
  MUST(ibv_query_port(end.device, 1, &attr));
  return 128U << attr.active_mtu;
}

ibv_wc show_datagram(const End& end) {
  const ibv_wc wc = show_completion(end.received);
  if (wc.status != IBV_WC_SUCCESS) return wc;
  say("from=%s grh=%d pkey_index=%d", qp_name(wc.src_qp).c_str(), (wc.wc_flags & IBV_WC_GRH) != 0,
      wc.pkey_index);
  return wc;
}

// A request may be refused as it is posted, or fail later.
void show_refusal_or_failure(const End& end, Request request) {
  if (observed("post", end.post(std::move(request))) == 0) show_completion(end.sent);
}

SCENARIO(ud_header_over_ipv4) {
  Link link{ud};
  link.a.attr.ah_attr.grh.traffic_class = 32;
  MUST(link.b.receive(1));
  send_to_b(link);
  show_datagram(link.b);
  // The IPv4 header fills the last 20 bytes of the GRH's place.
  const auto* ip = reinterpret_cast<unsigned char*>(link.b.memory) + 20;
  say("version=%#x tos=%d length=%d ttl=%d protocol=%d addresses=%s", ip[0], ip[1],
      ip[2] << 8 | ip[3], ip[8], ip[9], describe_bytes(ip + 12, 8).c_str());
  link.b.show_memory(12, grh_size);
}

SCENARIO(ud_header_over_ipv6) {
  Link link{ud};
  link.a.attr.ah_attr = path_to_host(link.a.device, host6);
  link.a.attr.ah_attr.grh.traffic_class = 32;
  MUST(link.b.receive(1));
  send_to_b(link);
  show_datagram(link.b);
  const auto* grh = reinterpret_cast<ibv_grh*>(link.b.memory);
  say("version_and_class=%#x length=%d next=%d hops=%d from=%s to=%s",
      be32toh(grh->version_tclass_flow) >> 20, be16toh(grh->paylen), grh->next_hdr, grh->hop_limit,
      describe(grh->sgid).c_str(), describe(grh->dgid).c_str());
}

SCENARIO(ud_reply_to_sender) {
  for (const char* gid : {host_gid, host6}) {
    Link link{ud};
    link.a.attr.ah_attr = path_to_host(link.a.device, gid);
    MUST(link.a.receive(3));
    MUST(link.b.receive(1));
    send_to_b(link);
    ibv_wc wc = take_completion(link.b.received);
    auto* grh = reinterpret_cast<ibv_grh*>(link.b.memory);
    ibv_ah_attr path{};
    SEE(ibv_init_ah_from_wc(link.b.device, 1, &wc, grh, &path));
    say("%s", describe(path).c_str());
    Request reply = link.b.send(4);
    reply.wr.wr.ud = {MUST(ibv_create_ah_from_wc(link.b.pd, &wc, grh, 1)), wc.src_qp, qkey};
    MUST(link.b.post(reply));
    show_datagram(link.a);
  }
}

SCENARIO(ud_immediate_inline_and_empty) {
  const Link link{ud};
  const End& a = link.a;
  for (Request& request :
       std::vector{a.send(1).with_immediate(77), a.send(2).with_flags(IBV_SEND_INLINE),
                   a.send(3).with_list({})}) {
    MUST(link.b.receive(request.wr.wr_id));
    MUST(a.post(addressed(request, a, link.b)));
    show_datagram(link.b);
  }
}

SCENARIO(ud_header_in_own_piece) {
  const Link link{ud};
  MUST(link.b.receive_list(1, {link.b.piece(grh_size, 100), link.b.piece(8, 4)}));
  send_to_b(link);
  show_datagram(link.b);
  link.b.show_memory();
}

SCENARIO(ud_wrong_qkey) {
  const Link link{ud};
  MUST(link.b.receive(1));
  send_to_b(link, 8, qkey + 1);
  show_idle(link.b.received);
  send_to_b(link, 9);
  show_datagram(link.b);
}

SCENARIO(ud_high_bit_selects_own_qkey) {
  const Link link{ud};
  MUST(link.b.receive(1));
  send_to_b(link, 8, 0x8000'0000);
  send_to_b(link, 9);
  show_datagram(link.b);
}

SCENARIO(ud_without_receive) {
  const Link link{ud};
  send_to_b(link);
  show_idle(link.b.received);
  show_state(link.b.qp);
}

SCENARIO(ud_to_qp_in_init) {
  Link link{ud};
  MUST(move_to(link.b.qp, IBV_QPS_RESET));
  link.b.ready(IBV_QPS_INIT);
  MUST(link.b.receive(1));
  send_to_b(link);
  show_idle(link.b.received);
}

SCENARIO(ud_to_destroyed_qp) {
  const Link link{ud};
  const Request request = addressed(link.a.send(1), link.a, link.b);
  MUST(ibv_destroy_qp(link.b.qp));
  show_refusal_or_failure(link.a, request);
}

SCENARIO(ud_no_room_for_header) {
  const Link link{ud};
  MUST(link.b.receive(1, grh_size + 7));
  send_to_b(link);
  show_completion_if_any(link.b.received);
}

SCENARIO(ud_full_mtu) {
  const Link link{ud};
  MUST(link.b.receive(1, 8192));
  send_to_b(link, active_mtu(link.a));
  SHOW(take_completion(link.b.received).byte_len - active_mtu(link.a));
}

SCENARIO(ud_beyond_mtu) {
  const Link link{ud};
  MUST(link.b.receive(1, 8192));
  send_to_b(link, active_mtu(link.a) + 1);
  show_idle(link.b.received);
}

SCENARIO(ud_bad_local_key) {
  const Link link{ud};
  MUST(link.a.receive(3));
  const ibv_sge bad{link.a.at_offset().address, 8, bad_key};
  link.a.post_chain({addressed(link.a.send(1).with_list({bad}), link.a, link.b),
                     addressed(link.a.send(2), link.a, link.b)});
  show_completions(link.a.sent, 2);
  show_state(link.a.qp);
}

SCENARIO(ud_write) {
  const Link link{ud};
  show_refusal_or_failure(link.a, addressed(link.a.write(1, {}), link.a, link.b));
}

SCENARIO(ud_multicast_attachment) {
  End e{"e", ud};
  const End connected{"connected"};
  const ibv_gid group = gid_of("ff0e::1234");
  const ibv_gid other = gid_of("ff0e::5678");
  const ibv_gid unicast = gid_of(host6);
  e.ready();
  SEE(ibv_attach_mcast(connected.qp, &group, 0));
  SEE(ibv_attach_mcast(e.qp, &unicast, 0));
  SEE(ibv_attach_mcast(e.qp, &group, 0));
  SEE(ibv_attach_mcast(e.qp, &group, 0));
  SEE(ibv_destroy_qp(e.qp));
  SEE(ibv_detach_mcast(e.qp, &other, 0));
  SEE(ibv_detach_mcast(e.qp, &group, 0));
  SEE(ibv_detach_mcast(e.qp, &group, 0));
  SEE(ibv_destroy_qp(e.qp));
}

SCENARIO(uc_send_and_write) {
  const Link link{uc};
  MUST(link.b.receive(1, 3000));
  MUST(link.b.receive(2));
  link.a.post_chain(
      {link.a.send(3, 3000), link.a.write(4, link.b.at_offset(4000), 3000).with_immediate(77)});
  show_completions(link.a.sent, 2);
  show_completions(link.b.received, 2);
  link.b.show_memory(7004);
}

SCENARIO(uc_read) {
  const Link link{uc};
  show_refusal_or_failure(link.a, link.a.read(1, link.b.at_offset()));
}

SCENARIO(uc_atomic) {
  const Link link{uc};
  show_refusal_or_failure(link.a, link.a.fetch_add(1, link.b.at_offset()));
}

SCENARIO(uc_without_receive) {
  const Link link{uc};
  show_refusal_or_failure(link.a, link.a.send(1));
  show_idle(link.b.received);
  show_state(link.b.qp);
}

SCENARIO(uc_bad_remote_key) {
  const Link link{uc};
  MUST(link.b.receive(3, 8, 64));
  link.a.post_chain({link.a.write(1, {link.b.at_offset().address, bad_key}), link.a.send(2)});
  show_completions(link.a.sent, 2);
  show_completion(link.b.received);
  show_state(link.b.qp);
  link.b.show_memory();
}

SCENARIO(uc_wrong_sequence_number) {
  const Link link{uc, [](Link& l) { l.a.attr.sq_psn = 1000; }};
  MUST(link.b.receive(1));
  MUST(link.a.post(link.a.send(2)));
  show_completion(link.b.received);
}

SCENARIO(uc_to_destroyed_qp) {
  const Link link{uc};
  MUST(ibv_destroy_qp(link.b.qp));
  show_refusal_or_failure(link.a, link.a.send(1));
  show_state(link.a.qp);
}

}  // namespace
}  // namespace differential
