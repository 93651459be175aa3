// Completion queues, their channels, and shared receive queues.
#include <fcntl.h>

#include "interrupt.h"

#include "verbs_fixture.h"

namespace differential {
namespace {

constexpr EndOptions notifying{.completion_channel = true};
constexpr EndOptions sharing{.shared_receive_queue = true};

// Returns once the receive's completion is in b's queue.
void deliver(const Link& link, std::uint64_t id, unsigned flags = 0) {
  MUST(link.b.receive(id));
  MUST(link.a.post(link.a.send(id).with_flags(IBV_SEND_SIGNALED | flags)));
  take_completion(link.a.sent);
  MUST(link.a.post(link.a.read(id, link.b.at_offset())));
  take_completion(link.a.sent);
}

int get_notification(const End& end, ibv_cq** cq = nullptr) {
  ibv_cq* notified = nullptr;
  void* context = nullptr;
  const int result = ibv_get_cq_event(end.channel, &notified, &context);
  if (result == 0 && context != notified->cq_context) say("the context is not the CQ's");
  if (cq) *cq = notified;
  return result;
}

void show_notification(const End& end) {
  if (!readable(end.channel->fd)) give_up("no notification");
  ibv_cq* cq = nullptr;
  MUST(get_notification(end, &cq));
  say("notified: %s", name_of(cq).c_str());
  ibv_ack_cq_events(cq, 1);
}

void show_no_notification(const End& end) {
  say("%s", readable(end.channel->fd, moment_ms) ? "notified" : "not notified");
}

SCENARIO(cq_sizes) {
  ibv_context* device = open_device();
  SEE(ibv_create_cq(device, 0, nullptr, nullptr, 0));
  SEE(ibv_create_cq(device, -1, nullptr, nullptr, 0));
  SEE(ibv_create_cq(device, limits_of(device).max_cqe + 1, nullptr, nullptr, 0));
  SEE(ibv_create_cq(device, 1, nullptr, nullptr, device->num_comp_vectors));
  SEE(ibv_create_cq(device, 1, nullptr, nullptr, -1));
  SHOW(ibv_create_cq(device, 100, nullptr, nullptr, 0)->cqe >= 100);
}

SCENARIO(cq_polls_in_batches) {
  const Link link;
  for (int id = 1; id <= 3; ++id) deliver(link, id);
  ibv_wc wc[4];
  SHOW(ibv_poll_cq(link.b.received, 0, wc));
  SHOW(ibv_poll_cq(link.b.received, 2, wc));
  SHOW(wc[1].wr_id);
  SHOW(ibv_poll_cq(link.b.received, 4, wc));
  SHOW(ibv_poll_cq(link.b.received, 4, wc));
}

SCENARIO(cq_resize) {
  const Link link;
  for (int id = 1; id <= 3; ++id) deliver(link, id);
  SEE(ibv_resize_cq(link.b.received, 2));
  SEE(ibv_resize_cq(link.b.received, 0));
  SEE(ibv_resize_cq(link.b.received, 1000));
  SHOW(link.b.received->cqe >= 1000);
  show_completions(link.b.received, 3);
}

SCENARIO(cq_overrun) {
  const Link link{{.completions = 2}};
  for (int id = 0; id <= link.b.received->cqe; ++id) {
    MUST(link.b.receive(id));
    MUST(link.a.post(link.a.send(id).with_flags(0)));
  }
  show_async_event(link.b.device);
}

SCENARIO(cq_keeps_completions_of_qp_in_error) {
  const Link link;
  deliver(link, 1);
  MUST(link.b.receive(2));
  MUST(move_to(link.b.qp, IBV_QPS_ERR));
  show_completions(link.b.received, 2);
}

SCENARIO(cq_after_its_qp_is_destroyed) {
  const Link link;
  deliver(link, 1);
  MUST(ibv_destroy_qp(link.b.qp));
  show_idle(link.b.received);
}

SCENARIO(cq_extended_polling) {
  End e{"e"};
  ibv_cq_init_attr_ex cq_attr{.cqe = 4,
                              .wc_flags = IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_QP_NUM};
  ibv_cq_ex* cq = MUST(ibv_create_cq_ex(e.device, &cq_attr));
  ibv_qp_init_attr init{.send_cq = e.sent,
                        .recv_cq = ibv_cq_ex_to_cq(cq),
                        .cap = {2, 2, 1, 1, 0},
                        .qp_type = IBV_QPT_RC};
  e.qp = MUST(ibv_create_qp(e.pd, &init));
  e.attr.dest_qp_num = e.qp->qp_num;
  e.ready();
  ibv_poll_cq_attr poll_attr{};
  SEE(ibv_start_poll(cq, &poll_attr));
  MUST(e.receive(1, 64, 64));
  MUST(e.post(e.send(2)));
  take_completion(e.sent);
  while (ibv_start_poll(cq, &poll_attr) == ENOENT) pause_ms(1);
  say("#%lu status=%d opcode=%d bytes=%u", cq->wr_id, cq->status, ibv_wc_read_opcode(cq),
      ibv_wc_read_byte_len(cq));
  SHOW(ibv_wc_read_qp_num(cq) == e.qp->qp_num);
  SEE(ibv_next_poll(cq));
}

SCENARIO(notify_cq_once_for_each_arming) {
  const Link link{notifying};
  deliver(link, 1);
  show_no_notification(link.b);
  take_completion(link.b.received);
  SEE(ibv_req_notify_cq(link.b.received, 0));
  SEE(ibv_req_notify_cq(link.b.received, 0));
  deliver(link, 2);
  deliver(link, 3);
  show_notification(link.b);
  show_no_notification(link.b);
}

SCENARIO(notify_cq_ignores_earlier_completions) {
  const Link link{notifying};
  deliver(link, 1);
  MUST(ibv_req_notify_cq(link.b.received, 0));
  show_no_notification(link.b);
}

SCENARIO(notify_cq_queues_events) {
  const Link link{notifying};
  for (int id = 1; id <= 2; ++id) {
    MUST(ibv_req_notify_cq(link.b.received, 0));
    deliver(link, id);
  }
  MUST(ibv_req_notify_cq(link.b.sent, 0));
  MUST(link.b.post(link.b.write(3, link.a.at_offset())));
  for (int i = 0; i < 3; ++i) show_notification(link.b);
  show_no_notification(link.b);
}

SCENARIO(notify_cq_solicited_only) {
  const Link link{notifying};
  MUST(ibv_req_notify_cq(link.b.received, 1));
  MUST(ibv_req_notify_cq(link.a.sent, 1));
  deliver(link, 1);
  show_no_notification(link.b);
  deliver(link, 2, IBV_SEND_SOLICITED);
  show_notification(link.b);
  show_no_notification(link.a);
}

SCENARIO(notify_cq_solicited_includes_errors) {
  const Link link{notifying};
  MUST(link.b.receive(1));
  MUST(ibv_req_notify_cq(link.b.received, 1));
  MUST(move_to(link.b.qp, IBV_QPS_ERR));
  show_completion(link.b.received);
  show_no_notification(link.b);
}

SCENARIO(notify_cq_wider_arming_wins) {
  const Link link{notifying};
  MUST(ibv_req_notify_cq(link.b.received, 0));
  MUST(ibv_req_notify_cq(link.b.received, 1));
  deliver(link, 1);
  show_notification(link.b);
}

SCENARIO(notify_cq_without_channel) {
  const Link link;
  SEE(ibv_req_notify_cq(link.b.received, 0));
  deliver(link, 1);
  show_completion(link.b.received);
}

SCENARIO(notify_cq_nonblocking) {
  const End e{"e", notifying};
  SHOW(fcntl(e.channel->fd, F_GETFD) == FD_CLOEXEC);
  set_nonblocking(e.channel->fd);
  SEE(get_notification(e));
}

SCENARIO(notify_cq_wakes_blocked_thread) {
  const Link link{notifying};
  MUST(ibv_req_notify_cq(link.b.received, 0));
  observe_blocking(
      "ibv_get_cq_event",
      [&] {
        const Interruptions signals{SA_RESTART};
        return get_notification(link.b);
      },
      [&] { deliver(link, 1); });
}

SCENARIO(signal_interrupts_verbs_events) {
  const End e{"e", notifying};
  const Interruptions signals{0};
  SEE(get_notification(e));
  ibv_async_event event{};
  SEE(ibv_get_async_event(e.device, &event));
}

SCENARIO(cancel_thread_in_verbs_events) {
  const Link link{notifying};
  ibv_async_event event{};
  show_cancellation([&] { get_notification(link.b); });
  show_cancellation([&] { ibv_get_async_event(link.b.device, &event); });
  MUST(ibv_req_notify_cq(link.b.received, 0));
  deliver(link, 1);
  show_notification(link.b);
}

// Leaves a notification queued for b's receive CQ, which no QP uses any more.
void notify_and_retire(const Link& link) {
  MUST(ibv_req_notify_cq(link.b.received, 0));
  deliver(link, 1);
  SHOW(readable(link.b.channel->fd));
  MUST(ibv_destroy_qp(link.b.qp));
}

SCENARIO(destroy_cq_waits_for_acknowledgement) {
  const Link link{notifying};
  notify_and_retire(link);
  MUST(get_notification(link.b));
  observe_blocking(
      "ibv_destroy_cq", [&] { return ibv_destroy_cq(link.b.received); },
      [&] { ibv_ack_cq_events(link.b.received, 1); });
}

SCENARIO(destroy_cq_withdraws_notification) {
  const Link link{notifying};
  notify_and_retire(link);
  SEE(ibv_destroy_cq(link.b.received));
  show_no_notification(link.b);
}

int set_limit(const End& end, std::uint32_t limit) {
  ibv_srq_attr attr{.srq_limit = limit};
  return ibv_modify_srq(end.srq, &attr, IBV_SRQ_LIMIT);
}

ibv_srq_attr query(ibv_srq* srq) {
  ibv_srq_attr attr{};
  MUST(ibv_query_srq(srq, &attr));
  return attr;
}

// Leaves a limit event queued for b's shared queue.
void cross_limit(const Link& link) {
  MUST(link.b.receive(1));
  MUST(set_limit(link.b, 3));
  deliver(link, 2);
  SHOW(readable(link.b.device->async_fd));
}

SCENARIO(srq_sizes) {
  const End e{"e"};
  const ibv_device_attr limits = limits_of(e.device);
  const auto create = [&](std::uint32_t requests, std::uint32_t pieces) {
    ibv_srq_init_attr init{.attr = {.max_wr = requests, .max_sge = pieces}};
    return ibv_create_srq(e.pd, &init);
  };
  SEE(create(0, 1));
  SEE(create(limits.max_srq_wr + 1, 1));
  SEE(create(1, limits.max_srq_sge + 1));
  const ibv_srq_attr attr = query(create(5, 2));
  SHOW(attr.max_wr >= 5 && attr.max_sge >= 2);
  SHOW(attr.srq_limit);
}

SCENARIO(srq_full) {
  const End e{"e", sharing};
  const ibv_srq_attr attr = query(e.srq);
  SEE(e.receive_list(0, std::vector<ibv_sge>(attr.max_sge + 1, e.piece())));
  for (std::uint32_t id = 0; id < attr.max_wr; ++id) MUST(e.receive(id));
  SEE(e.receive(0));
}

SCENARIO(srq_serves_two_qps) {
  const Link link{sharing};
  End c = link.b;
  ibv_qp_init_attr init{.send_cq = c.sent,
                        .recv_cq = c.received,
                        .srq = c.srq,
                        .cap = {1, 0, 1, 0, 0},
                        .qp_type = IBV_QPT_RC};
  c.qp = MUST(ibv_create_qp(c.pd, &init));
  set_qp_name(c.qp->qp_num, "c");
  c.attr.dest_qp_num = c.qp->qp_num;
  c.ready();
  for (int id = 1; id <= 3; ++id) MUST(link.b.receive(id));
  for (const End* sender : {&link.a, static_cast<const End*>(&c), &link.a}) {
    MUST(sender->post(sender->send(9)));
    show_completion(link.b.received);
  }
}

SCENARIO(srq_for_datagrams) {
  End e{"e", {.type = IBV_QPT_UD, .shared_receive_queue = true}};
  e.ready();
  MUST(e.receive(1, 64, 64));
  Request request = e.send(2);
  request.wr.wr.ud = {MUST(ibv_create_ah(e.pd, &e.attr.ah_attr)), e.qp->qp_num, qkey};
  MUST(e.post(request));
  show_completion(e.received);
}

SCENARIO(srq_forbids_posting_to_qp) {
  Link link{sharing};
  link.b.srq = nullptr;
  SEE(link.b.receive(1));
}

SCENARIO(srq_empty) {
  const Link link{sharing, [](Link& l) { l.a.attr.rnr_retry = 0; }};
  MUST(link.a.post(link.a.send(1)));
  show_completion(link.a.sent);
}

SCENARIO(srq_limit) {
  const Link link{sharing};
  const auto consume = [&] {
    MUST(link.a.post(link.a.send(9)));
    take_completion(link.b.received);
  };
  for (int id = 1; id <= 4; ++id) MUST(link.b.receive(id));
  SEE(set_limit(link.b, query(link.b.srq).max_wr + 1));
  SEE(set_limit(link.b, 3));
  SHOW(query(link.b.srq).srq_limit);
  consume();
  show_async_idle(link.b.device);
  consume();
  show_async_event(link.b.device);
  SHOW(query(link.b.srq).srq_limit);
  consume();
  show_async_idle(link.b.device);
}

SCENARIO(srq_keeps_receives_of_failed_qp) {
  Link link{sharing};
  MUST(link.b.receive(1));
  MUST(move_to(link.b.qp, IBV_QPS_ERR));
  show_async_event(link.b.device);
  show_idle(link.b.received);
  MUST(move_to(link.b.qp, IBV_QPS_RESET));
  link.b.ready();
  MUST(link.a.post(link.a.send(2)));
  show_completion(link.b.received);
}

SCENARIO(destroy_srq_waits_for_acknowledgement) {
  const Link link{sharing};
  cross_limit(link);
  ibv_async_event event{};
  MUST(ibv_get_async_event(link.b.device, &event));
  MUST(ibv_destroy_qp(link.b.qp));
  observe_blocking(
      "ibv_destroy_srq", [&] { return ibv_destroy_srq(link.b.srq); },
      [&] { ibv_ack_async_event(&event); });
}

SCENARIO(destroy_srq_withdraws_event) {
  const Link link{sharing};
  cross_limit(link);
  MUST(ibv_destroy_qp(link.b.qp));
  SEE(ibv_destroy_srq(link.b.srq));
  show_async_idle(link.b.device);
}

}  // namespace
}  // namespace differential
