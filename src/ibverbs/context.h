#pragma once

#include <infiniband/verbs.h>

#include "engine/engine.h"
#include "ibverbs/event_queue.h"
#include "ibverbs/inventory.h"

namespace verbena::ibverbs {

class AsyncSource;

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
  AsyncSource(const AsyncSource&) = delete;
  ~AsyncSource() { discard_events(); }
  void raise(ibv_event_type type) {
    raised_ = true;
    context_.events.push({{element_, type}, this});
  }
  /// Before the object is destroyed by `call`.
  void retire(const char* call);

  Unacknowledged unacknowledged;

 private:
  void discard_events();

  Context& context_;
  Element element_;
  bool raised_ = false;
};

}  // namespace verbena::ibverbs
