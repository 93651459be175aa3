#include <arpa/inet.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>

#include <algorithm>
#include <set>

#include "base/random.h"
#include "node/port_table.h"
#include "node/process.h"

namespace verbena::node {
namespace {

using cma::Address;
using cma::Binding;
using NodePorts = NodeTest;

constexpr int ephemeral_count = cma::last_ephemeral_port - cma::first_ephemeral_port + 1;

/// 192.0.2.`host`, or the wildcard for 0.
Address test_address(unsigned host, std::uint16_t port) {
  return Address::ip(Gid::from_ipv4(host == 0 ? 0 : htonl(0xc000'0200 | host)), port);
}

Binding listener_on(unsigned host, std::uint16_t port) {
  return {.local = test_address(host, port), .listening = true};
}

Binding towards(std::uint16_t port) {
  return {.local = test_address(1, 0), .peer = test_address(1, port)};
}

cma::ListenerQuery request_for(unsigned host, std::uint16_t port) {
  return {.destination = test_address(host, port), .local = true};
}

TEST_F(NodePorts, APortIsTakenWhileItsHolderLivesAndNoLonger) {
  const Peer holder = peer([](Node& node) { node.ports().claim(listener_on(1, 7174)).value(); });
  PortTable& ports = join_here().ports();
  EXPECT_EQ(ports.find_listener(request_for(1, 7174)), holder.member);
  EXPECT_FALSE(ports.find_listener(request_for(2, 7174)));
  EXPECT_EQ(ports.claim(listener_on(1, 7174)).error().code, EADDRINUSE);
  EXPECT_EQ(ports.claim(listener_on(0, 7174)).error().code, EADDRNOTAVAIL);
  EXPECT_TRUE(ports.claim({.local = test_address(1, 7174), .space = cma::PortSpace::udp}));

  holder.process->kill();
  EXPECT_TRUE(ports.claim(listener_on(0, 7174)));
  EXPECT_EQ(ports.find_listener(request_for(1, 7174)), here->self());
}

TEST_F(NodePorts, TheTableAgreesWithAPlainListOfBindings) {
  PortTable& ports = join_here().ports();
  Random random{2};
  std::vector<std::pair<PortTable::Claim, Binding>> held;
  const auto conflicts = [&](const Binding& wanted, std::size_t except) {
    for (std::size_t i = 0; i < held.size(); ++i)
      if (i != except && held[i].second.local.port == wanted.local.port &&
          cma::conflict(wanted, held[i].second))
        return true;
    return false;
  };
  for (int step = 0; step < 20'000; ++step) {
    const std::size_t chosen = random.below(2 * held.size() + 1);
    if (chosen >= held.size()) {
      const Binding wanted{.local = test_address(random.below(6), 1 + random.below(3)),
                           .reuse_address = random.chance(0.7)};
      const auto claim = ports.claim(wanted);
      ASSERT_EQ(!claim, conflicts(wanted, held.size())) << step;
      if (claim) held.emplace_back(*claim, wanted);
    } else if (random.chance(0.5)) {
      ports.release(held[chosen].first);
      held.erase(held.begin() + chosen);
    } else {
      Binding wanted = held[chosen].second;
      wanted.reuse_address = false;
      wanted.listening = true;
      const bool listens = ports.amend(held[chosen].first, wanted).has_value();
      ASSERT_EQ(!listens, conflicts(wanted, chosen)) << step;
      if (listens) held[chosen].second = wanted;
    }
    const auto request = request_for(1 + random.below(5), 1 + random.below(3));
    const bool taken = std::ranges::any_of(held, [&](const auto& entry) {
      return entry.second.local.port == request.destination.port &&
             cma::takes_request(entry.second, request);
    });
    ASSERT_EQ(!!ports.find_listener(request), taken) << step;
  }
}

TEST_F(NodePorts, EphemeralPortsRunOutPerPeerAndReturnWithADeath) {
  const Peer hog = peer([](Node& node) {
    while (node.ports().claim(towards(1))) {
    }
  });
  PortTable& ports = join_here().ports();
  EXPECT_EQ(ports.claim(towards(1)).error().code, EADDRNOTAVAIL);
  for (std::uint16_t destination = 2; destination < 8; ++destination) {
    std::set<std::uint16_t> given;
    while (const auto claim = ports.claim(towards(destination)))
      ASSERT_TRUE(given.insert(claim->port).second);
    EXPECT_EQ(given.size(), ephemeral_count);
    EXPECT_EQ(*given.begin(), cma::first_ephemeral_port);
    EXPECT_EQ(*given.rbegin(), cma::last_ephemeral_port);
  }
  hog.process->kill();
  EXPECT_TRUE(ports.claim(towards(1)));
}

TEST_F(NodePorts, BindingAndLookingUpMakeNoSystemCall) {
  const Peer server = peer([](Node& node) { node.ports().claim(listener_on(1, 7174)).value(); });
  Process client{[&] {
    const auto node = join();
    // From here on any system call but read, write and exit kills the process.
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) != 0) return 77;
    bool right = node->ports().claim(listener_on(1, 7175)).has_value();
    for (int i = 0; i < 1000; ++i) {
      const auto claim = node->ports().claim(towards(7174));
      right = right && claim && node->ports().find_listener(request_for(1, 7174)) == server.member;
      if (claim && i % 2 == 0) node->ports().release(*claim);
    }
    return static_cast<int>(syscall(SYS_exit, right ? 0 : 1));
  }};
  const int status = client.wait();
  if (WEXITSTATUS(status) == 77) GTEST_SKIP() << "a seccomp filter is in force already";
  EXPECT_EQ(status, 0);
}

// Rivals fight over a few ports while they are stopped and killed at random moments.
TEST_F(NodePorts, APortNeverHasTwoHoldersAndNobodyWaitsForAStoppedRival) {
  constexpr int rivals = 3;
  constexpr std::uint16_t contested = 4;
  struct Score {
    std::array<std::atomic<Member>, contested> holder;
    std::array<std::atomic<std::uint64_t>, rivals> wins;
    std::atomic<int> double_holds;
  };
  const Forked<Score> score;
  const auto fight = [&](int rival) {
    return spawn([&](Node& node) {
      for (Random random{node.self().handle()};;) {
        const std::uint16_t which = random.below(contested);
        Binding binding{.local = test_address(1, 100 + which), .reuse_address = random.chance(0.5)};
        const auto claim = node.ports().claim(binding);
        if (!claim) continue;
        binding.reuse_address = false;
        if (node.ports().amend(*claim, binding)) {
          const Member previous = score->holder[which].exchange(node.self());
          if (node.is_alive(previous)) ++score->double_holds;
          ++score->wins[rival];
          if (score->holder[which].exchange({}) != node.self()) ++score->double_holds;
        }
        node.ports().release(*claim);
      }
    });
  };
  const auto makes_progress = [&](int rival) {
    const std::uint64_t before = score->wins[rival];
    return serving_until([&] { return score->wins[rival] > before; });
  };

  Node& node = join_here();
  std::array<std::unique_ptr<Process>, rivals> processes{fight(0), fight(1), fight(2)};
  Random random{3};
  for (int round = 0; round < 300; ++round) {
    const int victim = random.below(rivals);
    ASSERT_TRUE(makes_progress(victim));
    processes[victim]->stop();
    ASSERT_TRUE(makes_progress((victim + 1) % rivals));
    processes[victim]->resume();
    if (random.chance(0.5)) processes[victim] = fight(victim);
  }
  processes = {};
  EXPECT_EQ(score->double_holds, 0);
  for (std::uint16_t which = 0; which < contested; ++which)
    EXPECT_TRUE(node.ports().claim(listener_on(1, 100 + which)));
}

}  // namespace
}  // namespace verbena::node
