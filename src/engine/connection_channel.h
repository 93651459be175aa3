#pragma once

#include "cma/event_queue.h"
#include "engine/event_signal.h"

namespace verbena::engine {

class ConnectionManager;

/// An rdma_cm event channel of the software device.
class ConnectionChannel final : public cma::Channel, private cma::EventQueue {
 public:
  using Handle = cma::Handle;

  ConnectionChannel(ConnectionManager& manager, std::unique_ptr<EventSignal> signal)
      : manager_(manager), signal_(std::move(signal)) {}
  ~ConnectionChannel() override;

  int fd() const override { return signal_->descriptor(); }
  Result<> get_event(cma::Event& event) override;
  Result<> write_event(Handle id, cma::EventType type, int status, std::uint64_t argument) override;

  Result<Handle> create_id(cma::Owner owner, rdma_port_space space, ibv_qp_type qp_type) override;
  Result<std::uint32_t> destroy_id(Handle id) override;
  Result<std::uint32_t> migrate_id(Handle id, cma::Channel& from) override;
  Result<> set_option(Handle id, int level, int name, Bytes value) override;

  Result<> bind(Handle id, const sockaddr& address) override;
  Result<> listen(Handle id, int backlog) override;
  Result<> resolve_address(Handle id, const sockaddr* source, const sockaddr& destination,
                           Duration timeout) override;
  Result<> resolve_route(Handle id, Duration timeout) override;
  Result<cma::Query> query(Handle id, cma::Query wanted, cma::Route& route) override;
  Result<int> init_qp_attr(Handle id, ibv_qp_attr& attributes) override;

  Result<> connect(Handle id, const rdma_conn_param& param, cma::Ece ece) override;
  Result<> accept(Handle id, cma::Owner owner, const rdma_conn_param& param, cma::Ece ece) override;
  Result<> establish(Handle id) override;
  Result<> reject(Handle id, std::uint8_t reason, Bytes private_data) override;
  Result<> notify(Handle id, ibv_event_type event) override;
  Result<> disconnect(Handle id) override;

  Result<cma::JoinHandle> join(Handle id, cma::Owner owner, const sockaddr& group,
                               bool send_only) override;
  Result<std::uint32_t> leave(cma::JoinHandle join) override;

  Result<> resolve_service(Handle id, std::optional<std::uint64_t> service_id,
                           std::string_view name) override;
  Result<std::vector<cma::ServiceRecord>> query_services(Handle id) override;

 private:
  void on_added() override { signal_->raise(); }
  void on_removed() override { signal_->settle(empty()); }

  /// Calls the agent's `command` for the ID, under the lock.
  template <class Command, class... Args>
  auto run(Command command, Handle id, Args&&... args);
  /// Passes on the result of a command whose answer will come from a peer.
  Result<> expecting_answer(Result<> result);

  ConnectionManager& manager_;
  std::unique_ptr<EventSignal> signal_;
};

}  // namespace verbena::engine
