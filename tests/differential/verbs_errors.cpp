// Work that fails on a reliable connection, and what becomes of each end.
#include "verbs_fixture.h"

namespace differential {
namespace {

using MakeRequest = std::function<Request(Link&)>;

void impatient(Link& link) {
  link.a.attr.timeout = 10;
  link.a.attr.retry_cnt = 1;
}

// Posts a faulty request with a sound one behind it, and prints how the requester ends up.
void show_requester(Link& link, Request faulty) {
  MUST(link.a.receive(3));
  link.a.post_chain({std::move(faulty), link.a.write(2, link.b.at_offset(8))});
  show_completions(link.a.sent, 2);
  show_completion(link.a.received);
  show_state(link.a.qp);
}

// A fault that the requester finds: the responder must notice nothing.
void show_local_fault(const MakeRequest& make) {
  Link link;
  MUST(link.b.receive(4));
  show_requester(link, make(link));
  show_idle(link.b.received);
  show_state(link.b.qp);
  link.b.show_memory(8);
}

// A fault that the responder finds in a request that consumes no receive.
void show_remote_fault(const MakeRequest& make, const std::function<void(Link&)>& adjust = {}) {
  Link link{{}, adjust};
  MUST(link.b.receive(4));
  show_requester(link, make(link));
  show_state_after_error(link.b.qp);
  show_completion(link.b.received);
  show_async_idle(link.b.device);
  link.b.show_memory();
}

void show_receive_fault(const std::function<ibv_sge(End&)>& make, std::uint32_t length = 8) {
  Link link;
  MUST(link.b.receive_list(4, {make(link.b)}));
  MUST(link.b.receive(5));
  show_requester(link, link.a.send(1, length));
  show_completions(link.b.received, 2);
  show_state(link.b.qp);
}

Remote through(const ibv_mr* mr, std::int64_t offset = 0) {
  return {reinterpret_cast<std::uintptr_t>(mr->addr) + offset, mr->rkey};
}

ibv_sge piece_of(const ibv_mr* mr, std::uint32_t length = 8) {
  return {through(mr).address, length, mr->lkey};
}

ibv_sge with_bad_key(const End& end) { return {end.at_offset().address, 8, bad_key}; }

ibv_mr* in_other_domain(const End& end) {
  return MUST(ibv_reg_mr(MUST(ibv_alloc_pd(end.device)), end.memory, 64, full_access));
}

SCENARIO(local_bad_key) {
  show_local_fault([](Link& l) { return l.a.send(1).with_list({with_bad_key(l.a)}); });
}

SCENARIO(local_bad_key_unsignalled) {
  show_local_fault([](Link& l) {
    return l.a.write(1, l.b.at_offset()).with_list({l.a.piece(), with_bad_key(l.a)}).with_flags(0);
  });
}

SCENARIO(local_deregistered_key) {
  show_local_fault([](Link& l) {
    ibv_mr* mr = l.a.region(full_access);
    const ibv_sge stale = piece_of(mr);
    MUST(ibv_dereg_mr(mr));
    return l.a.send(1).with_list({stale});
  });
}

SCENARIO(local_out_of_bounds) {
  show_local_fault([](Link& l) { return l.a.send(1).with_list({piece_of(l.a.region(0, 7))}); });
}

SCENARIO(local_other_domain) {
  show_local_fault([](Link& l) { return l.a.send(1).with_list({piece_of(in_other_domain(l.a))}); });
}

SCENARIO(local_read_into_unwritable_region) {
  Link link;
  MUST(link.a.post(link.a.read(1, link.b.at_offset()).with_list({piece_of(link.a.region(0))})));
  show_completion(link.a.sent);
  show_state_after_error(link.a.qp);
  link.a.show_memory();
}

SCENARIO(local_atomic_result_with_bad_key) {
  Link link;
  MUST(link.a.post(link.a.fetch_add(1, link.b.at_offset()).with_list({with_bad_key(link.a)})));
  show_completion(link.a.sent);
  show_state_after_error(link.a.qp);
}

SCENARIO(local_fault_spares_earlier_requests) {
  const Link link;
  const End& a = link.a;
  a.post_chain({a.write(1, link.b.at_offset()), a.send(2).with_list({with_bad_key(a)}), a.send(3)});
  show_completions(a.sent, 3);
  link.b.show_memory();
}

SCENARIO(remote_write_bad_key) {
  show_remote_fault([](Link& l) { return l.a.write(1, {l.b.at_offset().address, bad_key}); });
}

SCENARIO(remote_read_bad_key) {
  show_remote_fault([](Link& l) { return l.a.read(1, {l.b.at_offset().address, bad_key}); });
}

SCENARIO(remote_atomic_bad_key) {
  show_remote_fault([](Link& l) { return l.a.fetch_add(1, {l.b.at_offset().address, bad_key}); });
}

SCENARIO(remote_deregistered_key) {
  show_remote_fault([](Link& l) {
    ibv_mr* mr = l.b.region(full_access);
    const Remote stale = through(mr);
    MUST(ibv_dereg_mr(mr));
    l.b.region(full_access);
    return l.a.write(1, stale);
  });
}

SCENARIO(remote_write_past_end) {
  show_remote_fault(
      [](Link& l) { return l.a.write(1, through(l.b.region(full_access, 4000)), 4001); });
}

SCENARIO(remote_read_before_start) {
  show_remote_fault([](Link& l) { return l.a.read(1, through(l.b.mr, -1)); });
}

SCENARIO(remote_address_wraps) {
  show_remote_fault([](Link& l) { return l.a.read(1, {UINT64_MAX - 3, l.b.mr->rkey}); });
}

SCENARIO(remote_other_domain) {
  show_remote_fault([](Link& l) { return l.a.write(1, through(in_other_domain(l.b))); });
}

SCENARIO(remote_region_forbids_write) {
  show_remote_fault([](Link& l) {
    return l.a.write(1, through(l.b.region(full_access & ~IBV_ACCESS_REMOTE_WRITE)));
  });
}

SCENARIO(remote_region_forbids_read) {
  show_remote_fault([](Link& l) {
    return l.a.read(1, through(l.b.region(full_access & ~IBV_ACCESS_REMOTE_READ)));
  });
}

SCENARIO(remote_region_forbids_atomic) {
  show_remote_fault([](Link& l) {
    return l.a.fetch_add(1, through(l.b.region(full_access & ~IBV_ACCESS_REMOTE_ATOMIC)));
  });
}

std::function<void(Link&)> forbid(int access) {
  return [=](Link& link) { link.b.attr.qp_access_flags &= ~access; };
}

SCENARIO(remote_qp_forbids_write) {
  show_remote_fault([](Link& l) { return l.a.write(1, l.b.at_offset()); },
                    forbid(IBV_ACCESS_REMOTE_WRITE));
}

SCENARIO(remote_qp_forbids_read) {
  show_remote_fault([](Link& l) { return l.a.read(1, l.b.at_offset()); },
                    forbid(IBV_ACCESS_REMOTE_READ));
}

SCENARIO(remote_qp_forbids_atomic) {
  show_remote_fault([](Link& l) { return l.a.fetch_add(1, l.b.at_offset()); },
                    forbid(IBV_ACCESS_REMOTE_ATOMIC));
}

SCENARIO(remote_no_responder_resources) {
  show_remote_fault([](Link& l) { return l.a.read(1, l.b.at_offset()); },
                    [](Link& l) { l.b.attr.max_dest_rd_atomic = 0; });
}

SCENARIO(remote_misaligned_atomic) {
  const Link link;
  if (SEE(link.a.post(link.a.fetch_add(1, link.b.at_offset(4)))) == 0) show_completion(link.a.sent);
  link.b.show_memory();
}

SCENARIO(remote_write_with_immediate_bad_key) {
  Link link;
  MUST(link.b.receive(4));
  show_requester(link, link.a.write(1, {link.b.at_offset().address, bad_key}).with_immediate(77));
  show_completion(link.b.received);
}

SCENARIO(receive_too_short) {
  show_receive_fault([](End& b) { return b.piece(7); });
}

SCENARIO(receive_too_short_for_last_packet) {
  show_receive_fault([](End& b) { return b.piece(2999); }, 3000);
}

SCENARIO(receive_bad_key) { show_receive_fault(with_bad_key); }

SCENARIO(receive_out_of_bounds) {
  show_receive_fault([](End& b) { return piece_of(b.region(full_access, 7)); });
}

SCENARIO(receive_into_unwritable_region) {
  show_receive_fault([](End& b) { return piece_of(b.region(0)); });
}

SCENARIO(receive_other_domain) {
  show_receive_fault([](End& b) { return piece_of(in_other_domain(b)); });
}

void show_not_ready(std::uint8_t retries, const MakeRequest& make) {
  Link link{{}, [=](Link& l) { l.a.attr.rnr_retry = retries; }};
  show_requester(link, make(link));
  show_state(link.b.qp);
}

SCENARIO(rnr_without_retries) {
  show_not_ready(0, [](Link& l) { return l.a.send(1); });
}

SCENARIO(rnr_retries_exceeded) {
  show_not_ready(3, [](Link& l) { return l.a.send(1, 3000); });
}

SCENARIO(rnr_for_write_with_immediate) {
  show_not_ready(1, [](Link& l) { return l.a.write(1, l.b.at_offset()).with_immediate(77); });
}

void show_silence(const std::function<void(End&)>& silence) {
  Link link{{}, impatient};
  const Request request = link.a.write(1, link.b.at_offset());
  silence(link.b);
  show_requester(link, request);
  say("target: %s", describe_bytes(link.b.memory, 16).c_str());
}

SCENARIO(retry_exceeded_peer_destroyed) {
  show_silence([](End& b) { MUST(ibv_destroy_qp(b.qp)); });
}

SCENARIO(retry_exceeded_peer_in_error) {
  show_silence([](End& b) { MUST(move_to(b.qp, IBV_QPS_ERR)); });
}

SCENARIO(retry_exceeded_peer_reset) {
  show_silence([](End& b) { MUST(move_to(b.qp, IBV_QPS_RESET)); });
}

SCENARIO(retry_exceeded_peer_of_other_type) {
  End datagram{"datagram", {.type = IBV_QPT_UD}};
  datagram.ready();
  Link link{{}, [&](Link& l) {
              impatient(l);
              l.a.attr.dest_qp_num = datagram.qp->qp_num;
            }};
  show_requester(link, link.a.send(1));
}

SCENARIO(retry_exceeded_wrong_sequence_number) {
  Link link{{}, [](Link& l) {
              impatient(l);
              l.a.attr.sq_psn = 1000;
            }};
  show_requester(link, link.a.write(1, link.b.at_offset()));
  link.b.show_memory();
}

}  // namespace
}  // namespace differential
