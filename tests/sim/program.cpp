#include "sim/program.h"

#include <ranges>

namespace verbena::sim {
namespace {

using cma::EventType;
using Role = End::Role;

sockaddr socket_address(const cma::Address& address) {
  sockaddr ipv4{};
  cma::SocketAddress{address}.store(ipv4);
  return ipv4;
}

bool is_open(const cma::Id& id) {
  return id.connection != nullptr && id.connection->state() != cm::State::idle &&
         id.connection->state() != cm::State::time_wait;
}

/// A server may send before its reply has arrived.
bool can_send(const End* end) {
  if (end->qp == nullptr || end->qp->state() == IBV_QPS_ERR) return false;
  return end->datagram ? end->saw(EventType::established) : end->agreed;
}

/// As librdmacm does when a connection ends.
void stop_qp(End& end) {
  if (end.qp != nullptr) std::ignore = end.qp->move_to(IBV_QPS_ERR);
}

}  // namespace

End& Program::create(Role role, bool datagram) {
  End& end = oracle_.add(role, datagram, host_.outages);
  end.id = agent().create_id(any_queue(), &end, datagram ? RDMA_PS_UDP : RDMA_PS_TCP, {}).value();
  ends_.push_back(&end);
  return end;
}

bool Program::called(End& end, const char* name, const std::function<Result<>()>& call) {
  const bool was_open = is_open(*end.id);
  const Result<> result = call();
  if (end.id->connection) end.comm_id = end.id->connection->local_id();
  run_.log("ID {} ({:#x}): {}: {}", end.number, raw(end.comm_id), name,
           result ? "done" : result.error().why);
  end.closed |= was_open && !is_open(*end.id);
  ++run_.tally[result ? "calls" : "refused calls"];
  return result.has_value();
}

void Program::listen(bool datagram) {
  const auto is_it = [&](End* end) {
    return end->role == Role::listener && end->datagram == datagram;
  };
  if (std::ranges::any_of(ends_, is_it)) return;
  End& end = create(Role::listener, datagram);
  const sockaddr address = socket_address(cma::Address::ip(host_.gid, first_port + seat_));
  require(agent().bind(*end.id, address) && agent().listen(*end.id, run_.one_of({1, 2, 100})),
          "ID {} cannot listen on a port that is free", end.number);
}

End& Program::dial(const Host& far, std::uint16_t port, bool datagram) {
  End& end = create(Role::client, datagram);
  end.far_outages = &far.outages;
  const sockaddr address = socket_address(cma::Address::ip(far.gid, port));
  require(agent().resolve_address(*end.id, nullptr, address, 1s).has_value(),
          "ID {} cannot resolve an address", end.number);
  return end;
}

bool Program::take_event() { return take_event(any_queue()); }

bool Program::take_event(cma::EventQueue& queue) {
  cma::Event event{};
  if (!agent().take_event(queue, event, run_.now)) return false;
  const auto owner = std::ranges::find(ends_, event.owner);
  require(owner != ends_.end() && (*owner)->id->queue == &queue,
          "an event came for an ID that is destroyed or on another channel");
  run_.log("ID {}: event {}, status {}", (*owner)->number, raw(event.type), event.status);
  if (event.type != EventType::connect_request) {
    End& end = **owner;
    oracle_.on_event(end, event);
    if (event.type == EventType::rejected) stop_qp(end);
    if (event.type == EventType::established && end.datagram) end.qp->aim_at(event.param.ud);
    return true;
  }
  End& server = oracle_.add(Role::server, (*owner)->datagram, host_.outages);
  server.id = agent().find(queue, event.id).value();
  ends_.push_back(&server);
  oracle_.on_request(server, event, process().name, process().started);
  return true;
}

void Program::give_qp(End& end) {
  if (end.qpn != 0) return;
  end.qpn_was_used_before = reuses_qps && !free_qpns_.empty();
  if (end.qpn_was_used_before) {
    end.qpn = free_qpns_.back();
    free_qpns_.pop_back();
  } else {
    end.qpn = (seat_ + 1) << seat_shift | ++qps_made_;
  }
  end.transfers = std::make_unique<Transfers>(run_, host_.network, end);
  end.qp = &process().qps.try_emplace(Qpn{end.qpn}, process(), end).first->second;
  end.transfers->post_receives(*end.qp);
}

void Program::start_qp(End& end) {
  if (end.datagram) return;
  const bool is_sound = end.qp->state() == IBV_QPS_INIT;
  for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
    end.terms.qp_state = state;
    const Result<int> mask = agent().init_qp_attr(*end.id, end.terms);
    require(mask && (!is_sound || end.qp->modify(end.terms, *mask)),
            "the CM's attributes do not start the QP of ID {}", end.number);
  }
}

bool Program::send_something() {
  const std::size_t count = std::ranges::count_if(ends_, can_send);
  if (count == 0) return false;
  auto senders = std::views::filter(ends_, can_send);
  End& end = **std::ranges::next(senders.begin(), run_.random.below(count));
  for (int left = run_.one_of({1, 1, 3, 5}); left > 0; --left) {
    end.transfers->post_send(*end.qp, run_.random.chance(0.01));
  }
  return true;
}

bool Program::post_receives() {
  bool any = false;
  for (End* end : ends_) any |= end->qp != nullptr && end->transfers->post_receives(*end->qp);
  return any;
}

void Program::misuse_qp(End& end) {
  if (end.qp == nullptr) return;
  if (run_.random.chance(0.6)) {
    if (!end.datagram || can_send(&end)) end.transfers->post_send(*end.qp, run_.random.chance(0.5));
    return;
  }
  const auto state = static_cast<ibv_qp_state>(run_.random.below(IBV_QPS_ERR + 1));
  run_.log("ID {}: move the QP to state {}", end.number, raw(state));
  std::ignore = end.qp->move_to(state);
}

