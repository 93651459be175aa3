// Alternate paths, datagram look-ups, the helpers for routers, and limits.

#include <infiniband/verbs.h>

#include "cm/exchange.h"
#include "cm/routing.h"

namespace verbena::cm {
namespace {

class AlternatePath : public Exchange {
 protected:
  PathRecord through(std::uint16_t lid) const {
    PathRecord other_way = path;
    other_way.hop_limit = 0;
    other_way.dlid = Lid{lid};
    other_way.slid = Lid{static_cast<std::uint16_t>(lid + 100)};
    return other_way;
  }
};

TEST_F(AlternatePath, OneInTheReqArmsBothQps) {
  alternate = through(7);
  reach(State::established);
  ibv_qp_attr rtr{.qp_state = IBV_QPS_RTR}, rts{.qp_state = IBV_QPS_RTS};
  EXPECT_TRUE(passive->qp_attributes(rtr).value() & IBV_QP_ALT_PATH);
  EXPECT_EQ(rtr.alt_ah_attr.dlid, 107);
  EXPECT_TRUE(active->qp_attributes(rts).value() & IBV_QP_PATH_MIG_STATE);
  EXPECT_EQ(rts.path_mig_state, IBV_MIG_REARM);

  ASSERT_TRUE(active->migrate());
  EXPECT_FALSE(active->migrate());
  ASSERT_TRUE(active->disconnect(now));
  deliver<Dreq>(client);
  EXPECT_EQ(last.to.remote_lid, Lid{7});
  EXPECT_EQ(server.heard(), "disconnected");
}

TEST_F(AlternatePath, ALapSurvivesASlowOwnerAndALostApr) {
  reach(State::established);
  ASSERT_TRUE(active->propose_alternate(through(7), text("spare"), now));
  EXPECT_FALSE(active->propose_alternate(through(8), {}, now));
  deliver<Lap>(client);
  EXPECT_EQ(server.private_text, "spare");
  ibv_qp_attr rts{.qp_state = IBV_QPS_RTS};
  EXPECT_EQ(passive->qp_attributes(rts).value(), IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE);
  EXPECT_EQ(rts.alt_ah_attr.dlid, 107);
  wake(client);
  deliver<Lap>(client);
  EXPECT_EQ(deliver<Mra>(server).answered, Answered::other);
  isolate(client, 10min);
  ASSERT_TRUE(passive->answer_alternate(AprStatus::loaded));
  const Apr first = drop<Apr>(server);
  wake(client);
  deliver<Lap>(client);
  EXPECT_EQ(deliver<Apr>(server), first);
  hand_over(server, last);
  EXPECT_EQ(server.heard(), "alternate");
  EXPECT_EQ(client.heard(), "alternate answer 0");
  EXPECT_EQ(active->alternate_path()->dlid, passive->alternate_path()->slid);
}

TEST_F(AlternatePath, LateCopiesOfAnEarlierExchangeChangeNothing) {
  reach(State::established);
  server.alternate_verdict = AprStatus::loaded;
  ASSERT_TRUE(active->propose_alternate(through(7), {}, now));
  deliver<Lap>(client);
  const Packet old_lap = last;
  deliver<Apr>(server);
  const Packet old_apr = last;

  server.alternate_verdict = AprStatus::rejected;
  ASSERT_TRUE(active->propose_alternate(through(8), {}, now));
  hand_over(server, old_apr);
  flush();
  hand_over(client, old_lap);
  EXPECT_EQ(server.heard(), "alternate, alternate");
  EXPECT_EQ(client.heard(), "alternate answer 0, alternate answer 3");
  EXPECT_EQ(active->alternate_path()->dlid, Lid{7});
  EXPECT_EQ(passive->alternate_path()->slid, Lid{7});
}

TEST_F(AlternatePath, AnUnansweredLapLeavesTheConnectionUp) {
  reach(State::established);
  EXPECT_FALSE(passive->propose_alternate(through(7), {}, now));
  ASSERT_TRUE(active->propose_alternate(through(7), {}, now));
  isolate(client, stated_wait);
  EXPECT_EQ(client.heard(), "LAP timed out");
  EXPECT_EQ(active->state(), State::established);
  EXPECT_EQ(active->alternate_path(), nullptr);
}

TEST_F(AlternatePath, ADisconnectSupersedesALap) {
  reach(State::established);
  ASSERT_TRUE(active->propose_alternate(through(7), {}, now) && passive->disconnect(now));
  flush();
  isolate(client, 10min);
  EXPECT_EQ(client.heard(), "disconnected");
  EXPECT_EQ(server.heard(), "");
}

using Sidr = Exchange;

TEST_F(Sidr, RepeatsAreOneLookupAndGetOneAnswer) {
  look_up();
  deliver<SidrReq>(client);
  const Packet request = last;
  EXPECT_EQ(server.private_text, "where");
  hand_over(client, request);
  EXPECT_TRUE(quiet());
  ASSERT_TRUE(server.latest->answer_lookup(
      {SidrStatus::valid, Qpn{0x33}, 0x0123'4567, {0xabcdef, 5}, text("here")}, now));
  EXPECT_FALSE(server.latest->answer_lookup({}, now));
  server.release(*server.latest, now);
  const SidrRep first = drop<SidrRep>(server);
  wake(client);
  deliver<SidrReq>(client);
  EXPECT_EQ(deliver<SidrRep>(server), first);
  hand_over(server, last);
  EXPECT_EQ(server.heard(), "lookup");
  EXPECT_EQ(client.heard(), "answer 0");
  EXPECT_EQ(client.private_text, "here");
  EXPECT_EQ(client.answer.qpn, Qpn{0x33});
  EXPECT_EQ(client.answer.qkey, 0x0123'4567);
  EXPECT_EQ(client.answer.ece, (Ece{0xabcdef, 5}));
}

TEST_F(Sidr, ReleaseDeathAndSilenceEachEndALookup) {
  look_up();
  deliver<SidrReq>(client);
  server.release(*server.latest, now);
  deliver<SidrRep>(server);
  look_up();
  isolate(client, stated_wait);
  local = true;
  look_up();
  client.manager->peer_gone(to_server(), now);
  EXPECT_EQ(client.heard(), "answer 2, SIDR_REQ timed out, answer 2");
}

using Routing = Exchange;

TEST_F(Routing, RequestsNameAServiceAndTheRestAnId) {
  client_offer.private_data = text("hello");
  reach(State::rep_sent);
  EXPECT_EQ(wanted_by(last.mad)->service_id, 0x0106'1c06);
  EXPECT_EQ(wanted_by(last.mad)->private_data[0], 'h');
  EXPECT_FALSE(recipient_of(last.mad));
  const Mad rep = take<Rep>(server).mad;
  EXPECT_EQ(recipient_of(rep), active->local_id());
  EXPECT_FALSE(wanted_by(rep));

  const CommId asker = look_up().local_id();
  const Mad request = take<SidrReq>(client).mad;
  EXPECT_EQ(wanted_by(request)->private_data[0], 'w');
  EXPECT_EQ(recipient_of(answer_for_nobody(request).value()), asker);
}

TEST_F(Routing, NoRefusalDrawsAnother) {
  for (auto code = raw(CmAttribute::req); code <= raw(CmAttribute::apr); ++code) {
    MadHeader header = header_of(make_cm_mad(1, Rtu{}));
    header.attribute = code;
    const auto answer = answer_for_nobody(make_mad(header));
    EXPECT_FALSE(answer && answer_for_nobody(*answer)) << code;
  }
}

TEST_F(Routing, TheLobbyWaitsBrieflyForAListener) {
  bool listening = false;
  Lobby lobby{[&](const mad::Address& to, const Mad& mad) {
                if (listening) hand_over(client, {to, mad});
                return listening;
              },
              [&](const mad::Address& to, const Mad& mad) {
                hand_over(server, {to.seen_from_far_end(to.peer), mad});
              }};
  const auto hold = [&] {
    connect();
    lobby.hold(to_server(), take<Req>(client).mad, now);
  };
  const auto drain = [&] {
    const Time start = now;
    while (lobby.deadline() != never) lobby.advance(now = lobby.deadline());
    return now - start;
  };
  hold();
  EXPECT_EQ(drain(), 10ms);
  EXPECT_EQ(client.heard(), "rejected 8");

  hold();
  client.release(*client.latest, now);
  EXPECT_TRUE(lobby.withdraw(to_server(), take<Rej>(client).mad));
  hold();
  listening = true;
  EXPECT_EQ(drain(), 1ms);
  EXPECT_EQ(server.heard(), "request");

  for (std::size_t i = 0; i <= Lobby::capacity; ++i) hold();
  EXPECT_EQ(client.heard(), "rejected 8");
}

using Limits = Exchange;

TEST_F(Limits, WhatIsNoCmMessageIsCounted) {
  connect();
  const Packet packet = take<Req>(client);
  server.manager->receive(packet.to, Bytes{packet.mad}.first(255), now);
  for (const std::size_t byte : {0, 1, 2, 3, 16}) {
    Packet spoilt = packet;
    spoilt.mad[byte] ^= 0x40;
    hand_over(client, spoilt);
  }
  EXPECT_EQ(server.manager->counters().malformed, 6);
  EXPECT_TRUE(quiet() && server.manager->is_empty());
}

TEST_F(Limits, AFloodOfRequestsTakesBoundedMemory) {
  server.restart({.max_half_open = 100, .max_remembered = 200});
  connect();
  const Packet packet = take<Req>(client);
  auto req = body_of<Req>(packet.mad);
  const auto flood = [&](std::uint32_t first) {
    for (std::uint32_t i = first; i < first + 5000; ++i) {
      req.local_id = CommId{i};
      req.qpn = Qpn{i};
      hand_over(client, {packet.to, make_cm_mad(i, req)});
      server.outbox.clear();
    }
  };
  server.react = [&](Connection& connection) { server.release(connection, now); };
  flood(1000);
  EXPECT_EQ(server.manager->connection_count(), 0);
  EXPECT_EQ(server.manager->remembered_count(), 100);
  server.react = nullptr;
  flood(10'000);
  EXPECT_EQ(server.manager->connection_count(), 100);
  EXPECT_EQ(server.manager->counters().dropped_requests, 4900);

  local = true;
  reach(State::established);
}

TEST_F(Limits, TheLimitOnConnectionsIsAClearError) {
  client.restart({.max_connections = 1});
  connect();
  EXPECT_EQ(client.manager->connect(to_server(), {}, now).error().code, ENOMEM);
}

TEST(CommIdOrder, EveryIdComesOnceAndInNoPlainOrder) {
  Random random{1};
  CommIds ids{1023, random};
  std::vector<bool> seen(1 << 22);
  std::set<std::uint32_t> strides;
  std::uint32_t previous = 0;
  for (std::size_t i = 0; i < seen.size(); ++i) {
    const CommId id = ids.next();
    if (prefix_of(id) != 1023 || seen[raw(id) % seen.size()]) FAIL() << i;
    seen[raw(id) % seen.size()] = true;
    if (i < 1000) strides.insert(raw(id) - std::exchange(previous, raw(id)));
  }
  EXPECT_GT(strides.size(), 990);
}

}  // namespace
}  // namespace verbena::cm
