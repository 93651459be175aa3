#pragma once

#include "base/clock.h"
#include "base/mutex.h"
#include "cma/agent.h"

#include "engine/connection_router.h"
#include "engine/reactor.h"
#include "net/interfaces.h"

namespace verbena::engine {

class Engine;

/// The software back end of librdmacm: this process's agent, with a lock, a clock and the links.
/// Safe from any thread.
class ConnectionManager final : public cma::Backend {
 public:
  static Result<std::unique_ptr<ConnectionManager>> create(Engine& engine);
  ConnectionManager(Engine& engine, const cma::Config& config);

  Result<std::unique_ptr<cma::Channel>> create_channel() override;

  void on_message(node::Member from, Bytes message);
  void on_member_gone(node::Member member);
  void on_wire_message(const mad::Address& from, const wire::Mad& mad);
  void on_host_unreachable(const mad::Address& host);
  void on_interfaces_changed(const net::Changes& changes);
  void receive_untapped(const mad::Address& from, const wire::Mad& mad);

  /// Calls `use(agent)` under the lock, and then sets the alarm for whatever that has started.
  template <class Use>
  auto with_agent(Use&& use) {
    const Turn turn{*this};
    return use(agent_);
  }
  template <class Use>
  void with_router(Use&& use) {
    const Turn turn{*this};
    use(router_);
  }

 private:
  class Turn {
   public:
    explicit Turn(ConnectionManager& manager) : manager_(manager) { manager_.mutex_.lock(); }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() { manager_.end_turn(); }

   private:
    ConnectionManager& manager_;
  };

  void receive(const mad::Address& from, const wire::Mad& mad, node::Member sender);
  void end_turn();
  void advance(Time time);

  Engine& engine_;
  Mutex mutex_;

  ConnectionRouter router_;
  cma::Agent agent_;
  std::unique_ptr<Alarm> alarm_;
};

}  // namespace verbena::engine