void Program::connect(End& end) {
  give_qp(end);
  const Token token{end.number, 0};
  const rdma_conn_param param{&token, sizeof token, 1, 2, 0, 7, any_rnr_retry(), 0, end.qpn};
  if (called(end, "connect", [&] { return agent().connect(*end.id, param, {}, run_.now); })) {
    require(end.connected == never, "ID {} could connect twice", end.number);
    end.connected = run_.now;
  }
}

void Program::accept(End& end, std::uint8_t private_data_size) {
  give_qp(end);
  const std::array<Token, 32> data{Token{end.peer ? end.peer->number : 0, end.number}};
  const rdma_conn_param param{data.data(), private_data_size, 2, 1,      0,
                              0,           any_rnr_retry(),   0, end.qpn};
  if (called(end, "accept", [&] { return agent().accept(*end.id, &end, param, {}, run_.now); })) {
    require(end.role == Role::server && !end.agreed, "ID {} had nothing to accept", end.number);
    end.agreed = true;
    start_qp(end);
  }
}

void Program::establish(End& end) {
  if (called(end, "establish", [&] { return agent().establish(*end.id, run_.now); })) {
    require(end.role == Role::client && !end.agreed, "ID {} had nothing to confirm", end.number);
    end.agreed = true;
    start_qp(end);
  }
}

void Program::disconnect(End& end) {
  const cm::Connection* connection = end.id->connection;
  const bool has_effect = connection && (connection->state() == cm::State::established ||
                                         connection->state() == cm::State::dreq_received);
  called(end, "disconnect", [&] { return agent().disconnect(*end.id, run_.now); });
  if (!has_effect) return;
  end.closed = end.disconnect_called = true;
  stop_qp(end);
}

void Program::destroy(End& end) {
  run_.log("ID {} ({:#x}): destroy", end.number, raw(end.comm_id));
  if (run_.random.chance(0.5)) stop_qp(end);
  process().qps.erase(Qpn{end.qpn});
  agent().destroy(*std::exchange(end.id, nullptr), run_.now);
  end.closed = true;
  if (end.qpn != 0) free_qpns_.push_back(end.qpn);
  std::erase(ends_, &end);
}

bool Program::tend(End& end) {
  const cma::State state = end.id->state;
  if (end.saw(EventType::addr_resolved) && !end.asked_for_route) {
    end.asked_for_route =
        called(end, "resolve route", [&] { return agent().resolve_route(*end.id, 1s); });
  } else if (end.saw(EventType::route_error)) {
    destroy(end);
  } else if (state == cma::State::route_resolved && end.saw(EventType::route_resolved)) {
    connect(end);
  } else if (end.role == Role::server && !end.agreed) {
    accept(end);
    if (!end.agreed) destroy(end);
  } else if (end.saw(EventType::connect_response) && !end.agreed && !end.closed &&
             !end.saw_the_end()) {
    establish(end);
    if (!end.agreed) destroy(end);
  } else if (end.saw(EventType::disconnected) && is_open(*end.id)) {
    disconnect(end);
  } else if (end.qp != nullptr && end.qp->state() == IBV_QPS_SQD) {
    require(end.qp->move_to(IBV_QPS_RTS));
  } else {
    return end.qp != nullptr && end.transfers->post_receives(*end.qp);
  }
  return true;
}

void Program::tend_one() {
  if (!ends_.empty()) tend(*ends_[run_.random.below(ends_.size())]);
}

bool Program::tend_all() {
  bool any = false;
  for (cma::EventQueue& queue : process().queues) {
    while (take_event(queue)) any = true;
  }
  for (End* end : std::vector{ends_}) any |= tend(*end);
  return any;
}

void Program::call_at_random() {
  if (ends_.empty()) return;
  End& end = *ends_[run_.random.below(ends_.size())];
  cma::Id& id = *end.id;
  switch (run_.random.below(16)) {
    case 0: return connect(end);
    case 1: return accept(end, run_.one_of<std::uint8_t>({sizeof(Token), 255}));
    case 2:
      // The oracle pairs the ends by their tokens, so a reply must be read before it is confirmed.
      if (!end.datagram && (end.saw(EventType::connect_response) || id.events.empty())) {
        establish(end);
      }
      return;
    case 3: called(end, "reject", [&] { return agent().reject(id, 0, {}, run_.now); }); return;
    case 4:
      // Data can arrive only from a client that has taken this server's reply.
      if (end.role != Role::server || (end.peer->peer == &end && end.peer->agreed)) {
        called(end, "notify", [&] { return agent().notify(id, IBV_EVENT_COMM_EST); });
      }
      return;
    case 5: agent().migrate(id, any_queue()); return;
    case 6:
      if (id.connection == nullptr || end.awaits_alternate) return;
      end.awaits_alternate = called(end, "propose an alternate path", [&] {
        return id.connection->propose_alternate(id.connection->path(), {}, run_.now);
      });
      return;
    case 7:
    case 8: return disconnect(end);
    case 9:
    case 10:
    case 11: return destroy(end);
    default: return misuse_qp(end);
  }
}

void Program::hang_up() {
  const auto connected = std::ranges::find_if(ends_, &End::is_up);
  if (connected != ends_.end()) disconnect(**connected);
}

void Program::destroy_all() {
  while (!ends_.empty()) destroy(*ends_[run_.random.below(ends_.size())]);
}

void Program::forget_all() {
  for (End* end : std::exchange(ends_, {})) {
    end->id = nullptr;
    end->closed = true;
    if (end->qpn != 0) free_qpns_.push_back(end->qpn);
  }
}

}  // namespace verbena::sim
