// Ending connections: rejections, disconnects, release, dead peers and killed owners.

#include "cm/exchange.h"

namespace verbena::cm {
namespace {

using Closing = Exchange;

TEST_F(Closing, ALostRejIsRepeatedForAsLongAsThePeerMayAsk) {
  reach(State::req_received);
  const Packet req = last;
  ASSERT_TRUE(passive->reject(RejectReason::consumer, text("not today"), now));
  server.release(*passive, now);
  const Rej first = drop<Rej>(server);
  isolate(server, stated_wait);
  hand_over(client, req);
  EXPECT_EQ(deliver<Rej>(server), first);
  hand_over(server, last);
  EXPECT_EQ(client.heard(), "rejected 28");
  EXPECT_EQ(client.private_text, "not today");
  EXPECT_EQ(server.heard(), "");
}

TEST_F(Closing, AfterAnMraARejIsRememberedLonger) {
  reach(State::req_received);
  const Packet req = last;
  ASSERT_TRUE(passive->ask_for_time(24));
  server.release(*passive, now);
  isolate(server, ib_timeout(24) * 16);
  hand_over(client, req);
  drop<Rej>(server);
}

TEST_F(Closing, ALostRejOfTheRepIsRepeated) {
  reach(State::rep_received);
  ASSERT_TRUE(active->reject(RejectReason::vendor_option_unsupported, {}, now));
  client.release(*active, now);
  drop<Rej>(client);
  wake(server);
  deliver<Rep>(server);
  deliver<Rej>(client);
  EXPECT_EQ(server.heard(), "rejected 35");
}

TEST_F(Closing, AWithdrawnRepIsRejectedAgainForTheReqOrTheRtu) {
  reach(State::rep_sent);
  const Packet req = last;
  server.release(*passive, now);
  deliver<Rep>(server);
  EXPECT_EQ(drop<Rej>(server).answered, Answered::other);
  hand_over(client, req);
  EXPECT_EQ(drop<Rej>(server).answered, Answered::req);
  ASSERT_TRUE(active->confirm());
  deliver<Rtu>(client);
  deliver<Rej>(server);
  EXPECT_EQ(client.heard(), "reply, rejected 28");
}

TEST_F(Closing, AWithdrawnRequestNamesItsHostForLinux) {
  reach(State::req_received);
  client.release(*active, now);
  const Rej rej = deliver<Rej>(client);
  EXPECT_EQ(rej.remote_id, CommId{});
  EXPECT_EQ(rej.info_length, 8);
  EXPECT_EQ(rej.info, (AdditionalInfo{0, 0, 0, 0, 0, 0, 0, 2}));
  EXPECT_EQ(server.heard(), "rejected 4");
  EXPECT_FALSE(passive->accept(server_offer, now));
}

TEST_F(Closing, ARepForAForgottenRequestIsRejectedAtOnce) {
  reach(State::rep_sent);
  client.restart({});
  deliver<Rep>(server);
  deliver<Rej>(client);
  EXPECT_EQ(server.heard(), "rejected 6");
}

TEST_F(Closing, ASecondRepFromARestartedServerLeavesTheFirstAlone) {
  reach(State::req_received);
  const Packet req = last;
  ASSERT_TRUE(passive->accept(server_offer, now));
  deliver<Rep>(server);
  server.restart({});
  hand_over(client, req);
  ASSERT_TRUE(server.latest->accept(server_offer, now));
  deliver<Rep>(server);
  deliver<Rej>(client);
  EXPECT_EQ(client.heard(), "reply");
  EXPECT_EQ(server.heard(), "request, rejected 6");
}

TEST_F(Closing, TheDrepWaitsForTheOwnerAndTimeWaitFollows) {
  reach(State::established);
  ASSERT_TRUE(passive->disconnect(now, text("bye")));
  EXPECT_EQ(deliver<Dreq>(server).remote_qpn, client_offer.qpn);
  const Packet dreq = last;
  hand_over(server, dreq);
  EXPECT_EQ(client.heard(), "disconnected");
  EXPECT_EQ(client.private_text, "bye");
  EXPECT_TRUE(quiet());
  ASSERT_TRUE(active->disconnect(now, text("so long")));
  deliver<Drep>(client);
  EXPECT_EQ(header_of(last.mad).tid, header_of(dreq.mad).tid);
  hand_over(client, last);
  EXPECT_EQ(server.private_text, "so long");
  EXPECT_FALSE(passive->disconnect(now));
  EXPECT_EQ(wake(server), ib_timeout(17));
  wake(client);
  EXPECT_EQ(server.heard(), "disconnected, time-wait over");
  EXPECT_EQ(client.heard(), "time-wait over");
}

TEST_F(Closing, ALostDrepIsRepeatedInTimeWaitAndAfterRelease) {
  reach(State::dreq_received);
  ASSERT_TRUE(passive->disconnect(now));
  const Drep first = drop<Drep>(server);
  wake(client);
  deliver<Dreq>(client);
  EXPECT_EQ(drop<Drep>(server), first);
  server.release(*passive, now);
  wake(client);
  deliver<Dreq>(client);
  EXPECT_EQ(deliver<Drep>(server), first);
  EXPECT_EQ(client.heard(), "disconnected");
}

TEST_F(Closing, CrossingDisconnectsGiveOneEventEach) {
  reach(State::established);
  ASSERT_TRUE(active->disconnect(now) && passive->disconnect(now));
  flush();
  EXPECT_EQ(client.heard() + "; " + server.heard(), "disconnected; disconnected");
  EXPECT_EQ(active->state(), State::time_wait);
  EXPECT_EQ(passive->state(), State::time_wait);
}

TEST_F(Closing, CrossingDisconnectsSurviveTheLossOfOne) {
  reach(State::established);
  ASSERT_TRUE(active->disconnect(now) && passive->disconnect(now));
  drop<Dreq>(server);
  deliver<Dreq>(client);
  deliver<Drep>(server);
  EXPECT_EQ(client.heard() + "; " + server.heard(), "disconnected; disconnected");
}

TEST_F(Closing, ADreqMayOvertakeTheRtu) {
  reach(State::rep_received);
  ASSERT_TRUE(active->confirm() && active->disconnect(now));
  const Packet rtu = take<Rtu>(client);
  deliver<Dreq>(client);
  hand_over(client, rtu);
  isolate(server, 10min);
  EXPECT_EQ(server.heard(), "disconnected") << "and the superseded REP never times out";
}

TEST_F(Closing, AnUnansweredDreqTimesOut) {
  reach(State::dreq_sent);
  isolate(client, stated_wait + 1s);
  EXPECT_EQ(client.heard(), "DREQ timed out, time-wait over");
}

TEST_F(Closing, ALocalPeerThatNeverDisconnectsIsNotWaitedFor) {
  local = true;
  reach(State::dreq_sent);
  isolate(client, stated_wait + 1s);
  EXPECT_EQ(client.heard(), "DREQ timed out, time-wait over");
}

TEST_F(Closing, AReleasedConnectionRepeatsItsDreqButNotForEver) {
  local = true;
  reach(State::established);
  client.release(*active, now);
  drop<Dreq>(client);
  wake(client);
  deliver<Dreq>(client);
  EXPECT_EQ(server.heard(), "disconnected");
  isolate(client, stated_wait);
  EXPECT_TRUE(client.manager->is_empty());
  EXPECT_EQ(client.heard(), "");
}

TEST_F(Closing, OnlyThePeerCanEndAConnection) {
  reach(State::dreq_sent);
  const Packet real = take<Dreq>(client);
  Packet other_host = real, local_process = real, other_qp = real, other_id = real;
  other_host.to.local_gid.bytes[15] = 9;
  local_process.to.peer = server.name;
  other_qp.mad[24 + 10] ^= 1;
  other_id.mad[24 + 3] ^= 1;
  for (const Packet& packet : {other_host, local_process, other_qp, other_id}) {
    hand_over(client, packet);
  }
  EXPECT_EQ(passive->state(), State::established);
  EXPECT_EQ(server.manager->counters().unexpected, 4);
}

TEST_F(Closing, AHostWithNoRoceIsUnreachableAtOnce) {
  connect();
  look_up();
  client.manager->peer_gone({.remote_gid = client.gid}, now);
  EXPECT_EQ(client.heard(), "");
  client.manager->peer_gone({.remote_gid = server.gid}, now);
  EXPECT_EQ(client.heard(), "REQ unreachable, SIDR_REQ unreachable");
}

TEST_F(Closing, AConnectionOutlivesAPortThatWasClosedForAMoment) {
  reach(State::established);
  client.manager->peer_gone({.remote_gid = server.gid}, now);
  isolate(client, 1min);
  ASSERT_TRUE(active->disconnect(now));
  drop<Dreq>(client);
  client.manager->peer_gone({.remote_gid = server.gid}, now);
  EXPECT_EQ(client.heard(), "");
  wake(client);
  deliver<Dreq>(client);
  EXPECT_EQ(server.heard(), "disconnected");
}

TEST_F(Closing, APortThatStaysClosedEndsTheWaitInTwoSeconds) {
  for (const State state : {State::rep_sent, State::dreq_sent}) {
    Host& host = reach(state);
    host.manager->peer_gone({.remote_gid = other(host).gid}, now);
    isolate(host, 1999ms);
    EXPECT_EQ(end_of(host).state(), state);
    isolate(host, 1ms);
    EXPECT_NE(end_of(host).state(), state);
    client.release(*active, now), server.release(*passive, now);
    isolate(client, 1h), isolate(server, 1h);
  }
}

TEST_F(Closing, ALateIcmpErrorDoesNotMakeARepeatedReqNew) {
  reach(State::req_received);
  server.manager->peer_gone({.remote_gid = client.gid}, now);
  isolate(server, 10s);
  hand_over(client, last);
  deliver<Rej>(server);
  EXPECT_EQ(client.heard() + "; " + server.heard(), "rejected 4; rejected 4");
}

TEST_F(Closing, OneConnectionsPeerMayBeGoneAlone) {
  reach(State::established);
  client.manager->peer_gone(connect().local_id(), now);
  EXPECT_EQ(client.heard(), "REQ unreachable");
  client.manager->peer_gone(active->local_id(), now);
  client.manager->peer_gone(active->local_id(), now);
  EXPECT_EQ(client.heard(), "disconnected");
}

TEST_F(Closing, TheHandlerMayReleaseEverythingWhenAPeerDies) {
  local = true;
  for (int i = 0; i < 5; ++i) connect();
  client.react = [&](Connection& /*first*/) {
    while (!client.owned.empty()) client.release(**client.owned.begin(), now);
  };
  client.manager->peer_gone(to_server(), now);
  EXPECT_EQ(client.heard(), "rejected 28");
}

TEST_F(Closing, AKilledServersPeerIsDisconnectedThoughTheRejIsLost) {
  reach(State::established);
  cm::Record record = server.ledger.begin()->second;
  record.state = State::rep_sent;
  server.restart({});
  server.manager->close_for(record, now);
  server.outbox.pop_front();
  flush();
  EXPECT_EQ(client.heard(), "disconnected");
}

struct Ending {
  State state;
  /// What the other end hears when this one is released, or when its process is killed.
  const char* peer_hears;
  /// What this end hears when its local peer dies.
  const char* hears_of_death;
};

class InEveryState : public Exchange, public ::testing::WithParamInterface<Ending> {};

TEST_P(InEveryState, ReleaseTellsThePeer) {
  Host& host = reach(GetParam().state);
  host.release(end_of(host), now);
  flush();
  EXPECT_EQ(other(host).heard(), GetParam().peer_hears);
  EXPECT_EQ(host.heard(), "");
}

TEST_P(InEveryState, AKilledOwnersRecordTellsThePeerTheSame) {
  Host& host = reach(GetParam().state);
  const auto records = host.ledger;
  host.restart({});
  for (const auto& [id, record] : records) host.manager->close_for(record, now);
  flush();
  EXPECT_EQ(other(host).heard(), GetParam().peer_hears);
}

TEST_P(InEveryState, ALocalPeersDeathIsHeardAtOnce) {
  local = true;
  Host& host = reach(GetParam().state);
  host.outbox.clear();
  for (int repeat = 0; repeat < 2; ++repeat) {
    host.manager->peer_gone({.peer = other(host).name}, now);
  }
  EXPECT_EQ(host.heard(), GetParam().hears_of_death);
  EXPECT_TRUE(host.outbox.empty());
}

TEST_P(InEveryState, DamagedAndMisplacedMessagesLeaveNothingBehind) {
  Random random{raw(GetParam().state)};
  for (int round = 0; round < 20; ++round) {
    client.restart({});
    server.restart({});
    client.outbox.clear();
    server.outbox.clear();
    Host& host = reach(GetParam().state);
    const Connection& end = end_of(host);
    const Packet good{end.address().seen_from_far_end(mad::Peer::wire),
                      make_cm_mad(1, Dreq{end.remote_id(), end.local_id(),
                                          (end.is_passive() ? server_offer : client_offer).qpn})};
    for (int i = 0; i < 20; ++i) {
      Packet packet = good;
      packet.mad[17] = raw(CmAttribute::req) + random.below(11);
      for (auto bytes = random.below(60); bytes > 0; --bytes) {
        packet.mad[32 + random.below(100)] = random.next();
      }
      hand_over(other(host), packet);
      isolate(host, random.below(300) * 1ms);
    }
    TearDown();
  }
}

INSTANTIATE_TEST_SUITE_P(
    Closing, InEveryState,
    ::testing::Values(Ending{State::req_sent, "request, rejected 4", "rejected 28"},
                      Ending{State::mra_req_received, "rejected 4", "rejected 28"},
                      Ending{State::req_received, "rejected 28", "rejected 4"},
                      Ending{State::mra_req_sent, "rejected 28", "rejected 4"},
                      Ending{State::rep_sent, "reply, rejected 28", "rejected 28"},
                      Ending{State::mra_rep_received, "rejected 28", "rejected 28"},
                      Ending{State::rep_received, "rejected 28", "rejected 28"},
                      Ending{State::mra_rep_sent, "rejected 28", "rejected 28"},
                      Ending{State::established, "disconnected", "disconnected"},
                      Ending{State::dreq_sent, "disconnected", "disconnected"},
                      Ending{State::dreq_received, "disconnected", ""},
                      Ending{State::time_wait, "", ""}));

}  // namespace
}  // namespace verbena::cm
