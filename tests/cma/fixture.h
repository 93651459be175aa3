#pragma once

// One agent whose MADs come back to itself, as from a process of its host or from another host.

#include <arpa/inet.h>
#include <gtest/gtest.h>

#include <deque>

#include "cma/agent.h"
#include "cma/memory_ports.h"

namespace verbena::cma {

/// An IP address in text, or a GID after "gid ".
inline SocketAddress address(std::string text, std::uint16_t port = 0, std::uint32_t scope = 0) {
  SocketAddress parsed{{.scope = scope, .port = port, .family = Family::ipv6}};
  if (text.starts_with("gid ")) {
    text.erase(0, 4);
    parsed.family = Family::ib;
    parsed.pkey = default_pkey;
    parsed.service_id = wire::ip_service_id(RDMA_PS_TCP, port);
    parsed.service_mask = ~std::uint64_t{0};
  } else if (!text.contains(':')) {
    text.insert(0, "::ffff:");
    parsed.family = Family::ipv4;
  }
  EXPECT_EQ(inet_pton(AF_INET6, text.c_str(), parsed.host.bytes.data()), 1) << text;
  return parsed;
}

/// Lends a `sockaddr` until the end of the expression.
class Sockaddr {
 public:
  explicit Sockaddr(const SocketAddress& from) {
    from.store(reinterpret_cast<sockaddr&>(storage_));
  }
  operator const sockaddr&() const { return reinterpret_cast<const sockaddr&>(storage_); }

 private:
  sockaddr_storage storage_{};
};

template <class T>
int error_of(const Result<T>& result) {
  return result ? 0 : result.error().code;
}

/// Owns 192.0.2.x, 2001:db8::x and fe80::x on device 2, and the loopback addresses on device 1.
class FakeHost : public Resolver, public mad::Link {
 public:
  static constexpr mad::Peer process{7};

  /// Whether destinations count as being on this host.
  bool local = true;
  bool answers_later = false;
  Ticket last_ticket;
  int groups = 0;
  std::deque<std::pair<mad::Address, wire::Mad>> sent;

  Result<Attachment> attach(const SocketAddress& own, std::uint32_t device) override {
    const auto& bytes = own.host.bytes;
    const std::uint32_t owner = own.host.is_loopback() ? 1 : 2;
    const bool listed = own.host.is_ipv4() ? bytes[12] == 192 : bytes[0] != 0;
    if (owner == 2 && !listed) return fail(EADDRNOTAVAIL);
    if (device != 0 && device != owner) return fail(ENODEV);
    return Attachment{.gid = own.host, .device = owner, .gid_index = bytes[15]};
  }

  Answer<Resolution> resolve_address(Ticket ticket, const SocketAddress& source,
                                     const SocketAddress& destination, Duration) override {
    last_ticket = ticket;
    if (answers_later) return std::nullopt;
    const SocketAddress& own = source.is_wildcard() ? destination : source;
    const Result<Attachment> attachment = attach(own, 0);
    if (!attachment) return fail(ENETUNREACH);
    return Resolution{own.host, *attachment, {destination.host, local, IBV_MTU_1024, 64}};
  }

  Answer<Paths> resolve_route(Ticket ticket, const wire::PathRecord& proposal,
                              Duration timeout) override {
    last_ticket = ticket;
    return answers_later ? std::nullopt : Resolver::resolve_route(ticket, proposal, timeout);
  }

  Answer<Group> join(Ticket ticket, const Group& proposal) override {
    last_ticket = ticket;
    ++groups;
    return answers_later ? std::nullopt : Resolver::join(ticket, proposal);
  }
  void leave(Ticket, const Group&) override { --groups; }

  mad::Peer local_listener(const ListenerQuery&) override { return process; }
  void transmit(const mad::Address& to, const wire::Mad& mad, Duration) override {
    sent.emplace_back(to.seen_from_far_end(to.peer), mad);
  }
};

class AgentTest : public testing::Test {
 protected:
  static constexpr std::uint16_t port = 7174;

