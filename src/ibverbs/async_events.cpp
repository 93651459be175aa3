#include <thread>

#include "base/trace.h"
#include "ibverbs/objects.h"

namespace verbena::ibverbs {
namespace {

AsyncSource* source_of(const ibv_async_event& event) {
  switch (event.event_type) {
    case IBV_EVENT_CQ_ERR: return &ours(event.element.cq).async;
    case IBV_EVENT_SRQ_ERR:
    case IBV_EVENT_SRQ_LIMIT_REACHED: return &ours(event.element.srq).async;
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
    case IBV_EVENT_COMM_EST:
    case IBV_EVENT_SQ_DRAINED:
    case IBV_EVENT_PATH_MIG:
    case IBV_EVENT_PATH_MIG_ERR:
    case IBV_EVENT_QP_LAST_WQE_REACHED: return &ours(event.element.qp).async;
    default: return nullptr;
  }
}

}  // namespace

void Unacknowledged::acknowledge(unsigned events) { count_ -= static_cast<int>(events); }

// It polls, because the acknowledging thread could not wake it without touching a freed object.
void Unacknowledged::wait(const char* call, const char* acknowledging_call) {
  const int pending = count_;
  if (pending <= 0) return;
  VERBENA_TRACE(trace::Topic::call, "{} is waiting for {} unacknowledged event{}; call {} for each",
                call, pending, pending == 1 ? "" : "s", acknowledging_call);
  for (Duration pause = 10us; count_ > 0; pause = std::min<Duration>(pause * 2, 20ms)) {
    std::this_thread::sleep_for(pause);
  }
}

void AsyncSource::discard_events() {
  if (raised_) context_.events.discard([this](const auto& event) { return event.source == this; });
}

void AsyncSource::retire(const char* call) {
  discard_events();
  unacknowledged.wait(call, "ibv_ack_async_event");
}

extern "C" {

int ibv_get_async_event(ibv_context* context, ibv_async_event* event) {
  return with_errno(__func__, [&]() -> Result<> {
    TRY(not_null(event));
    return TRY(checked(context))->events.pop([&](const Context::Event& next) {
      *event = next.event;
      if (next.source != nullptr) next.source->unacknowledged.add();
    });
  });
}

void ibv_ack_async_event(ibv_async_event* event) {
  if (event == nullptr) return;
  if (AsyncSource* source = source_of(*event)) source->unacknowledged.acknowledge(1);
}

}  // extern "C"
}  // namespace verbena::ibverbs
