// Work that succeeds on a reliable connection.
#include <cstring>

#include "verbs_fixture.h"

namespace differential {
namespace {

constexpr unsigned signalled_inline = IBV_SEND_SIGNALED | IBV_SEND_INLINE;

void put(const End& end, std::string_view text, std::uint32_t offset = 0) {
  text.copy(end.memory + offset, text.size());
}

std::uint64_t& word(const End& end) { return *reinterpret_cast<std::uint64_t*>(end.memory); }

void show_both_completions(const Link& link) {
  show_completion(link.a.sent);
  show_completion(link.b.received);
}

SCENARIO(rc_send_sizes) {
  const Link link;
  for (const std::uint32_t size : {1, 3, 1023, 1024, 1025, 4096, 200'001}) {
    MUST(link.b.receive(1, memory_size));
    MUST(link.a.post(link.a.send(2, size)));
    show_both_completions(link);
    link.b.show_memory(size + 4);
  }
}

SCENARIO(rc_write_sizes) {
  const Link link;
  for (const std::uint32_t size : {1, 1024, 1025, 200'001}) {
    MUST(link.a.post(link.a.write(1, link.b.at_offset(5), size)));
    show_completion(link.a.sent);
    link.b.show_memory(size + 9);
  }
  show_idle(link.b.received);
}

SCENARIO(rc_read_sizes) {
  const Link link;
  for (const std::uint32_t size : {1, 1024, 1025, 200'001}) {
    MUST(link.a.post(link.a.read(1, link.b.at_offset(5), size)));
    show_completion(link.a.sent);
    link.a.show_memory(size + 4);
  }
}

SCENARIO(rc_smallest_mtu_over_ipv6) {
  const Link link{{}, [](Link& ends) {
                    for (End* end : {&ends.a, &ends.b}) {
                      end->attr.path_mtu = IBV_MTU_256;
                      end->attr.ah_attr = path_to_host(end->device, host6);
                    }
                  }};
  MUST(link.b.receive(1, 5000));
  MUST(link.a.post(link.a.send(2, 5000)));
  show_both_completions(link);
  link.b.show_memory(5004);
}

SCENARIO(rc_to_itself) {
  End e{"e"};
  e.ready();
  MUST(e.receive(1, 64, 64));
  MUST(e.post(e.send(2)));
  show_completion(e.sent);
  show_completion(e.received);
}

SCENARIO(rc_send_with_immediate) {
  const Link link;
  MUST(link.b.receive(1, 4096));
  MUST(link.a.post(link.a.send(2, 3000).with_immediate(77)));
  show_both_completions(link);
}

SCENARIO(rc_write_with_immediate) {
  const Link link;
  MUST(link.b.receive(1, 4));
  MUST(link.a.post(link.a.write(2, link.b.at_offset(8), 3000).with_immediate(77)));
  show_both_completions(link);
  link.b.show_memory(3012);
}

SCENARIO(rc_empty_send) {
  const Link link;
  MUST(link.b.receive_list(1, {}));
  MUST(link.a.post(link.a.send(2).with_list({})));
  show_both_completions(link);
  MUST(link.b.receive(3));
  MUST(link.a.post(link.a.send(4, 0).with_immediate(77)));
  show_both_completions(link);
}

SCENARIO(rc_empty_operations_need_no_key) {
  const Link link;
  const Remote nowhere{0, bad_key};
  MUST(link.b.receive_list(1, {}));
  link.a.post_chain({link.a.write(2, nowhere).with_list({}), link.a.read(3, nowhere).with_list({}),
                     link.a.write(4, nowhere).with_list({}).with_immediate(77)});
  show_completions(link.a.sent, 3);
  show_completion(link.b.received);
}

SCENARIO(rc_inline_is_copied_at_once) {
  const Link link;
  char text[] = "inline";
  const ibv_sge unregistered{reinterpret_cast<std::uintptr_t>(text), 6, bad_key};
  MUST(link.a.post(
      link.a.send(2).with_list({unregistered, unregistered}).with_flags(signalled_inline)));
  std::memset(text, '-', 6);
  MUST(link.b.receive(1));
  show_both_completions(link);
  link.b.show_memory();
}

SCENARIO(rc_inline_write) {
  const Link link;
  MUST(link.a.post(link.a.write(1, link.b.at_offset(), 64).with_flags(signalled_inline)));
  show_completion(link.a.sent);
  link.b.show_memory(68);
}

SCENARIO(rc_gather_and_scatter) {
  const Link link;
  const End& a = link.a;
  const End& b = link.b;
  put(a, "0123456789");
  MUST(b.receive_list(1, {b.piece(2, 12), b.piece(0, 20), b.piece(3, 6), b.piece(5, 0)}));
  MUST(a.post(a.send(2).with_list({a.piece(4, 6), a.piece(0, 1), a.piece(3, 0)})));
  show_both_completions(link);
  b.show_memory();
}

SCENARIO(rc_lists_across_packets) {
  const Link link;
  const End& a = link.a;
  std::memset(a.memory + 2000, 'c', 2000);
  MUST(a.post(a.write(1, link.b.at_offset())
                  .with_list({a.piece(1500, 2000), a.piece(700), a.piece(9, 2000)})));
  show_completion(a.sent);
  link.b.show_memory(2300);
  MUST(a.post(a.read(2, link.b.at_offset()).with_list({a.piece(1030, 9000), a.piece(1200, 5000)})));
  show_completion(a.sent);
  a.show_memory(5100, 5000);
}

SCENARIO(rc_fetch_and_add) {
  const Link link;
  word(link.b) = UINT64_MAX - 1;
  for (int id = 1; id <= 2; ++id) {
    MUST(link.a.post(link.a.fetch_add(id, link.b.at_offset(), 5)));
    show_completion(link.a.sent);
    say("fetched %#lx, left %#lx", word(link.a), word(link.b));
  }
}

SCENARIO(rc_compare_and_swap) {
  const Link link;
  word(link.b) = 0x0102030405060708;
  for (int id = 1; id <= 2; ++id) {
    MUST(link.a.post(link.a.compare_swap(id, link.b.at_offset(), 0x0102030405060708, id)));
    show_completion(link.a.sent);
    say("fetched %#lx, left %#lx", word(link.a), word(link.b));
  }
}

SCENARIO(rc_completions_keep_order) {
  const Link link;
  const End& a = link.a;
  const Remote far = link.b.at_offset(100'000);
  MUST(link.b.receive(9));
  a.post_chain({a.read(1, far, 50'000), a.write(2, link.b.at_offset(64)),
                a.fetch_add(3, link.b.at_offset(128)), a.send(4), a.read(5, far)});
  show_completions(a.sent, 5);
}

SCENARIO(rc_more_reads_than_depth) {
  const Link link;
  std::vector<Request> reads;
  for (int id = 1; id <= 10; ++id) reads.push_back(link.a.read(id, link.b.at_offset(), 2000));
  link.a.post_chain(reads);
  show_completions(link.a.sent, 10);
}

SCENARIO(rc_read_sees_earlier_write) {
  const Link link;
  const End& a = link.a;
  put(a, "written!");
  a.post_chain(
      {a.write(1, link.b.at_offset()), a.read(2, link.b.at_offset()).with_list({a.piece(8, 8)})});
  show_completions(a.sent, 2);
  a.show_memory();
}

SCENARIO(rc_fence_waits_for_read) {
  const Link link;
  const End& a = link.a;
  put(link.b, "fetched!");
  a.post_chain({a.read(1, link.b.at_offset()),
                a.write(2, link.b.at_offset(8)).with_flags(IBV_SEND_SIGNALED | IBV_SEND_FENCE)});
  show_completions(a.sent, 2);
  link.b.show_memory();
}

SCENARIO(rc_write_lands_before_later_send) {
  const Link link;
  MUST(link.b.receive(1, 8));
  link.a.post_chain({link.a.write(2, link.b.at_offset(8), 100'000), link.a.send(3)});
  show_completion(link.b.received);
  link.b.show_memory(100'012);
}

SCENARIO(rc_unsignalled) {
  const Link link;
  const Remote target = link.b.at_offset();
  link.a.post_chain({link.a.write(1, target).with_flags(0), link.a.read(2, target).with_flags(0),
                     link.a.write(3, target)});
  show_completion(link.a.sent);
  show_idle(link.a.sent);
}

SCENARIO(rc_signal_all) {
  const Link link{{.signal_all = true}};
  MUST(link.a.post(link.a.write(1, link.b.at_offset()).with_flags(0)));
  show_completion(link.a.sent);
}

SCENARIO(rc_region_at_chosen_address) {
  const Link link;
  const ibv_mr* mr = MUST(ibv_reg_mr_iova(link.b.pd, link.b.memory, 4096, 0x10000, full_access));
  MUST(link.a.post(link.a.write(1, {0x10004, mr->rkey})));
  show_completion(link.a.sent);
  link.b.show_memory();
}

SCENARIO(rc_waits_for_receive) {
  const Link link;
  link.a.post_chain({link.a.send(1), link.a.write(2, link.b.at_offset(64))});
  show_idle(link.a.sent);
  link.b.show_memory(8, 64);
  MUST(link.b.receive(3));
  show_completions(link.a.sent, 2);
  show_completion(link.b.received);
}

SCENARIO(rc_waits_for_peer_to_be_ready) {
  End a{"a"};
  End b{"b"};
  a.attr.dest_qp_num = b.qp->qp_num;
  b.attr.dest_qp_num = a.qp->qp_num;
  a.attr.timeout = 17;
  a.ready();
  b.ready(IBV_QPS_INIT);
  MUST(a.post(a.write(1, b.at_offset())));
  show_idle(a.sent);
  b.ready();
  show_completion(a.sent);
}

SCENARIO(rc_extended_posting) {
  Link link;
  End& a = link.a;
  ibv_qp_init_attr_ex init{.send_cq = a.sent,
                           .recv_cq = a.received,
                           .cap = {4, 4, 1, 1, 16},
                           .qp_type = IBV_QPT_RC,
                           .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
                           .pd = a.pd,
                           .send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_READ};
  SHOW(ibv_qp_to_qp_ex(a.qp) == nullptr);
  a.qp = MUST(ibv_create_qp_ex(a.device, &init));
  set_qp_name(a.qp->qp_num, "extended");
  a.attr.dest_qp_num = a.qp->qp_num;
  a.ready();
  ibv_qp_ex* qp = MUST(ibv_qp_to_qp_ex(a.qp));
  put(a, "abandonedkept", 64);
  const auto write_text = [&](std::uint64_t id, ibv_sge text) {
    ibv_wr_start(qp);
    qp->wr_id = id;
    qp->wr_flags = IBV_SEND_SIGNALED;
    ibv_wr_rdma_write(qp, a.mr->rkey, a.at_offset().address);
    ibv_wr_set_sge(qp, text.lkey, text.addr, text.length);
  };
  write_text(1, a.piece(9, 64));
  ibv_wr_abort(qp);
  write_text(2, a.piece(4, 73));
  SEE(ibv_wr_complete(qp));
  show_completion(a.sent);
  a.show_memory();
}

}  // namespace
}  // namespace differential
