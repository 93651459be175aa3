#pragma once

// Each object that a program holds is its C struct, with ours behind it.

#include <infiniband/verbs.h>

#include "base/abi.h"
#include "engine/engine.h"
#include "ibverbs/event_queue.h"
#include "ibverbs/inventory.h"

namespace verbena::ibverbs {

class AsyncSource;
struct CompletionQueue;

struct Context final : verbs_context, verbs::Observer {
  struct Event {
    ibv_async_event event;
    /// Null for the port's events.
    AsyncSource* source;
  };

  Context(engine::Engine& owner, std::unique_ptr<engine::EventSignal> signal)
      : verbs_context{}, engine(owner), events(std::move(signal)) {}
  void on_event(ibv_event_type type) override {
    events.push({{.element = {.port_num = verbs::limits::port}, .event_type = type}, nullptr});
  }

  engine::Engine& engine;
  EventQueue<Event> events;
  Inventory inventory;
};

inline Context& context_of(ibv_context* context) {
  return static_cast<Context&>(*verbs_get_ctx(context));
}

/// Counts the events that the program has been given and has not acknowledged. Destroying their
/// object waits for that, so an event in the program's hands never points to freed memory.
class Unacknowledged {
 public:
  void add() { ++count_; }
  void acknowledge(unsigned events);
  void wait(const char* call, const char* acknowledging_call);

 private:
  std::atomic<int> count_{0};
};

/// The part of a CQ, QP or SRQ that raises its asynchronous events.
class AsyncSource {
 public:
  using Element = decltype(ibv_async_event::element);

  AsyncSource(Context& context, Element element) : context_(context), element_(element) {}
  void raise(ibv_event_type type) {
    raised_ = true;
    context_.events.push({{element_, type}, this});
  }
  /// Before the object is destroyed by `call`.
  void retire(const char* call);

  Unacknowledged unacknowledged;

 private:
  Context& context_;
  Element element_;
  bool raised_ = false;
};

struct ProtectionDomain final : ibv_pd, Owned {
  explicit ProtectionDomain(Context& owner)
      : ibv_pd{.context = &owner.context}, Owned(owner.inventory, Kind::domain) {}

  verbs::Domain domain;
};

struct AddressHandle final : verbs::AddressHandle, Owned {
  AddressHandle(Context& owner, const verbs::AddressHandle& made)
      : verbs::AddressHandle(made), Owned(owner.inventory, Kind::address) {}
};

struct MemoryRegion final : ibv_mr, Owned {
  explicit MemoryRegion(Context& owner) : ibv_mr{}, Owned(owner.inventory, Kind::region) {}
  ~MemoryRegion() override {
    if (context != nullptr) context_of(context).engine.device().deregister(region);
  }

  verbs::Region region;
};

struct CompletionChannel : ibv_comp_channel, verbs::Shared {
  explicit CompletionChannel(std::unique_ptr<engine::EventSignal> signal)
      : ibv_comp_channel{}, events(std::move(signal)) {}

  EventQueue<CompletionQueue*> events;
};

struct CompletionQueue final : ibv_cq, Owned, verbs::CompletionQueue::Observer {
  CompletionQueue(Context& owner, int depth, CompletionChannel* events)
      : ibv_cq{},
        Owned(owner.inventory, Kind::completions),
        progress(owner.engine.progress()),
        queue(depth, owner.engine.device().next_lane(), *this),
        event_channel(events),
        async(owner, {.cq = this}) {}
  void on_event(ibv_event_type type) override { async.raise(type); }
  ~CompletionQueue() override { discard_events(); }
  void discard_events() {
    if (event_channel)
      event_channel->events.discard([this](auto* source) { return source == this; });
  }
  void on_notify() override {
    if (event_channel) event_channel->events.push(this);
  }

