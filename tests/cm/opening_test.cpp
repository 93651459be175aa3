// Setting connections up: terms, losses, repeats, slow owners and stale peers.

#include <infiniband/verbs.h>

#include "cm/exchange.h"
#include "support/capture.h"

namespace verbena::cm {
namespace {

using Opening = Exchange;

std::pair<int, ibv_qp_attr> attributes_for(const Connection& connection, ibv_qp_state state) {
  ibv_qp_attr attributes{.qp_state = state};
  const int mask = connection.qp_attributes(attributes).value_or(-1);
  return {mask, attributes};
}

TEST_F(Opening, ThreeMessagesCarryEachSidesTerms) {
  client_offer.private_data = text("hello");
  client_offer.ece = {0xabcdef, 7};
  server_offer.private_data = text("welcome");
  server_offer.ece = {0x123456, 3};
  Connection& connection = connect();
  const Req req = deliver<Req>(client);
  EXPECT_EQ(prefix_of(req.local_id), 2);
  EXPECT_EQ(server.private_text, "hello");
  EXPECT_EQ(server.request.offer.private_data.size(), 92);
  EXPECT_EQ(server.request.offer.ece, client_offer.ece);
  EXPECT_EQ(server.request.path.sgid, server.gid);
  EXPECT_EQ(server.request.path.packet_lifetime, 16);
  EXPECT_EQ(server.latest->address().device, 2);

  ASSERT_TRUE(server.latest->accept(server_offer, now));
  EXPECT_EQ(prefix_of(deliver<Rep>(server).local_id), 1);
  EXPECT_EQ(client.private_text, "welcome");
  EXPECT_EQ(client.offer.ece, server_offer.ece);
  ASSERT_TRUE(connection.confirm(text("ready")));
  deliver<Rtu>(client);
  EXPECT_EQ(server.private_text, "ready");
  EXPECT_EQ(client.heard(), "reply");
  EXPECT_EQ(server.heard(), "request, established");
  EXPECT_TRUE(quiet());
  EXPECT_EQ(client.manager->deadline(), never);
  EXPECT_EQ(server.manager->deadline(), never);
}

/// Given the kernel's terms, we must send the kernel's bytes, but for the IDs that we choose.
TEST_F(Opening, OurMessagesAreTheKernelsByteForByte) {
  std::vector<Mad> kernel;
  for (const auto& packet : testing::read_capture(CAPTURES "/rping-ipv4.pcap")) {
    if (const auto mad = packet.mad()) kernel.push_back(*mad);
  }
  auto req = body_of<Req>(kernel.at(0));
  auto rep = body_of<Rep>(kernel.at(1));
  client.restart({.ca_guid = req.ca_guid});
  server.restart({.ca_guid = rep.ca_guid});
  path.flow_label = req.primary.flow_label;
  path.rate = req.primary.rate;
  client_offer = {req.qpn, req.starting_psn, 1, 1, 7, 7, false, false, {}, req.private_data};
  req.local_id = connect().local_id();
  EXPECT_EQ(drop<Req>(client), req);

  const auto from_kernel = [&](const Mad& mad) { hand_over(client, {to_server(), mad}); };
  from_kernel(kernel[0]);
  ASSERT_TRUE(server.latest->accept({rep.qpn, rep.starting_psn, 1, 1, 0, 7}, now));
  const CommId ours = rep.local_id = server.latest->local_id();
  EXPECT_EQ(take<Rep>(server).mad, make_cm_mad(header_of(kernel[1]).tid, rep));

  auto rtu = body_of<Rtu>(kernel.at(2));
  auto dreq = body_of<Dreq>(kernel.at(3));
  auto drep = body_of<Drep>(kernel.at(4));
  rtu.remote_id = dreq.remote_id = drep.local_id = ours;
  from_kernel(make_cm_mad(header_of(kernel[2]).tid, rtu));
  from_kernel(make_cm_mad(header_of(kernel[3]).tid, dreq));
  ASSERT_TRUE(server.latest->disconnect(now));
  EXPECT_EQ(take<Drep>(server).mad, make_cm_mad(header_of(kernel[4]).tid, drep));
  EXPECT_EQ(server.heard(), "request, established, disconnected");
}

TEST_F(Opening, QpAttributesOfTheTwoEndsFitTogether) {
  reach(State::established);
  const auto [rtr_mask, rtr] = attributes_for(*active, IBV_QPS_RTR);
  const auto [rts_mask, rts] = attributes_for(*active, IBV_QPS_RTS);
  const ibv_qp_attr far_rtr = attributes_for(*passive, IBV_QPS_RTR).second;
  const ibv_qp_attr far_rts = attributes_for(*passive, IBV_QPS_RTS).second;
  EXPECT_EQ(rtr_mask, IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                          IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
  EXPECT_EQ(rts_mask, IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                          IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_TIMEOUT);
  using Pair = std::pair<unsigned, unsigned>;
  EXPECT_EQ(Pair(rtr.dest_qp_num, far_rtr.dest_qp_num), Pair(0x22, 0x11));
  EXPECT_EQ(Pair(rtr.rq_psn, far_rts.sq_psn), Pair(1000, 1000));
  EXPECT_EQ(Pair(rts.sq_psn, far_rtr.rq_psn), Pair(2000, 2000));
  EXPECT_EQ(Pair(rts.max_rd_atomic, far_rtr.max_dest_rd_atomic), Pair(2, 2));
  EXPECT_EQ(Pair(rtr.max_dest_rd_atomic, far_rts.max_rd_atomic), Pair(1, 1));
  EXPECT_EQ(Pair(rts.retry_cnt, far_rts.retry_cnt), Pair(5, 5));
  EXPECT_EQ(Pair(rts.rnr_retry, far_rts.rnr_retry), Pair(4, 6));
  EXPECT_EQ(Pair(rts.timeout, far_rts.timeout), Pair(17, 17));
  EXPECT_EQ(Pair(rtr.path_mtu, far_rtr.path_mtu), Pair(IBV_MTU_1024, IBV_MTU_1024));
  EXPECT_EQ(Gid::from_bytes(&rtr.ah_attr.grh.dgid), server.gid);
  EXPECT_EQ(Gid::from_bytes(&far_rtr.ah_attr.grh.dgid), client.gid);
}

TEST_F(Opening, QpAttributesBeyondInitNeedThePeersTerms) {
  client_offer.responder_resources = 0;
  reach(State::req_sent);
  EXPECT_EQ(attributes_for(*active, IBV_QPS_INIT).second.qp_access_flags, IBV_ACCESS_REMOTE_WRITE);
  EXPECT_EQ(attributes_for(*active, IBV_QPS_RTR).first, -1);
  EXPECT_EQ(attributes_for(*active, IBV_QPS_RTS).first, -1);
  EXPECT_EQ(attributes_for(*active, IBV_QPS_ERR).first, -1);
}

TEST_F(Opening, AnXrcTargetIsNamedAsInLinuxAndOutlivesItsOwner) {
  transport = CmTransport::extended;
  reach(State::rep_sent);
  EXPECT_EQ(body_of<Req>(last.mad).extended_transport, 1);
  const Rep rep = deliver<Rep>(server);
  EXPECT_EQ(std::pair(rep.qpn, rep.eecn), std::pair(Qpn{0}, 0x22U));
  EXPECT_EQ(client.offer.qpn, server_offer.qpn);
  EXPECT_FALSE(attributes_for(*active, IBV_QPS_RTR).first & IBV_QP_MIN_RNR_TIMER);
  EXPECT_TRUE(attributes_for(*active, IBV_QPS_RTS).first & IBV_QP_RETRY_CNT);
  EXPECT_TRUE(attributes_for(*passive, IBV_QPS_RTR).first & IBV_QP_MIN_RNR_TIMER);
  EXPECT_EQ(attributes_for(*passive, IBV_QPS_RTS).first,
            IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT);
  ASSERT_TRUE(active->confirm());
  deliver<Rtu>(client);
  server.release(*passive, now);
  EXPECT_TRUE(quiet());
}

TEST_F(Opening, WrongCallsFailAndChangeNothing) {
  const std::string too_long(225, 'x');
  client_offer.private_data = text(too_long).first(93);
  EXPECT_EQ(client.manager->connect(to_server(), {.offer = client_offer}, now).error().code,
            EINVAL);
  client_offer.private_data = {};
  reach(State::req_received);
  EXPECT_FALSE(passive->accept({.private_data = text(too_long).first(197)}, now));
  EXPECT_FALSE(passive->reject(RejectReason::consumer, text(too_long).first(149), now));
  EXPECT_FALSE(passive->confirm() || passive->establish() || passive->disconnect(now));
  EXPECT_FALSE(active->accept({}, now) || active->confirm() || active->ask_for_time(1));
  EXPECT_FALSE(active->answer_lookup({}, now) || active->migrate());
  EXPECT_EQ(active->disconnect(now).error().why,
            "cannot disconnect: the connection is waiting for the peer to accept");
  EXPECT_TRUE(quiet());
  EXPECT_TRUE(passive->accept({.private_data = text(too_long).first(196)}, now));
}

TEST_F(Opening, ALostReqIsRepeatedAfterAbout200Milliseconds) {
  connect();
  const Req first = drop<Req>(client);
  EXPECT_LE(abs(wake(client) - 200ms), 25ms);
  EXPECT_EQ(deliver<Req>(client), first);
  EXPECT_EQ(server.heard(), "request");
}

TEST_F(Opening, ALostRepIsRepeatedByTheTimerOrForARepeatedReq) {
  reach(State::rep_sent);
  const Rep first = drop<Rep>(server);
  wake(server);
  EXPECT_EQ(drop<Rep>(server), first);
  wake(client);
  deliver<Req>(client);
  EXPECT_EQ(deliver<Rep>(server), first);
  EXPECT_EQ(server.heard(), "");
  EXPECT_EQ(server.manager->counters().duplicates[CmAttribute::req], 1);
}

TEST_F(Opening, ARepeatedRepRecoversALostRtu) {
  reach(State::rep_received);
  ASSERT_TRUE(active->confirm(text("ready")));
  const Rtu first = drop<Rtu>(client);
  wake(server);
  deliver<Rep>(server);
  EXPECT_EQ(deliver<Rtu>(client), first);
  hand_over(client, last);
  EXPECT_EQ(client.heard(), "");
  EXPECT_EQ(server.heard(), "established");
}

TEST_F(Opening, DataBeforeTheRtuEstablishes) {
  reach(State::rep_received);
  ASSERT_TRUE(active->confirm());
  EXPECT_TRUE(passive->establish());
  EXPECT_EQ(passive->establish().error().code, EISCONN);
  deliver<Rtu>(client);
  EXPECT_EQ(server.heard(), "");
  EXPECT_EQ(server.manager->deadline(), never);
}

TEST_F(Opening, ASilentHostIsGivenAllTheStatedTime) {
  connect();
  isolate(client, stated_wait - 1ms);
  EXPECT_EQ(client.heard(), "");
  wake(client);
  EXPECT_EQ(client.heard(), "REQ timed out");
  EXPECT_EQ(drop<Rej>(client).reason, RejectReason::timeout);
}

TEST_F(Opening, AConnectTimeoutAppliesOnlyToASilentHost) {
  client.restart({.connect_timeout = 1s});
  connect();
  isolate(client, 1s);
  EXPECT_EQ(client.heard(), "REQ timed out");
  reach(State::mra_req_received);
  isolate(client, 1min);
  EXPECT_EQ(client.heard(), "");
}

TEST_F(Opening, AnUnansweredRepEndsBothSides) {
  reach(State::rep_received);
  ASSERT_TRUE(active->confirm());
  isolate(server, stated_wait - 1ms);
  wake(server);
  EXPECT_EQ(server.heard(), "REP timed out");
  deliver<Rej>(server);
  EXPECT_EQ(client.heard(), "rejected 4");
}

TEST_F(Opening, ASlowAcceptDrawsAnMraThatExtendsTheWaitOnce) {
  reach(State::req_received);
  EXPECT_TRUE(quiet());
  wake(client);
  deliver<Req>(client);
  EXPECT_EQ(deliver<Mra>(server).service_timeout, 24);
  EXPECT_EQ(active->state(), State::mra_req_received);
  isolate(client, ib_timeout(24) * 16);
  EXPECT_EQ(client.heard(), "");
  hand_over(server, last);
  isolate(client, 10s);
  EXPECT_EQ(client.heard(), "REQ timed out");
}

TEST_F(Opening, ASlowConfirmDrawsAnMraToo) {
  reach(State::rep_received);
  wake(server);
  deliver<Rep>(server);
  EXPECT_EQ(deliver<Mra>(client).answered, Answered::rep);
  isolate(server, 10min);
  ASSERT_TRUE(active->confirm());
  deliver<Rtu>(client);
  EXPECT_EQ(server.heard(), "established");
}

TEST_F(Opening, ALocalPeerMaySitInADebugger) {
  local = true;
  reach(State::req_received);
  isolate(client, 5h);
  ASSERT_TRUE(passive->accept(server_offer, now));
  deliver<Rep>(server);
  isolate(server, 5h);
  ASSERT_TRUE(active->confirm());
  deliver<Rtu>(client);
  EXPECT_EQ(client.heard() + "; " + server.heard(), "reply; established");
  EXPECT_TRUE(server.ledger.empty());
}

TEST_F(Opening, TheLocalProcessThatAnswersBecomesThePeer) {
  mad::Address guess = to_server();
  guess.peer = mad::Peer{9};
  Connection& connection = client.own(
      client.manager->connect(guess, {.path = path, .offer = client_offer}, now).value());
  deliver<Req>(client);
  ASSERT_TRUE(server.latest->accept(server_offer, now));
  deliver<Rep>(server);
  EXPECT_EQ(connection.address().peer, server.name);
  client.manager->peer_gone(guess, now);
  EXPECT_EQ(client.heard(), "reply");
}

TEST_F(Opening, AnIgnoredRequestComesAgain) {
  reach(State::req_received);
  server.ignore(*passive);
  EXPECT_TRUE(quiet() && server.manager->is_empty());
  wake(client);
  deliver<Req>(client);
  EXPECT_EQ(server.heard(), "request");
}

TEST_F(Opening, ALateReqNeverBecomesASecondRequest) {
  connect();
  const Packet req = take<Req>(client);
  hand_over(client, req);
  ASSERT_TRUE(server.latest->accept(server_offer, now));
  deliver<Rep>(server);
  ASSERT_TRUE(client.latest->confirm());
  deliver<Rtu>(client);
  hand_over(client, req);
  server.release(*server.latest, now);
  deliver<Dreq>(server);
  client.release(*client.latest, now);
  deliver<Drep>(client);
  ASSERT_EQ(server.manager->connection_count(), 0);
  isolate(server, ib_timeout(17));
  hand_over(client, req);
  EXPECT_EQ(server.heard(), "request, established");
  EXPECT_TRUE(quiet());
}

TEST_F(Opening, AReusedIdWithNewTermsIsANewRequest) {
  reach(State::req_received);
  const Packet first = last;
  server.release(*passive, now);
  drop<Rej>(server);
  auto req = body_of<Req>(first.mad);
  req.starting_psn = req.starting_psn + 1;
  hand_over(client, {first.to, make_cm_mad(1, req)});
  EXPECT_EQ(server.heard(), "request");
}

TEST_F(Opening, ARestartedClientsQpMakesTheOldConnectionStale) {
  reach(State::established);
  client.restart({});
  connect();
  deliver<Req>(client);
  deliver<Dreq>(server);
  deliver<Rej>(server);
  deliver<Drep>(client);
  EXPECT_EQ(client.heard(), "rejected 10");
  EXPECT_EQ(server.heard(), "disconnected");
  EXPECT_EQ(server.manager->counters().stale_connections, 1);
  reach(State::established);
}

TEST_F(Opening, ARestartedServersQpMakesTheOldConnectionStale) {
  reach(State::established);
  server.restart({});
  client_offer.qpn = Qpn{0x12};
  reach(State::rep_sent);
  deliver<Rep>(server);
  deliver<Dreq>(client);
  EXPECT_EQ(deliver<Rej>(client).answered, Answered::rep);
  deliver<Drep>(server);
  EXPECT_EQ(client.heard(), "rejected 10, disconnected");
  EXPECT_EQ(server.heard(), "rejected 10");
}

TEST_F(Opening, AQpIsFreeAgainOnceItsDreqHasArrived) {
  reach(State::dreq_received);
  connect();
  deliver<Req>(client);
  EXPECT_EQ(server.heard(), "request");
}

TEST_F(Opening, UnusableRequestsAreRejectedWithoutTheHandler) {
  connect();
  const Packet packet = take<Req>(client);
  const auto reason_for = [&](auto spoil) {
    auto req = body_of<Req>(packet.mad);
    req.local_id =
        CommId{raw(req.local_id) + 1 + std::uint32_t(server.manager->remembered_count())};
    spoil(req);
    hand_over(client, {packet.to, make_cm_mad(1, req)});
    return drop<Rej>(server).reason;
  };
  using enum RejectReason;
  EXPECT_EQ(reason_for([](Req& req) { req.transport = CmTransport::rd; }), invalid_transport);
  EXPECT_EQ(reason_for([](Req& req) { req.mtu = 6; }), invalid_mtu);
  EXPECT_EQ(reason_for([](Req& req) { req.primary.local_gid.bytes[15] = 9; }), invalid_gid);
  EXPECT_EQ(server.heard(), "");
}

}  // namespace
}  // namespace verbena::cm
