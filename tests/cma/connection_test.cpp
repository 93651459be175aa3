// Listeners, handshakes and event queues.

#include "cma/fixture.h"

namespace verbena::cma {
namespace {

constexpr int no_listener = raw(wire::RejectReason::invalid_service_id);
constexpr int by_consumer = raw(wire::RejectReason::consumer);

using Listens = AgentTest;
using Connects = AgentTest;
using Queues = AgentTest;

std::string text_of(const Event& event) {
  return reinterpret_cast<const char*>(event.private_data.data());
}

TEST_F(Connects, TermsArriveSwappedAndPadded) {
  listen(address("0.0.0.0", port));
  Id& client = route(create(client_events), address("192.0.2.1", port));
  rdma_conn_param asked = terms("hello");
  asked.responder_resources = 3;
  asked.initiator_depth = 2;
  asked.retry_count = 200;
  EXPECT_TRUE(agent.connect(client, asked, {0x15b3, 9}, now));

  const Event request = next(server_events, EventType::connect_request);
  EXPECT_EQ(request.owner, &server_events);
  EXPECT_EQ(text_of(request), "hello");
  EXPECT_EQ(request.param.conn.private_data_len, 56);
  EXPECT_EQ(request.param.conn.responder_resources, 2);
  EXPECT_EQ(request.param.conn.initiator_depth, 3);
  EXPECT_EQ(request.param.conn.retry_count, 7);
  EXPECT_EQ(request.param.conn.qp_num, asked.qp_num);
  EXPECT_EQ(request.ece.vendor_id, 0x15b3U);
  EXPECT_EQ(request.ece.options, 9U);

  Id& server = id_of(request);
  ibv_qp_attr receiving{.qp_state = IBV_QPS_RTR}, sending{.qp_state = IBV_QPS_RTS};
  EXPECT_TRUE(agent.init_qp_attr(server, receiving));
  EXPECT_TRUE(agent.accept(server, &server, terms("welcome"), {}, now));
  const Event reply = next(client_events, EventType::connect_response);
  EXPECT_EQ(text_of(reply), "welcome");
  EXPECT_EQ(reply.param.conn.private_data_len, 196);
  EXPECT_TRUE(agent.init_qp_attr(client, sending));
  EXPECT_EQ(sending.sq_psn, receiving.rq_psn);
  EXPECT_EQ(receiving.dest_qp_num, asked.qp_num);
}

TEST_F(Connects, TooMuchPrivateDataFailsAConnectAndRejectsAnAccept) {
  listen(address("0.0.0.0", port));
  Id& client = route(create(client_events), address("192.0.2.1", port));
  EXPECT_EQ(error_of(agent.connect(client, terms(std::string(57, 'x')), {}, now)), EINVAL);
  EXPECT_TRUE(agent.connect(client, terms(std::string(56, 'x')), {}, now));
  EXPECT_EQ(error_of(agent.accept(take_request(), this, terms(std::string(197, 'x')), {}, now)),
            EINVAL);
  next(client_events, EventType::rejected, by_consumer);
}

TEST_F(Connects, BothSidesSeeTheDisconnectionAndTheEndOfTimeWait) {
  listen(address("0.0.0.0", port));
  Id& client = connect(address("192.0.2.1", port));
  Id& server = establish(client);
  EXPECT_TRUE(agent.disconnect(client, now));
  next(server_events, EventType::disconnected);
  EXPECT_TRUE(is_quiet(client_events));
  EXPECT_TRUE(agent.disconnect(server, now));
  next(client_events, EventType::disconnected);
  EXPECT_TRUE(agent.disconnect(client, now));
  pass(10s);
  next(client_events, EventType::timewait_exit);
  next(server_events, EventType::timewait_exit);
}

TEST_F(Connects, ARejectionCarriesItsData) {
  listen(address("0.0.0.0", port));
  connect(address("192.0.2.1", port));
  Id& server = take_request();
  EXPECT_EQ(error_of(agent.reject(server, 1, {}, now)), EINVAL);
  EXPECT_TRUE(agent.reject(server, 0, bytes_of("busy"), now));
  const Event event = next(client_events, EventType::rejected, by_consumer);
  EXPECT_EQ(text_of(event), "busy");
  EXPECT_EQ(event.param.conn.private_data_len, 148);
}

TEST_F(Connects, NotifyStandsInForALostRtu) {
  listen(address("0.0.0.0", port));
  connect(address("192.0.2.1", port));
  Id& server = take_request();
  EXPECT_TRUE(agent.accept(server, &server, terms(), {}, now));
  EXPECT_EQ(error_of(agent.notify(server, IBV_EVENT_QP_FATAL)), EINVAL);
  EXPECT_TRUE(agent.notify(server, IBV_EVENT_COMM_EST));
  next(server_events, EventType::established);
  EXPECT_EQ(error_of(agent.notify(server, IBV_EVENT_COMM_EST)), EISCONN);
}

TEST_F(Connects, ASilentHostIsUnreachable) {
  host.local = false;
  connect(address("192.0.2.1", port));
  while (client_events.empty() && agent.manager().deadline() != never)
    agent.manager().advance(now = agent.manager().deadline());
  host.sent.clear();
  next(client_events, EventType::unreachable, -ETIMEDOUT);
}

TEST_F(Connects, ADeadProcessDisconnects) {
  listen(address("0.0.0.0", port));
  establish(connect(address("192.0.2.1", port)));
  agent.manager().peer_gone({.peer = FakeHost::process}, now);
  next(client_events, EventType::disconnected);
}

TEST_F(Connects, ALookupReturnsTheQpAndAnAddressHandle) {
  listen(address("0.0.0.0", port), 0, RDMA_PS_UDP);
  connect(address("192.0.2.5", port), RDMA_PS_UDP);
  const Event request = next(server_events, EventType::connect_request);
  EXPECT_EQ(request.param.ud.private_data_len, 180);
  const rdma_conn_param offered = terms("here");
  EXPECT_TRUE(agent.accept(id_of(request), this, offered, {}, now));

  const Event answer = next(client_events, EventType::established);
  EXPECT_EQ(text_of(answer), "here");
  EXPECT_EQ(answer.param.ud.qp_num, offered.qp_num);
  EXPECT_EQ(Gid::from_bytes(&answer.param.ud.ah_attr.grh.dgid), address("192.0.2.5").host);

  connect(address("192.0.2.5", port + 1), RDMA_PS_UDP);
  next(client_events, EventType::unreachable, raw(wire::SidrStatus::unsupported));
}

TEST_F(Connects, ByGidTheWholePrivateDataIsTheProgramsOwn) {
  listen(address("gid ::", port));
  Id& client = route(create(client_events), address("gid 2001:db8::4", port));
  EXPECT_TRUE(agent.connect(client, terms(std::string(92, 'x')), {}, now));
  const Event request = next(server_events, EventType::connect_request);
  EXPECT_EQ(request.param.conn.private_data_len, 92);
  EXPECT_EQ(to_string(id_of(request).source), "[gid 2001:db8::4]:7174");
}

TEST_F(Connects, TheWildcardMeansThisHost) {
  listen(address("0.0.0.0", port));
  EXPECT_EQ(to_string(establish(connect(address("0.0.0.0", port))).source), "127.0.0.1:7174");
}

TEST_F(Listens, AWildcardsNewIdHasTheAddressThatWasAskedFor) {
  listen(address("::", port));
  for (const SocketAddress& asked :
       {address("192.0.2.7", port), address("2001:db8::8", port), address("fe80::9", port, 2)}) {
    Id& client = connect(asked);
    const Id& server = establish(client);
    EXPECT_EQ(to_string(server.source), to_string(asked));
    EXPECT_EQ(to_string(server.destination), to_string(client.source));
    EXPECT_EQ(server.attachment->gid_index, asked.host.bytes[15]);
  }
}

TEST_F(Listens, EachAddressHasItsOwnListener) {
  const Id& first = listen(address("192.0.2.1", port));
  const Id& second = listen(address("192.0.2.2", port));
  connect(address("192.0.2.2", port));
  deliver();
  EXPECT_TRUE(first.events.empty());
  EXPECT_FALSE(second.events.empty());
  connect(address("192.0.2.3", port));
  next(client_events, EventType::rejected, by_consumer);
  connect(address("192.0.2.1", port + 1));
  next(client_events, EventType::rejected, no_listener);
}

TEST_F(Listens, FamilyOnlyLeavesTheOtherFamilyAlone) {
  Id& id = create(server_events);
  set(id, RDMA_OPTION_ID_AFONLY, 1);
  bind(id, address("::", port));
  EXPECT_TRUE(agent.listen(id, 0));
  connect(address("192.0.2.1", port));
  next(client_events, EventType::rejected, by_consumer);
  listen(address("0.0.0.0", port));
  establish(connect(address("192.0.2.1", port)));
}

TEST_F(Listens, OtherHostsReachNeitherLoopbackNorAnotherAddressOrDevice) {
  host.local = false;
  Id& on_loopback = listen(address("127.0.0.1", port));
  connect(address("192.0.2.1", port));
  next(client_events, EventType::rejected, by_consumer);
  agent.destroy(on_loopback, now);

  listen(address("192.0.2.1", port));
  connect(address("192.0.2.1", port));
  host.sent.back().first.local_gid = address("192.0.2.2").host;
  deliver();
  connect(address("192.0.2.1", port));
  host.sent.back().first.device = 3;
  EXPECT_TRUE(is_quiet(server_events));
}

TEST_F(Listens, TheQpTypeMustMatch) {
  listen(address("0.0.0.0", port), 0, RDMA_PS_IB);
  Id& client = route(create(client_events, RDMA_PS_IB, IBV_QPT_UC), address("192.0.2.1", port));
  EXPECT_TRUE(agent.connect(client, terms(), {}, now));
  next(client_events, EventType::rejected, by_consumer);
}

TEST_F(Listens, LocalRequestsWaitBehindAFullBacklog) {
  listen(address("0.0.0.0", port), 1);
  std::array<Id*, 4> clients{};
  for (Id*& client : clients) client = &connect(address("192.0.2.1", port));
  agent.destroy(*clients[1], now);

  EXPECT_EQ(take_request().destination.port, clients[0]->source.port);
  EXPECT_EQ(take_request().destination.port, clients[2]->source.port);
  // The fourth was beyond `max_overflow`.
  EXPECT_TRUE(is_quiet(server_events));
  pass(1s);
  EXPECT_EQ(take_request().destination.port, clients[3]->source.port);
  EXPECT_TRUE(is_quiet(client_events));
}

TEST_F(Listens, ClosingRejectsQueuedAndWaitingRequests) {
  Id& listener = listen(address("0.0.0.0", port), 1);
  connect(address("192.0.2.1", port));
  connect(address("192.0.2.1", port));
  deliver();
  EXPECT_EQ(agent.destroy(listener, now), 0U);
  EXPECT_TRUE(server_events.empty());
  next(client_events, EventType::rejected, no_listener);
  next(client_events, EventType::rejected, by_consumer);
  EXPECT_EQ(agent.id_count(), 2U);
}

TEST_F(Queues, ARequestsIdHasNoEventsUntilItIsAccepted) {
  listen(address("0.0.0.0", port));
  Id& client = connect(address("192.0.2.1", port));
  Id& server = take_request();
  agent.destroy(client, now);
  EXPECT_TRUE(is_quiet(server_events));
  EXPECT_EQ(error_of(agent.accept(server, this, terms(), {}, now)), EINVAL);
}

TEST_F(Queues, DestroyingDropsEventsAndCountsThoseTaken) {
  Id& id = create(client_events);
  const Handle handle = id.handle;
  EXPECT_TRUE(agent.write_event(id, EventType::user, 3, 42));
  EXPECT_TRUE(agent.write_event(id, EventType::user, 4, 43));
  EXPECT_EQ(next(client_events, EventType::user, 3).param.argument, 42U);
  EXPECT_EQ(agent.destroy(id, now), 1U);
  EXPECT_TRUE(client_events.empty());
  create(client_events);
  EXPECT_EQ(error_of(agent.find(client_events, handle)), ENOENT);
}

TEST_F(Queues, RequestsMigrateWithTheirListener) {
  Id& listener = listen(address("0.0.0.0", port));
  connect(address("192.0.2.1", port));
  deliver();
  EventQueue other;
  EXPECT_EQ(agent.migrate(listener, other), 0U);
  EXPECT_TRUE(server_events.empty());
  EXPECT_EQ(error_of(agent.find(server_events, listener.handle)), EINVAL);
  EXPECT_TRUE(agent.find(other, next(other, EventType::connect_request).id));
  agent.close(other, now);
}

TEST_F(Queues, DeviceEventsReachOnlyThatDevicesIds) {
  listen(address("0.0.0.0", port));
  const Id& bound = listen(address("192.0.2.1", port + 1));
  agent.device_changed(1);
  agent.device_changed(2);
  EXPECT_EQ(next(server_events, EventType::addr_change).id, bound.handle);
  agent.device_removed(2, now);
  EXPECT_EQ(next(server_events, EventType::device_removal).id, bound.handle);
  EXPECT_TRUE(server_events.empty());
  EXPECT_EQ(error_of(agent.find(server_events, bound.handle)), ENXIO);
  EXPECT_EQ(ports.size(), 1U);
}

TEST(Memory, AConnectedIdTakesUnderOneKilobyte) {
  EXPECT_LT(sizeof(Id) + sizeof(cm::Connection), 900U);
}

}  // namespace
}  // namespace verbena::cma
