// Completion queues and their channels.

#include "ibverbs/objects.h"

namespace verbena::ibverbs {

int CompletionQueue::poll(int most, ibv_wc* out, Time* times) try {
  int count = queue.poll(most, out, times);
  if (count == 0) {
    // With a channel, this thread may be about to sleep.
    if (!event_channel) queue.set_poller(engine::Progress::this_thread());
    if (!progress.poll()) {
      progress.found_nothing();
      return 0;
    }
    count = queue.poll(most, out, times);
  }
  if (count != 0) progress.found_work();
  return count;
} catch (const std::bad_alloc&) {
  return -report_failure("ibv_poll_cq", Error{ENOMEM});
}

Result<CompletionQueue*> create_cq(ibv_context* context, int depth, void* user,
                                   ibv_comp_channel* channel, int vector) {
  Context& owner = *TRY(checked(context));
  TRY(verbs::CompletionQueue::check_depth(depth));
  if (vector < 0 || vector >= context->num_comp_vectors) {
    return fail(EINVAL, "comp_vector is {}, and the device has {}", vector,
                context->num_comp_vectors);
  }
  CompletionChannel* events = channel != nullptr ? TRY(checked(channel)) : nullptr;
  auto* cq = new CompletionQueue{owner, depth, events};
  cq->context = context;
  cq->channel = channel;
  cq->cq_context = user;
  cq->cqe = cq->queue.depth();
  return cq;
}

namespace {

int poll_cq(ibv_cq* cq, int most, ibv_wc* out) { return ours(cq).poll(most, out, nullptr); }

int request_notification(ibv_cq* handle, int solicited_only) {
  return with_error_number("ibv_req_notify_cq", [&]() -> Result<> {
    CompletionQueue& cq = *TRY(checked(handle));
    cq.queue.request_notification(solicited_only != 0);
    if (cq.event_channel) cq.event_channel->events.signal().expect_event();
    return {};
  });
}

}  // namespace

void install_completion_calls(Context& context) {
  context.context.ops.poll_cq = poll_cq;
  context.context.ops.req_notify_cq = request_notification;
}

extern "C" {

ibv_comp_channel* ibv_create_comp_channel(ibv_context* context) {
  return with_pointer(__func__, [&]() -> Result<ibv_comp_channel*> {
    auto signal = TRY(engine::EventSignal::create(TRY(engine_of(context))->progress()));
    auto* channel = new CompletionChannel{std::move(signal)};
    channel->context = context;
    channel->fd = channel->events.signal().descriptor();
    return channel;
  });
}

int ibv_destroy_comp_channel(ibv_comp_channel* channel) {
  return with_error_number(__func__, [&]() -> Result<> {
    // As on the kernel's stack, a channel may outlive its context.
    if (channel == nullptr) return fail(EINVAL, "the channel is null");
    TRY(check_unused(ours(channel), "completion channel", "CQs"));
    delete &ours(channel);
    return {};
  });
}

ibv_cq* ibv_create_cq(ibv_context* context, int depth, void* user, ibv_comp_channel* channel,
                      int vector) {
  return with_pointer(__func__, [&] {
    return create_cq(context, depth, user, channel, vector).transform(ibv_cq_ex_to_cq);
  });
}

int ibv_resize_cq(ibv_cq* cq, int depth) {
  return with_error_number(__func__, [&]() -> Result<> {
    TRY(TRY(checked(cq))->queue.resize(depth));
    cq->cqe = ours(cq).queue.depth();
    return {};
  });
}

int ibv_destroy_cq(ibv_cq* handle) {
  return with_error_number(__func__, [&]() -> Result<> {
    CompletionQueue* cq = TRY(checked(handle));
    TRY(check_unused(cq->queue, "CQ", "QPs' queues"));
    cq->discard_events();
    cq->unacknowledged.wait("ibv_destroy_cq", "ibv_ack_cq_events");
    cq->async.retire("ibv_destroy_cq");
    delete cq;
    return {};
  });
}

int ibv_get_cq_event(ibv_comp_channel* channel, ibv_cq** cq, void** user) {
  return with_errno(__func__, [&]() -> Result<> {
    // Not `checked`: the channel may have outlived its context.
    TRY(not_null(channel, cq, user));
    return ours(channel).events.pop([&](CompletionQueue* source) {
      source->unacknowledged.add();
      *cq = ibv_cq_ex_to_cq(source);
      *user = source->cq_context;
    });
  });
}

void ibv_ack_cq_events(ibv_cq* cq, unsigned events) {
  if (cq != nullptr) ours(cq).unacknowledged.acknowledge(events);
}

}  // extern "C"
}  // namespace verbena::ibverbs