  engine::Progress& progress;
  verbs::CompletionQueue queue;
  verbs::Use<CompletionChannel> event_channel;
  Unacknowledged unacknowledged;
  AsyncSource async;
};

struct SharedReceiveQueue final : ibv_srq, Owned, verbs::Observer {
  SharedReceiveQueue(Context& owner, verbs::Domain& domain, const ibv_srq_attr& attributes)
      : ibv_srq{},
        Owned(owner.inventory, Kind::shared_queue),
        queue(domain, attributes, *this),
        async(owner, {.srq = this}) {}
  void on_event(ibv_event_type type) override { async.raise(type); }

  verbs::SharedReceiveQueue queue;
  AsyncSource async;
};

struct QueuePair final : ibv_qp, Owned, verbs::Observer {
  explicit QueuePair(Context& owner)
      : ibv_qp{}, Owned(owner.inventory, Kind::queue_pair), async(owner, {.qp = this}) {}
  ~QueuePair() override {
    if (shared != nullptr && !withdrawn) context_of(context).engine.device().withdraw(*shared);
  }
  void on_event(ibv_event_type type) override { async.raise(type); }

  std::unique_ptr<engine::Qp> shared;
  bool withdrawn = false;
  AsyncSource async;
};

inline Context& ours(ibv_context* handle) { return context_of(handle); }
inline ProtectionDomain& ours(ibv_pd* handle) { return static_cast<ProtectionDomain&>(*handle); }
inline MemoryRegion& ours(ibv_mr* handle) { return static_cast<MemoryRegion&>(*handle); }
inline CompletionQueue& ours(ibv_cq* handle) { return static_cast<CompletionQueue&>(*handle); }
inline QueuePair& ours(ibv_qp* handle) { return static_cast<QueuePair&>(*handle); }
inline auto& ours(ibv_srq* handle) { return static_cast<SharedReceiveQueue&>(*handle); }
inline auto& ours(ibv_ah* handle) { return static_cast<AddressHandle&>(*handle); }
inline auto& ours(ibv_comp_channel* handle) { return static_cast<CompletionChannel&>(*handle); }

/// Fails for a null handle, and for one that a forked child has inherited.
template <class Handle>
Result<engine::Engine*> engine_of(Handle* handle) {
  if (handle == nullptr) [[unlikely]]
    return fail(EINVAL, "a handle is null");
  ibv_context* context = nullptr;
  if constexpr (std::is_same_v<Handle, ibv_context>) {
    context = handle;
  } else {
    context = handle->context;
  }
  engine::Engine& engine = context_of(context).engine;
  if (engine.abandoned()) [[unlikely]]
    return fail(EACCES, "the object belongs to the parent process; open the device again");
  return &engine;
}

/// Our object behind a handle that `engine_of` accepts.
template <class Handle>
auto checked(Handle* handle) -> Result<std::remove_reference_t<decltype(ours(handle))>*> {
  TRY(engine_of(handle));
  return &ours(handle);
}

/// For the other pointer arguments.
template <class... Pointers>
Result<> not_null(Pointers... pointers) {
  if (((pointers == nullptr) || ...)) return fail(EINVAL, "an argument is null");
  return {};
}

inline Result<> check_unused(const verbs::Shared& object, const char* what, const char* users) {
  if (object.users() == 0) return {};
  return fail(EBUSY, "the {} is still used by {} ({})", what, users, object.users());
}

/// Posts a list of work requests, and points `bad` at the first that is refused.
template <class Request, class Post>
Result<> post_each(Request* request, Request** bad, Post post) {
  for (; request != nullptr; request = request->next) {
    Result<> posted = post(*request);
    if (posted) [[likely]]
      continue;
    if (bad != nullptr) *bad = request;
    return posted;
  }
  return {};
}

/// Each file puts its part of the context's function tables in place.
void install_device_calls(Context& context);
void install_completion_calls(Context& context);
void install_queue_pair_calls(Context& context);
void install_shared_receive_calls(Context& context);

}  // namespace verbena::ibverbs
