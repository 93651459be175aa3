#pragma once

// Each object that a program holds is its C struct, with ours behind it.

#include <infiniband/verbs.h>

#include "base/abi.h"
#include "engine/engine.h"
#include "ibverbs/context.h"

namespace verbena::ibverbs {

struct ThreadDomain final : ibv_td, Owned, verbs::Shared {
  explicit ThreadDomain(Context& owner)
      : ibv_td{&owner.context}, Owned(owner.inventory, Kind::domain) {}
};

struct ProtectionDomain final : ibv_pd, Owned {
  explicit ProtectionDomain(Context& owner, Kind kind = Kind::domain)
      : ibv_pd{.context = &owner.context}, Owned(owner.inventory, kind) {}

  verbs::Domain& domain() { return parent_of ? *parent_of : own; }

  verbs::Domain own;
  /// A parent domain stands for another protection domain.
  verbs::Use<verbs::Domain> parent_of;
  verbs::Use<ThreadDomain> thread_domain;
};

struct AddressHandle final : verbs::AddressHandle, Owned {
  AddressHandle(Context& owner, const verbs::AddressHandle& made)
      : verbs::AddressHandle(made), Owned(owner.inventory, Kind::address) {}
};

/// Holds a place in the key table for as long as it lives.
class KeyHolder : public Owned {
 public:
  KeyHolder(Context& owner, Kind kind)
      : Owned(owner.inventory, kind), device_(owner.engine.device()) {}

  Result<> publish(verbs::Region& region, verbs::Domain& domain);
  /// Changes the region behind the key.
  void replace(const verbs::Region& region, verbs::Domain& domain);
  /// Derived classes call it before their region goes.
  void withdraw();

 private:
  engine::Device& device_;
  verbs::Region* published_ = nullptr;
  verbs::Use<verbs::Domain> domain_;
};

struct MemoryRegion final : ibv_mr, KeyHolder {
  explicit MemoryRegion(Context& owner) : ibv_mr{}, KeyHolder(owner, Kind::region) {}
  ~MemoryRegion() override { withdraw(); }

  verbs::Region region;
  verbs::Shared windows;
};

struct MemoryWindow final : ibv_mw, KeyHolder {
  explicit MemoryWindow(Context& owner) : ibv_mw{}, KeyHolder(owner, Kind::window) {}
  ~MemoryWindow() override { withdraw(); }

  verbs::Window window;
};

struct CompletionQueue;

struct CompletionChannel : ibv_comp_channel, verbs::Shared {
  explicit CompletionChannel(std::unique_ptr<engine::EventSignal> signal)
      : ibv_comp_channel{}, events(std::move(signal)) {}

  EventQueue<CompletionQueue*> events;
};

/// An ibv_cq_ex begins like an ibv_cq, so every CQ can be both.
struct CompletionQueue final : ibv_cq_ex, Owned, verbs::CompletionQueue::Listener {
  CompletionQueue(Context& owner, int depth, CompletionChannel* events)
      : ibv_cq_ex{},
        Owned(owner.inventory, Kind::completions),
        progress(owner.engine.progress()),
        queue(depth, owner.engine.device().next_lane(), *this),
        event_channel(events),
        async(owner, {.cq = ibv_cq_ex_to_cq(this)}) {}
  ~CompletionQueue() override { discard_events(); }

  /// Moves packets if the queue is empty.
  int poll(int most, ibv_wc* out, Time* times);
  void discard_events() {
    if (event_channel)
      event_channel->events.discard([this](auto* source) { return source == this; });
  }
  void on_event(ibv_event_type type) override { async.raise(type); }
  void on_notify() override {
    if (event_channel) event_channel->events.push(this);
  }

  engine::Progress& progress;
  verbs::CompletionQueue queue;
  verbs::Use<CompletionChannel> event_channel;
  Unacknowledged unacknowledged;
  AsyncSource async;

  /// Held from ibv_start_poll to ibv_end_poll, for the completion being read.
  Mutex reading;
  ibv_wc current{};
  Time current_time;
};

struct XrcDomain final : ibv_xrcd, Owned, verbs::Shared {
  XrcDomain(Context& owner, std::shared_ptr<verbs::XrcDomain> opened)
      : ibv_xrcd{&owner.context}, Owned(owner.inventory, Kind::domain), domain(std::move(opened)) {}

  /// Shared by all the handles that were opened on one file.
  std::shared_ptr<verbs::XrcDomain> domain;
};

struct SharedReceiveQueue final : ibv_srq, Owned, verbs::Observer {
  SharedReceiveQueue(Context& owner, verbs::Domain& domain, const ibv_srq_attr& attributes)
      : ibv_srq{},
        Owned(owner.inventory, Kind::shared_queue),
        queue(domain, attributes, *this),
        async(owner, {.srq = this}) {}
  ~SharedReceiveQueue() override { leave_xrc_domain(); }