  void TearDown() override {
    agent.close(client_events, now);
    agent.close(server_events, now);
    EXPECT_EQ(agent.id_count(), 0U);
    EXPECT_EQ(ports.size(), 0U);
    EXPECT_EQ(host.groups, 0);
  }

  void deliver() {
    for (; !host.sent.empty(); host.sent.pop_front())
      agent.manager().receive(host.sent.front().first, host.sent.front().second, now);
  }

  /// Runs the timers that are due within `time`.
  void pass(Duration time) {
    const Time end = now + time;
    for (deliver(); agent.manager().deadline() <= end; deliver()) {
      now = std::max(now, agent.manager().deadline());
      agent.manager().advance(now);
    }
    now = end;
  }

  Event next(EventQueue& queue, EventType type, int status = 0) {
    deliver();
    Event event{};
    EXPECT_TRUE(agent.take_event(queue, event, now)) << "no event of type " << raw(type);
    EXPECT_EQ(event.type, type);
    EXPECT_EQ(event.status, status);
    return event;
  }

  bool is_quiet(const EventQueue& queue) {
    deliver();
    return queue.empty();
  }

  Id& create(EventQueue& queue, rdma_port_space space = RDMA_PS_TCP,
             ibv_qp_type type = IBV_QPT_RC) {
    return *agent.create_id(queue, &queue, space, type).value();
  }

  int bind(Id& id, const SocketAddress& local) { return error_of(agent.bind(id, Sockaddr{local})); }

  template <class T>
  int set(Id& id, int option, T value) {
    return error_of(agent.set_option(id, RDMA_OPTION_ID, option, bytes_of(value), now));
  }

  Id& listen(const SocketAddress& local, int backlog = 0, rdma_port_space space = RDMA_PS_TCP) {
    Id& id = create(server_events, space);
    EXPECT_EQ(bind(id, local), 0);
    EXPECT_TRUE(agent.listen(id, backlog));
    return id;
  }

  int resolve(Id& id, const SocketAddress& to) {
    return error_of(agent.resolve_address(id, nullptr, Sockaddr{to}, 1s));
  }

  Id& route(Id& id, const SocketAddress& to) {
    EXPECT_EQ(resolve(id, to), 0);
    next(client_events, EventType::addr_resolved);
    EXPECT_TRUE(agent.resolve_route(id, 1s));
    next(client_events, EventType::route_resolved);
    return id;
  }

  /// Parameters with a QP number that no other connection has.
  rdma_conn_param terms(std::string_view data = {}) {
    return {.private_data = data.data(),
            .private_data_len = static_cast<std::uint8_t>(data.size()),
            .qp_num = ++last_qpn};
  }

  Id& connect(const SocketAddress& to, rdma_port_space space = RDMA_PS_TCP) {
    Id& id = route(create(client_events, space), to);
    EXPECT_TRUE(agent.connect(id, terms(), {}, now));
    return id;
  }

  Id& id_of(const Event& request) { return *agent.find(server_events, request.id).value(); }
  Id& take_request() { return id_of(next(server_events, EventType::connect_request)); }

  /// Completes the handshake for `client`'s request, and returns the server's ID.
  Id& establish(Id& client) {
    Id& server = take_request();
    EXPECT_TRUE(agent.accept(server, &server, terms(), {}, now));
    next(client_events, EventType::connect_response);
    EXPECT_TRUE(agent.establish(client, now));
    EXPECT_EQ(next(server_events, EventType::established).owner, &server);
    return server;
  }

  FakeHost host;
  MemoryPorts ports;
  Agent agent{host, ports, host, Random{1}, {.cm = {.prefix = 1}, .max_overflow = 2}};
  EventQueue client_events, server_events;
  Time now{1s};
  std::uint32_t last_qpn = 100;
};

}  // namespace verbena::cma
