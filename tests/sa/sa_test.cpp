#include "sa/fake_subnet.h"
#include "sa/prefetch.h"

namespace verbena::sa {
namespace {

using wire::Trap;

int error_of(const Result<Answer>& answer) { return answer ? 0 : answer.error().code; }

TEST(Database, AsksOnceAndThenAnswersForHours) {
  FakeSa sa{8};
  Node node{sa};
  EXPECT_EQ(node.resolve(key_to(5))->origin, Origin::subnet_administrator);
  node.run(6h);
  EXPECT_EQ(node.resolve(key_to(5))->origin, Origin::cache);
  EXPECT_EQ(node.lid_of(5), 5U);
  EXPECT_EQ(sa.path_queries(), 1U);
  EXPECT_TRUE(node.published.contains(key_to(5)));
}

TEST(Database, ConcurrentMissesShareOneQueryAndKeepTheirServiceIds) {
  FakeSa sa{8};
  Node node{sa};
  std::uint64_t answered = 0;
  for (std::uint64_t service = 1; service <= 500; ++service) {
    PathKey key = key_to(3);
    key.service_id = service;
    node.database.fetch(key, node.now, [&, service](const Result<Answer>& answer, Time) {
      answered += answer->paths.front().service_id == service;
    });
  }
  node.run();
  EXPECT_EQ(answered, 500U);
  EXPECT_EQ(sa.path_queries(), 1U);
}

TEST(Database, KeysByServiceWhereTheSaHasQos) {
  FakeSa sa{8};
  sa.has_qos = true;
  Node node{sa};
  for (const std::uint64_t service : {3, 9, 3}) {
    PathKey key = key_to(2);
    key.service_id = service;
    EXPECT_EQ(node.resolve(key)->paths.front().sl, service);
  }
  EXPECT_EQ(sa.path_queries(), 2U);
}

TEST(Database, KeysByPartitionButNotByMembership) {
  FakeSa sa{8};
  Node node{sa};
  for (const Pkey pkey : {Pkey{0xffff}, Pkey{0x7fff}, Pkey{0x8001}}) {
    PathKey key = key_to(2);
    key.pkey = pkey;
    EXPECT_EQ(node.resolve(key)->paths.front().pkey, wire::partition_of(pkey));
  }
  EXPECT_EQ(sa.path_queries(), 2U);
}

TEST(Database, KeepsSeveralPathsAndFindsEachByItsLid) {
  FakeSa sa{8, 2};
  Node node{sa, {.paths_per_destination = 3}};
  const Paths paths = node.resolve(key_to(2))->paths;
  ASSERT_EQ(paths.size(), 3U);
  EXPECT_EQ(paths[2].dlid, Lid{10});
  const auto by_lid = node.resolve({{}, host(1), 0, Lid{9}, default_pkey});
  EXPECT_EQ(by_lid->paths, Paths{paths[1]});
  EXPECT_EQ(sa.path_queries(), 1U);
}

TEST(Database, RemembersAnAbsenceBriefly) {
  FakeSa sa{8};
  Node node{sa};
  EXPECT_EQ(error_of(node.resolve(key_to(99))), ENODATA);
  sa.lids[host(99)] = 99;
  EXPECT_EQ(error_of(node.resolve(key_to(99))), ENODATA);
  EXPECT_EQ(sa.path_queries(), 1U);
  node.run(PathDatabase::absence_remembered_for);
  EXPECT_EQ(node.lid_of(99), 99U);
}

TEST(Database, DropsTheLongestUnusedAndAbsencesFirst) {
  FakeSa sa{8};
  Node node{sa, {.capacity = 4}};
  for (const unsigned number : {2, 3, 4, 5, 2, 6}) node.lid_of(number);
  EXPECT_FALSE(node.published.contains(key_to(3)));
  for (unsigned absent = 100; absent < 200; ++absent) EXPECT_FALSE(node.resolve(key_to(absent)));
  EXPECT_EQ(node.database.size(), 4U);
  for (const unsigned number : {5, 2, 6}) EXPECT_TRUE(node.published.contains(key_to(number)));
}

TEST(Database, RefusesMoreQueriesThanItHasRoomFor) {
  FakeSa sa{8};
  Node node{sa, {.capacity = 2}};
  std::vector<int> errors;
  for (const unsigned number : {2, 3, 4}) {
    node.database.fetch(key_to(number), node.now,
                        [&](const auto& answer, Time) { errors.push_back(error_of(answer)); });
  }
  node.run();
  EXPECT_EQ(errors, (std::vector{ENOMEM, 0, 0}));
}

TEST(Database, ConfirmsAPathThatOutlivesItsLifetime) {
  FakeSa sa{8};
  Node node{sa, {.lifetime = 1min}};
  node.lid_of(2);
  node.run(1min);
  node.database.expire(node.now);
  EXPECT_TRUE(node.published.empty());
  sa.lids[host(2)] = 20;
  EXPECT_EQ(node.lid_of(2), 20U);
}

TEST(Staleness, AReportDropsOnlyThatPortsPaths) {
  FakeSa sa{8};
  Node node{sa};
  const PathKey by_lid{{}, host(1), 0, Lid{2}, default_pkey};
  const PathKey from_it{host(4), host(2), 0, {}, default_pkey};
  for (const PathKey& key : {by_lid, from_it, key_to(2), key_to(3)}) ASSERT_TRUE(node.resolve(key));
  sa.lids[host(2)] = 20;
  node.report(Trap::port_left, host(2));
  EXPECT_EQ(sa.log.back().method, wire::Method::report_response);
  EXPECT_EQ(node.published.size(), 1U);
  EXPECT_EQ(node.lid_of(2), 20U);
  EXPECT_EQ(node.resolve(from_it)->paths.front().slid, Lid{20});
  EXPECT_EQ(error_of(node.resolve(by_lid)), ENODATA);
  EXPECT_EQ(node.resolve(key_to(3))->origin, Origin::cache);
}

TEST(Staleness, AnArrivalEndsARememberedAbsence) {
  FakeSa sa{8};
  Node node{sa};
  EXPECT_FALSE(node.resolve(key_to(9)));
  sa.lids[host(9)] = 9;
  node.report(Trap::port_arrived, host(9));
  EXPECT_EQ(node.lid_of(9), 9U);
}

TEST(Staleness, OnlyTheManagersReportsCount) {
  FakeSa sa{8};
  Node node{sa};
  node.lid_of(2);
  node.report(Trap::port_left, host(2), Lid{7});
  EXPECT_EQ(node.published.size(), 1U);
}

TEST(Staleness, AnAnswerThatAChangeOvertakesIsAskedForAgain) {
  FakeSa sa{8};
  Node node{sa};
  Lid answered{};
  node.database.fetch(key_to(2), node.now,
                      [&](const auto& answer, Time) { answered = answer->paths[0].dlid; });
  const auto old_answer = sa.answer(sa.inbox.front());
  sa.inbox.clear();
  sa.lids[host(2)] = 20;
  node.report(Trap::port_arrived, host(2));
  node.queue.receive({.remote_lid = sa.lid}, old_answer, node.now);
  node.run();
  EXPECT_EQ(answered, Lid{20});
}

TEST(Staleness, AFailedConnectionMakesTheNextUseAsk) {
  FakeSa sa{8};
  Node node{sa};
  node.lid_of(2);
  sa.lids[host(2)] = 20;
  node.database.doubt_destination(host(2));
  EXPECT_TRUE(node.published.empty());
  EXPECT_EQ(node.lid_of(2), 20U);
}

TEST(Staleness, ARestartIsFoundWithNoEventWheneverItHappens) {
  for (Duration start = 0s; start < 20s; start += 700ms) {
    FakeSa sa{8};
    Node node{sa};
    node.lid_of(2);
    node.run(start);
    sa.silent = true;
    node.run(3s);
    sa.silent = false;
    sa.restart();
    sa.lids[host(2)] = 20;
    node.run(SubnetWatch::period + 1s);
    EXPECT_EQ(node.lid_of(2), 20U) << start / 1ms;
    EXPECT_EQ(sa.subscriptions.size(), 2U);
  }
}

TEST(Staleness, APortThatMovesWhileTheSubscriptionIsRepeatedIsNotMissed) {
  FakeSa sa{4};
  Node node{sa};
  node.watch.manager_changed(node.now);
  node.deliver_one();
  sa.inbox.clear();
  EXPECT_EQ(node.lid_of(2), 2U);
  sa.lids[host(2)] = 9;
  node.run(2s);
  ASSERT_TRUE(node.watch.is_subscribed());
  EXPECT_EQ(node.lid_of(2), 9U);
}

TEST(Staleness, AnotherProgramsSubscriptionDoesNotHideARestart) {
  FakeSa sa{8};
  Node node{sa};
  node.lid_of(2);
  sa.subscriptions = {Trap::port_arrived};
  node.run(SubnetWatch::period);
  EXPECT_TRUE(node.published.empty());
}

TEST(Staleness, PendingQueriesFollowAFailover) {
  FakeSa sa{8};
  Node node{sa};
  sa.lid = Lid{2000};
  bool answered = false;
  node.database.fetch(key_to(2), node.now,
                      [&](const auto& answer, Time) { answered = answer.has_value(); });
  node.run(500ms);
  node.queue.set_manager(sa.lid, 0);
  node.run();
  EXPECT_TRUE(answered);
}

TEST(Staleness, WithoutReportsTrustLastsTwentySeconds) {
  for (const bool hears_reports : {false, true}) {
    FakeSa sa{8};
    sa.refuses_subscriptions = true;
    Node node{sa, {}, {}, hears_reports};
    for (unsigned lid = 20; lid < 25; ++lid) {
      node.lid_of(2);
      sa.lids[host(2)] = lid;
      node.run(20s);
      EXPECT_EQ(node.lid_of(2), lid);
    }
  }
}

TEST(Load, AnIdleNodeAsksAtMostOnceInTenSeconds) {
  for (const int trouble : {0, 1, 2}) {
    FakeSa sa{8};
    sa.refuses_subscriptions = trouble == 1;
    Node node{sa};
    sa.silent = trouble == 2;
    for (int period = 0; period < 50; ++period) {
      sa.log.clear();
      node.run(10s);
      ASSERT_EQ(sa.log.size(), 1U) << trouble;
    }
  }
}

TEST(Load, NoMoreThanTheWindowIsInFlight) {
  FakeSa sa{300};
  Node node{sa, {}, {.depth = 16}};
  for (unsigned number = 1; number <= 300; ++number)
    node.database.fetch(key_to(number), node.now, nullptr);
  EXPECT_EQ(sa.inbox.size(), 16U);
  for (; !sa.inbox.empty(); node.deliver_one()) ASSERT_LE(sa.inbox.size(), 16U);
  EXPECT_EQ(node.published.size(), 300U);
}

TEST(Load, ABusySaIsAskedAgainAfterAPause) {
  FakeSa sa{8};
  Node node{sa};
  sa.busy_answers = 2;
  const Time start = node.now;
  EXPECT_EQ(node.lid_of(2), 2U);
  EXPECT_EQ(sa.path_queries(), 3U);
  EXPECT_GT(node.now - start, 2s);
}

TEST(Absence, CachedPathsAreServedWhileTheSaIsAway) {
  FakeSa sa{8};
  Node node{sa};
  node.lid_of(2);
  node.lid_of(3);
  sa.silent = true;
  node.run(1h);
  EXPECT_EQ(node.published.size(), 2U);
  node.database.doubt_destination(host(3));
  const Time asked = node.now;
  EXPECT_EQ(node.resolve(key_to(3))->origin, Origin::unconfirmed);
  EXPECT_EQ(node.now, asked);
  EXPECT_EQ(error_of(node.resolve(key_to(4))), ETIMEDOUT);
  sa.silent = false;
  node.run(SubnetWatch::period);
  EXPECT_EQ(node.resolve(key_to(3))->origin, Origin::subnet_administrator);
}

TEST(Absence, ADoubtedPathIsServedWhenItsQueryTimesOut) {
  FakeSa sa{8};
  Node node{sa};
  node.lid_of(2);
  node.database.doubt_all();
  sa.silent = true;
  EXPECT_EQ(node.resolve(key_to(2))->origin, Origin::unconfirmed);
}

TEST(Absence, ABacklogFailsWithTheFirstTimeout) {
  FakeSa sa{8};
  Node node{sa};
  sa.silent = true;
  unsigned failed = 0;
  for (unsigned number = 2; number < 5002; ++number) {
    node.database.fetch(key_to(number), node.now,
                        [&](const auto& answer, Time) { failed += error_of(answer) == ETIMEDOUT; });
  }
  node.run(6s);
  EXPECT_EQ(failed, 5000U);
  EXPECT_EQ(node.database.size(), 0U);
}

/// The file gives host N the LID N.
void load_route_file(Node& node, unsigned hosts) {
  for (unsigned number = 1; number <= hosts; ++number) {
    wire::PathRecord path = key_to(number).query();
    path.dlid = Lid(number);
    node.database.store({path}, Origin::route_file, node.now);
  }
}

TEST(RouteFile, APathIsServedAtOnceAndThenCorrected) {
  FakeSa sa{8};
  sa.lids[host(7)] = 99;
  sa.lids[host(5)] = 98;
  sa.lids.erase(host(6));
  Node node{sa};
  load_route_file(node, 8);
  node.run(1h);
  EXPECT_EQ(sa.path_queries(), 0U);
  EXPECT_TRUE(node.published.empty());
  const PathKey by_lid{{}, host(1), 0, Lid{5}, default_pkey};
  for (const PathKey& key : {key_to(7), key_to(6), by_lid})
    EXPECT_EQ(node.resolve(key)->origin, Origin::route_file);
  node.run(1s);
  EXPECT_EQ(node.published.at(key_to(7)).front().dlid, Lid{99});
  EXPECT_EQ(node.published.at(key_to(5)).front().dlid, Lid{98});
  EXPECT_FALSE(node.published.contains(key_to(6)));
  node.run(1h);
  EXPECT_EQ(sa.path_queries(), 3U);
  EXPECT_EQ(node.resolve(key_to(8))->origin, Origin::route_file);
}

TEST(RouteFile, AJobsStartSendsFourQueriesASecond) {
  FakeSa sa{200};
  Node node{sa};
  load_route_file(node, 200);
  for (unsigned number = 1; number <= 200; ++number) EXPECT_EQ(node.lid_of(number), number);
  EXPECT_EQ(node.published.size(), 200U);
  node.run(10s - 1ms);
  EXPECT_EQ(sa.path_queries(), 40U);
  node.run(1h);
  EXPECT_EQ(sa.path_queries(), 200U);
}

TEST(RouteFile, OneForOtherLidsIsGivenUpWithinASecond) {
  FakeSa sa{200};
  for (auto& [gid, lid] : sa.lids) lid += 300;
  Node node{sa};
  load_route_file(node, 200);
  for (unsigned number = 1; number <= 100; ++number) node.lid_of(number);
  node.run(1s);
  EXPECT_EQ(node.published.size(), PathDatabase::discrediting_errors);
  for (const unsigned number : {100, 200}) EXPECT_EQ(node.lid_of(number), number + 300);
}

TEST(RouteFile, APathThatTheSaRefusesIsAskedForOnce) {
  FakeSa sa{8};
  sa.refuses_paths = true;
  Node node{sa};
  load_route_file(node, 8);
  node.lid_of(7);
  node.run(1min);
  EXPECT_EQ(sa.path_queries(), 1U);
  EXPECT_TRUE(node.published.empty());
}

TEST(RouteFile, ConfirmingWaitsForAnSaThatIsAway) {
  FakeSa sa{8};
  sa.lids[host(7)] = 99;
  Node node{sa};
  load_route_file(node, 8);
  sa.silent = true;
  node.lid_of(7);
  node.run(1min);
  const std::size_t sent = sa.path_queries();
  node.run(1h);
  EXPECT_EQ(sa.path_queries(), sent);
  EXPECT_EQ(node.lid_of(7), 7U);
  sa.silent = false;
  node.run(SubnetWatch::period + 1s);
  EXPECT_EQ(node.published.at(key_to(7)).front().dlid, Lid{99});
}

Result<std::size_t> prefetch_all(Node& node, unsigned lmc) {
  Result<std::size_t> stored = fail(EINPROGRESS);
  prefetch(node.queue, node.database, host(1), default_pkey, lmc, node.now,
           [&](const auto& result, Time) { stored = result; });
  node.run(20s);
  return stored;
}

TEST(Prefetch, TakesOneQueryWhereTablesArriveWhole) {
  FakeSa sa{200, 1};
  Node node{sa, {.paths_per_destination = 2}};
  EXPECT_EQ(prefetch_all(node, 1), 200U);
  EXPECT_EQ(node.resolve(key_to(200))->paths.size(), 2U);
  EXPECT_EQ(sa.path_queries(), 1U);
}

TEST(Prefetch, NeverTakesACutTableAsComplete) {
  for (const unsigned lmc : {0, 1}) {
    FakeSa sa{200, lmc};
    sa.cuts_tables = true;
    sa.lids.erase(host(50));
    Node node{sa, {.paths_per_destination = 1U << lmc}};
    EXPECT_EQ(prefetch_all(node, lmc), 199U);
    EXPECT_EQ(node.published.size(), 199U);
    EXPECT_EQ(node.published.at(key_to(200)).size(), 1U << lmc);
  }
}

TEST(Prefetch, FallsBackToLidsWherePortsAreNotFoundAndEndsWhenCancelled) {
  for (const int error : {ETIMEDOUT, ECANCELED}) {
    FakeSa sa{200};
    sa.cuts_tables = true;
    Node node{sa};
    std::deque<std::pair<unsigned, PortFound>> finds;
    std::optional<Result<std::size_t>> stored;
    prefetch(
        node.queue, node.database, host(1), default_pkey, 0, node.now,
        [&](const auto& count, Time) { stored = count; },
        [&](Lid lid, Time, PortFound found) { finds.emplace_back(raw(lid), std::move(found)); });
    unsigned asked = 0;
    for (node.run(); !finds.empty(); finds.pop_front(), ++asked) {
      const auto& [lid, found] = finds.front();
      found(lid <= 20 ? Result<Guid>{Guid{lid}} : Result<Guid>{fail(error)}, node.now);
      node.run();
    }
    EXPECT_LT(asked, 150U);
    ASSERT_TRUE(stored);
    EXPECT_EQ(stored->has_value(), error == ETIMEDOUT);
    EXPECT_EQ(node.published.size(), error == ETIMEDOUT ? 200U : 20U);
  }
}

/// Prefetches, and calls `meanwhile` with the number of each answer while that is on its way.
Result<std::size_t> prefetch_during(Node& node, const std::function<void(unsigned)>& meanwhile) {
  Result<std::size_t> stored = fail(EINPROGRESS);
  prefetch(node.queue, node.database, host(1), default_pkey, 0, node.now,
           [&](const auto& result, Time) { stored = result; });
  for (unsigned number = 0; !node.sa.inbox.empty(); node.sa.inbox.pop_front()) {
    const auto answer = node.sa.answer(node.sa.inbox.front());
    if (answer.empty()) continue;
    meanwhile(number++);
    node.queue.receive({.remote_lid = node.sa.lid}, answer, node.now);
  }
  return stored;
}

TEST(Prefetch, AReportCostsOneMoreQuery) {
  FakeSa sa{200};
  Node node{sa};
  const auto move_a_host = [&](unsigned answer) {
    if (answer != 0) return;
    sa.lids[host(7)] = 300;
    node.report(Trap::port_arrived, host(7));
  };
  EXPECT_EQ(prefetch_during(node, move_a_host), 200U);
  EXPECT_EQ(node.published.at(key_to(7)).front().dlid, Lid{300});
  EXPECT_EQ(sa.path_queries(), 2U);
}

TEST(Prefetch, APortThatKeepsFlappingIsLeftOut) {
  FakeSa sa{200};
  Node node{sa};
  EXPECT_EQ(prefetch_during(node, [&](unsigned) { node.report(Trap::port_left, host(7)); }), 199U);
  EXPECT_FALSE(node.published.contains(key_to(7)));
  EXPECT_EQ(sa.path_queries(), 3U);
}

TEST(Prefetch, ATableThatIsWhollyInDoubtIsAskedForAtMostThreeTimes) {
  const std::array<std::function<void(Node&)>, 3> changes{
      [](Node& node) { node.database.doubt_all(); },
      [](Node& node) { node.database.forget_port(host(1)); },
      [](Node& node) {
        for (unsigned number = 2; number < 5000; ++number) node.database.forget_port(host(number));
      }};
  for (const auto& change : changes) {
    for (const unsigned overtaken : {2, 100}) {
      FakeSa sa{200};
      Node node{sa};
      const auto stored = prefetch_during(node, [&](unsigned answer) {
        if (answer < overtaken) change(node);
      });
      EXPECT_EQ(stored.has_value(), overtaken == 2);
      EXPECT_EQ(node.published.size(), stored ? 200U : 0U);
      EXPECT_EQ(sa.path_queries(), 3U);
    }
  }
}

TEST(Prefetch, ASweepAsksAgainForWhatAChangeOvertook) {
  for (const bool touches_all : {false, true}) {
    FakeSa sa{200};
    sa.cuts_tables = true;
    Node node{sa};
    // The first two answers are the cut table and the highest LID.
    const auto change = [&](unsigned answer) {
      if (answer != 2) return;
      if (touches_all) return node.database.doubt_all();
      node.report(Trap::port_arrived, host(9));
    };
    EXPECT_EQ(prefetch_during(node, change), 200U);
    EXPECT_EQ(sa.path_queries(), touches_all ? 201U + 64 : 201U + 1);
  }
}

TEST(Prefetch, GivesUpOnASilentSa) {
  FakeSa sa{200};
  Node node{sa};
  sa.silent = true;
  EXPECT_EQ(prefetch_all(node, 0).error().code, ETIMEDOUT);
}

const Gid group{{0xff, 0x12, 0, 1}};

Groups::Holder join(Node& node, std::uint8_t state, unsigned& joins) {
  return node.groups.join(
      {.mgid = group, .port_gid = host(1), .join_state = state}, wire::member_component::membership,
      node.now, [&](const auto& record, Time) { joins += record && record->mlid == Lid{0xc001}; });
}

TEST(Groups, ThePortLeavesWithTheLastHolderOfEachJoinState) {
  FakeSa sa{8};
  Node node{sa};
  unsigned joins = 0;
  const std::array holders{join(node, 1, joins), join(node, 1, joins), join(node, 4, joins)};
  node.run();
  EXPECT_EQ(joins, 3U);
  for (const auto& [holder, state] : {std::pair{holders[0], 5}, {holders[1], 4}}) {
    node.groups.leave(holder, node.now);
    node.run();
    EXPECT_EQ(sa.members.at(group), state);
  }
  node.groups.leave(holders[2], node.now);
  node.run();
  EXPECT_TRUE(sa.members.empty());
}

TEST(Groups, AJoinAndALeaveAreNeverInFlightTogether) {
  FakeSa sa{8};
  Node node{sa};
  unsigned joins = 0;
  node.groups.leave(join(node, 1, joins), node.now);
  node.deliver_one();
  join(node, 1, joins);
  ASSERT_EQ(sa.inbox.size(), 1U);
  EXPECT_EQ(sa.log.back().method, wire::Method::remove);
  node.run();
  EXPECT_EQ(joins, 1U);
  EXPECT_EQ(sa.members.at(group), 1);
}

TEST(Groups, AreJoinedAgainAfterARestart) {
  FakeSa sa{8};
  Node node{sa};
  unsigned joins = 0;
  join(node, 1, joins);
  node.run();
  sa.restart();
  node.run(SubnetWatch::period);
  EXPECT_EQ(joins, 2U);
  EXPECT_TRUE(sa.members.contains(group));
}

TEST(Queries, FindsServicesByName) {
  FakeSa sa{8};
  sa.services = {{.id = 1, .gid = host(2), .name = wire::to_name("storage")},
                 {.id = 2, .gid = host(3), .name = wire::to_name("other")},
                 {.id = 3, .gid = host(4), .name = wire::to_name("storage")}};
  Node node{sa};
  std::vector<wire::ServiceRecord> found;
  find_services(node.queue, {.name = wire::to_name("storage")}, wire::service_component::name,
                node.now, [&](const auto& records, Time) { found = records->list; });
  node.run();
  EXPECT_EQ(found, (std::vector{sa.services[0], sa.services[2]}));
}

TEST(Queries, StoppingEndsTheSubscription) {
  FakeSa sa{8};
  Node node{sa};
  node.watch.stop(node.now);
  node.run(1min);
  EXPECT_TRUE(sa.subscriptions.empty());
}

TEST(Queries, ArbitraryResponsesNeverYieldBytesOutsideThem) {
  Random random{11};
  unsigned accepted = 0;
  for (int round = 0; round < 20000; ++round) {
    std::vector<std::uint8_t> bytes(random.below(600));
    if (bytes.size() >= wire::sa_data_offset) {
      const wire::MadHeader header{.method = random.chance(0.5) ? wire::Method::get_table_response
                                                                : wire::Method::get_response};
      encode_at(wire::SaHeader{std::uint16_t(random.below(20))}, encode_at(header, bytes.data()));
    }
    const auto records = split_response(Bytes{bytes}, 64);
    if (!records) continue;
    ++accepted;
    ASSERT_FALSE(records->list.empty());
    for (const Bytes record : records->list) {
      ASSERT_GE(record.size(), 64U);
      ASSERT_LE(record.data() + record.size(), bytes.data() + bytes.size());
    }
  }
  EXPECT_GT(accepted, 1000U);
}

/// Whatever happens in whatever order, a quiet half minute leaves only right paths published.
TEST(Staleness, RandomHistoriesEndRight) {
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    Random random{seed};
    FakeSa sa{12};
    Node node{sa, {.capacity = 8}, {.depth = 4}};
    unsigned asked = 0, answered = 0, next_lid = 100;
    for (int step = 0; step < 200; ++step) {
      const unsigned number = 2 + random.below(12);
      switch (random.below(10)) {
        case 0:
          sa.lids[host(number)] = next_lid++;
          if (sa.subscriptions.contains(Trap::port_arrived))
            node.report(Trap::port_arrived, host(number));
          break;
        case 1:
          if (random.chance(0.2)) sa.restart();
          break;
        case 2: sa.silent = random.chance(0.3); break;
        case 3: node.run(random.below(4000) * 1ms); break;
        case 4: node.database.doubt_destination(host(number)); break;
        case 5:
          if (!sa.inbox.empty()) node.deliver_one();
          break;
        default:
          if (node.database.find(key_to(number), node.now)) break;
          ++asked;
          node.database.fetch(key_to(number), node.now, [&](const auto&, Time) { ++answered; });
      }
    }
    sa.silent = false;
    node.run(30s);
    ASSERT_EQ(asked, answered) << seed;
    ASSERT_LE(node.database.size(), 8U);
    for (const auto& [key, paths] : node.published)
      ASSERT_EQ(raw(paths[0].dlid), sa.lids.at(key.destination)) << seed;
  }
}

}  // namespace
}  // namespace verbena::sa
