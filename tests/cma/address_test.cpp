// Binding, options, resolution and multicast.

#include "cma/fixture.h"

namespace verbena::cma {
namespace {

using Binds = AgentTest;
using Resolves = AgentTest;
using Multicast = AgentTest;

TEST(SocketAddress, EveryFamilySurvivesTheRoundTrip) {
  SocketAddress flowing = address("fe80::1", 9, 2);
  flowing.flow_info = 0x12345;
  for (const SocketAddress& in : {address("192.0.2.1", 7), flowing, address("gid fe80::2", 11)}) {
    const SocketAddress out = SocketAddress::from(Sockaddr{in}).value();
    EXPECT_EQ(to_string(out), to_string(in));
    EXPECT_EQ(std::tie(out.flow_info, out.pkey, out.service_id, out.service_mask),
              std::tie(in.flow_info, in.pkey, in.service_id, in.service_mask));
  }
  EXPECT_EQ(error_of(SocketAddress::from(sockaddr{AF_UNIX})), EINVAL);
}

TEST_F(Binds, ConflictsHaveTheKernelsErrors) {
  const struct {
    const char *first, *second;
    int error;
  } cases[] = {
      {"192.0.2.1", "192.0.2.1", EADDRINUSE},  {"192.0.2.1", "192.0.2.2", 0},
      {"0.0.0.0", "192.0.2.1", EADDRNOTAVAIL}, {"192.0.2.1", "0.0.0.0", EADDRNOTAVAIL},
      {"0.0.0.0", "0.0.0.0", EADDRNOTAVAIL},   {"127.0.0.1", "192.0.2.1", EADDRNOTAVAIL},
      {"::", "0.0.0.0", EADDRNOTAVAIL},        {"2001:db8::1", "192.0.2.1", 0},
  };
  for (const auto& [first, second, error] : cases) {
    EXPECT_EQ(bind(create(server_events), address(first, port)), 0);
    EXPECT_EQ(bind(create(server_events), address(second, port)), error) << first << " " << second;
    agent.close(server_events, now);
  }
}

TEST_F(Binds, PortSpacesAreSeparate) {
  for (const rdma_port_space space : {RDMA_PS_TCP, RDMA_PS_UDP, RDMA_PS_IB})
    EXPECT_EQ(bind(create(server_events, space), address("0.0.0.0", port)), 0);
  EXPECT_EQ(bind(create(server_events, RDMA_PS_IPOIB), address("192.0.2.1", port)), EINVAL);
  EXPECT_EQ(error_of(agent.create_id(server_events, this, rdma_port_space{}, IBV_QPT_RC)), EINVAL);
}

TEST_F(Binds, AFailureLeavesTheIdNew) {
  Id& id = create(server_events);
  EXPECT_EQ(bind(id, address("198.51.100.1")), EADDRNOTAVAIL);
  EXPECT_EQ(bind(id, address("fe80::1")), EINVAL);
  EXPECT_EQ(bind(id, address("192.0.2.1", 80)), EACCES);
  EXPECT_EQ(bind(id, address("192.0.2.1")), 0);
  EXPECT_GE(id.source.port, first_ephemeral_port);
  EXPECT_EQ(bind(id, address("192.0.2.1")), EINVAL);
}

TEST_F(Binds, ReusedAddressesEndWhereListeningStarts) {
  Id& first = create(server_events);
  Id& second = create(server_events);
  for (Id* id : {&first, &second}) {
    EXPECT_EQ(set(*id, RDMA_OPTION_ID_REUSEADDR, 1), 0);
    EXPECT_EQ(bind(*id, address("192.0.2.1", port)), 0);
  }
  EXPECT_EQ(set(first, RDMA_OPTION_ID_REUSEADDR, 0), EINVAL);
  EXPECT_EQ(error_of(agent.listen(first, 0)), EADDRINUSE);
  agent.destroy(second, now);
  EXPECT_TRUE(agent.listen(first, 0));

  Id& third = create(server_events);
  set(third, RDMA_OPTION_ID_REUSEADDR, 1);
  EXPECT_EQ(bind(third, address("192.0.2.1", port)), EADDRINUSE);
}

TEST_F(Binds, OptionsCheckTheirSizeAndName) {
  Id& id = create(server_events);
  EXPECT_EQ(set(id, RDMA_OPTION_ID_TOS, 1), EINVAL);
  EXPECT_EQ(set(id, RDMA_OPTION_ID_AFONLY, char{1}), EINVAL);
  EXPECT_EQ(set(id, 99, 1), ENOSYS);
  EXPECT_EQ(set(create(server_events, RDMA_PS_UDP), RDMA_OPTION_ID_ACK_TIMEOUT, char{1}), EINVAL);
}

TEST_F(Binds, AServiceIdIsCompletedWithinItsMask) {
  SocketAddress any = address("gid ::");
  any.service_id = any.service_mask = 0;
  Id& id = create(server_events, RDMA_PS_IB);
  EXPECT_EQ(bind(id, any), 0);
  EXPECT_EQ(id.source.service_id, RDMA_IB_PS_IB | id.source.port);
  EXPECT_EQ(bind(create(server_events, RDMA_PS_UDP), address("gid ::", port)), EPROTONOSUPPORT);
}

TEST_F(Binds, EphemeralPortsRunOutForEachPeerSeparately) {
  Binding binding{.local = address("0.0.0.0"), .peer = address("192.0.2.1", port)};
  MemoryPorts registry;
  while (registry.claim(binding)) continue;
  EXPECT_EQ(registry.size(), last_ephemeral_port - first_ephemeral_port + 1U);
  ++binding.peer.port;
  EXPECT_TRUE(registry.claim(binding));
}

TEST_F(Resolves, ARouteCarriesTheOptions) {
  Id& id = create(client_events);
  set(id, RDMA_OPTION_ID_TOS, std::uint8_t{0x60});
  set(id, RDMA_OPTION_ID_ACK_TIMEOUT, std::uint8_t{12});
  route(id, address("192.0.2.1", port));

  Route found;
  agent.query(id, {.paths = true}, found);
  EXPECT_EQ(found.address.src_sin.sin_addr.s_addr, inet_addr("192.0.2.1"));
  EXPECT_EQ(ntohs(found.address.dst_sin.sin_port), port);
  ASSERT_EQ(found.paths.size(), 1U);
  EXPECT_EQ(found.paths[0].traffic_class, 0x60);
  EXPECT_EQ(found.paths[0].packet_life_time, 11);
  EXPECT_EQ(found.paths[0].mtu, IBV_MTU_1024);
}

TEST_F(Resolves, StepsMustComeInOrder) {
  Id& id = create(client_events);
  ibv_qp_attr attributes{.qp_state = IBV_QPS_INIT};
  EXPECT_EQ(error_of(agent.resolve_route(id, 1s)), EINVAL);
  EXPECT_EQ(error_of(agent.init_qp_attr(id, attributes)), EINVAL);
  EXPECT_EQ(resolve(id, address("198.51.100.1", port)), ENETUNREACH);
  EXPECT_EQ(resolve(id, address("2001:db8::1", port)), EINVAL);
  EXPECT_EQ(resolve(id, address("192.0.2.1", port)), 0);
  EXPECT_EQ(resolve(id, address("192.0.2.1", port)), EINVAL);
  EXPECT_EQ(error_of(agent.connect(id, terms(), {}, now)), EINVAL);
  EXPECT_EQ(error_of(agent.listen(id, 0)), EINVAL);
  EXPECT_EQ(error_of(agent.disconnect(id, now)), EINVAL);
  EXPECT_EQ(error_of(agent.resolve_route(id, 0s)), EINVAL);
}

TEST_F(Resolves, ALateFailureIsAnEventAndMayBeRetried) {
  host.answers_later = true;
  Id& id = create(client_events);
  EXPECT_EQ(resolve(id, address("192.0.2.1", port)), 0);
  EXPECT_TRUE(client_events.empty());
  const Ticket first = host.last_ticket;
  agent.answer(first, Result<Resolution>{fail(ETIMEDOUT)});
  next(client_events, EventType::addr_error, -ETIMEDOUT);

  EXPECT_EQ(resolve(id, address("192.0.2.1", port)), 0);
  agent.answer(first, Result<Resolution>{});
  EXPECT_TRUE(client_events.empty());
  agent.answer(host.last_ticket, Result<Resolution>{});
  next(client_events, EventType::addr_resolved);

  EXPECT_TRUE(agent.resolve_route(id, 1s));
  agent.answer(host.last_ticket, Result<Paths>{});
  next(client_events, EventType::route_error, -ENODATA);
  EXPECT_TRUE(agent.resolve_route(id, 1s));
  agent.destroy(id, now);
  agent.answer(host.last_ticket, Result<Paths>{Paths(1)});
  EXPECT_TRUE(client_events.empty());
}

TEST_F(Resolves, AProgramMaySetAPrimaryAndAnAlternatePath) {
  listen(address("0.0.0.0", port));
  Id& id = create(client_events);
  resolve(id, address("192.0.2.1", port));
  next(client_events, EventType::addr_resolved);

  std::array<ibv_path_data, 2> paths{{{alternate_path_flags}, {primary_path_flags}}};
  for (std::uint16_t lid = 5; ibv_path_data& data : paths) {
    const wire::PathRecord path{.dgid = id.source.host,
                                .sgid = id.source.host,
                                .dlid = Lid{lid++},
                                .slid = Lid{1},
                                .pkey = default_pkey,
                                .mtu = IBV_MTU_2048};
    wire::encode_at(path, reinterpret_cast<std::uint8_t*>(&data.path));
  }
  const auto set_paths = [&](Bytes value) {
    return error_of(agent.set_option(id, RDMA_OPTION_IB, RDMA_OPTION_IB_PATH, value, now));
  };
  EXPECT_EQ(set_paths(bytes_of(paths[0])), EINVAL);
  EXPECT_EQ(set_paths(bytes_of(paths).first(100)), EINVAL);
  EXPECT_EQ(set_paths(bytes_of(paths)), 0);
  next(client_events, EventType::route_resolved);

  EXPECT_TRUE(agent.connect(id, terms(), {}, now));
  Route found;
  agent.query(take_request(), {.paths = true}, found);
  ASSERT_EQ(found.paths.size(), 2U);
  EXPECT_EQ(ntohs(found.paths[0].slid), 6);
  EXPECT_EQ(ntohs(found.paths[1].slid), 5);
}

TEST_F(Multicast, AJoinIsReportedToItsOwnOwner) {
  Id& id = create(client_events, RDMA_PS_UDP);
  const SocketAddress group = address("239.1.2.3");
  EXPECT_EQ(error_of(agent.join(id, this, Sockaddr{group}, false)), EINVAL);
  bind(id, address("192.0.2.9"));
  EXPECT_EQ(error_of(agent.join(id, this, Sockaddr{address("192.0.2.1")}, false)), EINVAL);

  const JoinHandle join = agent.join(id, this, Sockaddr{group}, false).value();
  const Event event = next(client_events, EventType::multicast_join);
  EXPECT_EQ(event.owner, this);
  EXPECT_EQ(event.param.ud.qp_num, 0xffffffU);
  EXPECT_EQ(event.param.ud.qkey, static_cast<std::uint32_t>(RDMA_UDP_QKEY));
  EXPECT_EQ(Gid::from_bytes(&event.param.ud.ah_attr.grh.dgid), group.host);
  EXPECT_EQ(event.param.ud.ah_attr.grh.sgid_index, 9);
  EXPECT_EQ(agent.leave(client_events, join).value(), 1U);
  EXPECT_EQ(error_of(agent.leave(client_events, join)), ENOENT);
}

TEST_F(Multicast, LeavingDropsOnlyThatJoinsEvents) {
  Id& id = create(client_events, RDMA_PS_UDP);
  bind(id, address("2001:db8::1"));
  const JoinHandle first = agent.join(id, this, Sockaddr{address("ff0e::1")}, false).value();
  host.answers_later = true;
  EXPECT_TRUE(agent.join(id, &id, Sockaddr{address("ff0e::2")}, true));
  agent.answer(host.last_ticket, Result<Group>{fail(ETIMEDOUT)});
  EXPECT_EQ(agent.leave(client_events, first).value(), 0U);
  EXPECT_EQ(next(client_events, EventType::multicast_error, -ETIMEDOUT).owner, &id);
  EXPECT_TRUE(client_events.empty());
}

}  // namespace
}  // namespace verbena::cma
