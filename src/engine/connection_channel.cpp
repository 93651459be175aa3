#include "engine/connection_channel.h"

#include "engine/connection_manager.h"

namespace verbena::engine {

using cma::Agent;

template <class Command, class... Args>
auto ConnectionChannel::run(Command command, Handle id, Args&&... args) {
  using Returned = std::invoke_result_t<Command, Agent&, cma::Id&, Args...>;
  return manager_.with_agent([&](Agent& agent) -> Returned {
    return (agent.*command)(*TRY(agent.find(*this, id)), std::forward<Args>(args)...);
  });
}

Result<> ConnectionChannel::expecting_answer(Result<> result) {
  if (result) signal_->expect_event();
  return result;
}

ConnectionChannel::~ConnectionChannel() {
  manager_.with_agent([&](Agent& agent) { agent.close(*this, now()); });
}

Result<> ConnectionChannel::get_event(cma::Event& event) {
  return signal_->wait([&] {
    return manager_.with_agent([&](Agent& agent) { return agent.take_event(*this, event, now()); });
  });
}

Result<> ConnectionChannel::write_event(Handle id, cma::EventType type, int status,
                                        std::uint64_t argument) {
  return run(&Agent::write_event, id, type, status, argument);
}

Result<cma::Handle> ConnectionChannel::create_id(cma::Owner owner, rdma_port_space space,
                                                 ibv_qp_type qp_type) {
  return manager_.with_agent([&](Agent& agent) -> Result<Handle> {
    return TRY(agent.create_id(*this, owner, space, qp_type))->handle;
  });
}

Result<std::uint32_t> ConnectionChannel::destroy_id(Handle id) {
  return manager_.with_agent([&](Agent& agent) -> Result<std::uint32_t> {
    return agent.destroy(*TRY(agent.find_to_destroy(*this, id)), now());
  });
}

Result<std::uint32_t> ConnectionChannel::migrate_id(Handle id, cma::Channel& from) {
  return manager_.with_agent([&](Agent& agent) -> Result<std::uint32_t> {
    return agent.migrate(*TRY(agent.find(static_cast<ConnectionChannel&>(from), id)), *this);
  });
}

Result<> ConnectionChannel::set_option(Handle id, int level, int name, Bytes value) {
  return run(&Agent::set_option, id, level, name, value, now());
}

Result<> ConnectionChannel::bind(Handle id, const sockaddr& address) {
  return run(&Agent::bind, id, address);
}

Result<> ConnectionChannel::listen(Handle id, int backlog) {
  return expecting_answer(run(&Agent::listen, id, backlog));
}

Result<> ConnectionChannel::resolve_address(Handle id, const sockaddr* source,
                                            const sockaddr& destination, Duration timeout) {
  return run(&Agent::resolve_address, id, source, destination, timeout);
}

Result<> ConnectionChannel::resolve_route(Handle id, Duration timeout) {
  return run(&Agent::resolve_route, id, timeout);
}

Result<cma::Query> ConnectionChannel::query(Handle id, cma::Query wanted, cma::Route& route) {
  return manager_.with_agent([&](Agent& agent) -> Result<cma::Query> {
    return agent.query(*TRY(agent.find(*this, id)), wanted, route);
  });
}

Result<int> ConnectionChannel::init_qp_attr(Handle id, ibv_qp_attr& attributes) {
  return run(&Agent::init_qp_attr, id, attributes);
}

Result<> ConnectionChannel::connect(Handle id, const rdma_conn_param& param, cma::Ece ece) {
  return expecting_answer(run(&Agent::connect, id, param, ece, now()));
}

Result<> ConnectionChannel::accept(Handle id, cma::Owner owner, const rdma_conn_param& param,
                                   cma::Ece ece) {
  return expecting_answer(run(&Agent::accept, id, owner, param, ece, now()));
}

Result<> ConnectionChannel::establish(Handle id) { return run(&Agent::establish, id, now()); }

Result<> ConnectionChannel::reject(Handle id, std::uint8_t reason, Bytes private_data) {
  return run(&Agent::reject, id, reason, private_data, now());
}

Result<> ConnectionChannel::notify(Handle id, ibv_event_type event) {
  return run(&Agent::notify, id, event);
}

Result<> ConnectionChannel::disconnect(Handle id) {
  return expecting_answer(run(&Agent::disconnect, id, now()));
}

Result<cma::JoinHandle> ConnectionChannel::join(Handle id, cma::Owner owner, const sockaddr& group,
                                                bool send_only) {
  return run(&Agent::join, id, owner, group, send_only);
}

Result<std::uint32_t> ConnectionChannel::leave(cma::JoinHandle join) {
  return manager_.with_agent([&](Agent& agent) { return agent.leave(*this, join); });
}

Result<> ConnectionChannel::resolve_service(Handle /*id*/,
                                            std::optional<std::uint64_t> /*service_id*/,
                                            std::string_view /*name*/) {
  return fail(EOPNOTSUPP, "the software device does not look up services");
}

Result<std::vector<cma::ServiceRecord>> ConnectionChannel::query_services(Handle /*id*/) {
  return fail(EINVAL, "the ID has resolved no service");
}

}  // namespace verbena::engine