  void leave_xrc_domain();
  void on_event(ibv_event_type type) override { async.raise(type); }

  verbs::SharedReceiveQueue queue;
  AsyncSource async;
  /// For XRC, whose number for it is the handle.
  verbs::Use<XrcDomain> xrc;
  verbs::Use<verbs::CompletionQueue> completions;
};

struct SendBatch;
struct QueuePair;

/// A QP, which on XRC may have several handles. It lasts until the last is destroyed.
class QpOwner final : public verbs::Observer {
 public:
  QpOwner(engine::Device& device, std::shared_ptr<verbs::XrcDomain> xrc)
      : xrc_domain(std::move(xrc)), device_(device) {}
  QpOwner(const QpOwner&) = delete;
  ~QpOwner();

  void add(QueuePair& handle);
  void remove(QueuePair& handle);
  void on_event(ibv_event_type type) override;

  const std::shared_ptr<verbs::XrcDomain> xrc_domain;
  std::unique_ptr<engine::Qp> qp;

 private:
  engine::Device& device_;
  boost::container::small_vector<QueuePair*, 1> handles_;
};

struct QueuePair final : ibv_qp_ex, Owned {
  QueuePair(Context& owner, std::shared_ptr<QpOwner> opened);
  ~QueuePair() override;

  /// After this it raises no event.
  void let_go();

  std::shared_ptr<QpOwner> holder;
  engine::Qp& shared;
  AsyncSource async;
  verbs::Use<XrcDomain> xrc;
  /// Only if it was created for the ibv_wr_* calls.
  std::shared_ptr<SendBatch> batch;
};

inline Context& ours(ibv_context* handle) { return context_of(handle); }
inline auto& ours(ibv_pd* handle) { return static_cast<ProtectionDomain&>(*handle); }
inline auto& ours(ibv_td* handle) { return static_cast<ThreadDomain&>(*handle); }
inline auto& ours(ibv_mr* handle) { return static_cast<MemoryRegion&>(*handle); }
inline auto& ours(ibv_mw* handle) { return static_cast<MemoryWindow&>(*handle); }
inline auto& ours(ibv_cq_ex* handle) { return static_cast<CompletionQueue&>(*handle); }
inline auto& ours(ibv_cq* handle) { return ours(reinterpret_cast<ibv_cq_ex*>(handle)); }
inline auto& ours(ibv_qp_ex* handle) { return static_cast<QueuePair&>(*handle); }
inline auto& ours(ibv_qp* handle) { return ours(reinterpret_cast<ibv_qp_ex*>(handle)); }
inline auto& ours(ibv_srq* handle) { return static_cast<SharedReceiveQueue&>(*handle); }
inline auto& ours(ibv_xrcd* handle) { return static_cast<XrcDomain&>(*handle); }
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
  return fail(EBUSY, "the {} is still used by {} ({}); destroy those first", what, users,
              object.users());
}

/// Posts a list of work requests, and leaves `request` at the first that is refused.
template <class Request, class Post>
Result<> post_each(Request*& request, Post post) {
  for (; request != nullptr; request = request->next) TRY(post(*request));
  return {};
}

/// The adapter for a call that posts `requests`. Programs read `bad` after any failure.
template <class Request, class Call>
int with_bad_request(const char* name, Request*& requests, Request** bad, Call call) {
  const int error = with_error_number(name, call);
  if (error != 0 && bad != nullptr) [[unlikely]]
    *bad = requests;
  return error;
}

inline Result<> post_sends(const engine::Device::Locked& endpoint, ibv_send_wr*& requests) {
  Result<> posted = post_each(requests, [&](auto& each) { return endpoint->post_send(each); });
  endpoint->advance();
  return posted;
}

Result<CompletionQueue*> create_cq(ibv_context* context, int depth, void* user,
                                   ibv_comp_channel* channel, int vector);
Result<> check_send_operations(ibv_qp_type type, std::uint64_t operations);
void install_send_batch(QueuePair& qp, std::uint64_t operations);

/// Each file puts its part of the context's function tables in place.
void install_device_calls(Context& context);
void install_domain_calls(Context& context);
void install_memory_calls(Context& context);
void install_completion_calls(Context& context);
void install_extended_cq_calls(Context& context);
void install_qp_creation_calls(Context& context);
void install_queue_pair_calls(Context& context);
void install_shared_receive_calls(Context& context);
void install_refusals(Context& context);

}  // namespace verbena::ibverbs
