#include "acm/name_service.h"

#include <gtest/gtest.h>

#include <deque>
#include <list>

namespace verbena::acm {
namespace {

wire::AcmAddress named(std::string_view text) { return *wire::AcmAddress::parse(text); }

/// Hosts on one multicast group, in virtual time.
struct Names : testing::Test {
  struct Datagram {
    mad::Address from, to;
    wire::Mad mad;
  };

  struct Host final : mad::Link, NameService::Owner {
    Host(Names& test, unsigned number)
        : subnet(test),
          self{.remote_gid = wire::make_gid(1, Guid{number}),
               .remote_qpn = Qpn{number},
               .remote_lid = Lid(number)},
          name(named(fmt::format("h{}", number))),
          service(*this, Random{number}, {{2s, 2}, 4, 100, 1h}, *this) {
      service.set_group(
          0, {.mgid = wire::acm_group(default_pkey, 3, 4), .mlid = Lid{0xc000}, .rate = 3});
    }
    void transmit(const mad::Address& to, const wire::Mad& mad, Duration) override {
      subnet.in_flight.push_back({self, to, mad});
      ++subnet.sent;
    }
    bool is_local(const wire::AcmAddress& address) const override { return address == name; }
    void respond(const mad::Address& to, const wire::Mad& answer, Time) override {
      transmit(to, answer, {});
    }
    void on_heard(const mad::Address&, const wire::McMemberRecord& group, Time) override {
      heard_rate = group.rate;
    }
    void on_forgotten() override { ++forgotten; }

    Names& subnet;
    mad::Address self;
    wire::AcmAddress name;
    unsigned heard_rate = 0, forgotten = 0;
    NameService service;
  };

  void run(Duration span) {
    for (const Time end = now + span; now <= end; now += 100ms) {
      for (; !in_flight.empty(); in_flight.pop_front()) {
        const Datagram datagram = in_flight.front();
        for (Host* host : {&one, &two, &three}) {
          if (datagram.to.remote_qpn == multicast_qpn ||
              datagram.to.remote_lid == host->self.remote_lid) {
            host->service.receive(datagram.from, datagram.mad, now);
          }
        }
      }
      one.service.advance(now);
    }
  }
  void ask(std::string_view wanted) {
    one.service.ask(one.name, named(wanted), now,
                    [this](const Result<Gid>& port, Time) { answers.push_back(port); });
  }

  Time now{1h};
  std::deque<Datagram> in_flight;
  unsigned sent = 0;
  std::vector<Result<Gid>> answers;
  Host one{*this, 1}, two{*this, 2}, three{*this, 3};
};

TEST_F(Names, AQueryHasTheStockLayout) {
  ask("H2");
  const wire::Mad& mad = in_flight.front().mad;
  EXPECT_EQ(std::vector(mad.begin(), mad.begin() + 8),
            (std::vector<std::uint8_t>{1, 0x2c, 1, 1, 0, 0, 0, 1}));
  EXPECT_EQ(std::vector(mad.begin() + 16, mad.begin() + 27),
            (std::vector<std::uint8_t>{1, 64, 1, 64, 1, 0, 0, 0, 'h', '2', 0}));
  EXPECT_EQ(mad[89], '1');
  EXPECT_EQ(to_string(Gid::from_bytes(&mad[152])), "ff15:4001:ffff:3:400::");
}

TEST_F(Names, AskersShareOneQueryAndEveryoneLearnsTheAsker) {
  ask("h2");
  ask("H2");
  run(0s);
  ASSERT_EQ(answers.size(), 2U);
  EXPECT_EQ(answers[1], two.self.remote_gid);
  EXPECT_EQ(sent, 2U);
  EXPECT_EQ(*three.service.find(named("h1"), now), one.self.remote_gid);
  EXPECT_FALSE(one.service.find(named("h2"), now + 1h));
}

TEST_F(Names, ALostQueryIsRepeated) {
  ask("h2");
  in_flight.clear();
  run(1s);
  EXPECT_EQ(answers.at(0), two.self.remote_gid);
}

TEST_F(Names, SilenceIsRememberedBriefly) {
  ask("nobody");
  run(6s);
  EXPECT_EQ(answers.at(0).error().code, ETIMEDOUT);
  EXPECT_FALSE(one.service.find(named("nobody"), now).value());
  EXPECT_FALSE(one.service.find(named("nobody"), now + 2s));
}

TEST_F(Names, TheFastestGroupInCommonIsChosen) {
  const wire::McMemberRecord fast{.mgid = wire::acm_group(default_pkey, 7, 5), .rate = 7};
  one.service.set_group(1, fast);
  two.service.set_group(1, fast);
  ask("h2");
  run(0s);
  EXPECT_EQ(one.heard_rate, 7U);
  EXPECT_EQ(three.heard_rate, 3U);
}

TEST_F(Names, APortThatLeftOrANameThatMovedIsForgotten) {
  ask("h2");
  run(0s);
  three.name = two.name;
  three.service.ask(three.name, named("h1"), now, nullptr);
  run(0s);
  EXPECT_EQ(*one.service.find(named("h2"), now), three.self.remote_gid);
  one.service.forget_port(three.self.remote_gid);
  EXPECT_FALSE(one.service.find(named("h2"), now));
  EXPECT_EQ(one.forgotten, 2U);
}

TEST_F(Names, DamagedDatagramsNeverBreakTheService) {
  ask("h2");
  const Datagram original = in_flight.front();
  Random random{5};
  for (int round = 0; round < 5000; ++round) {
    wire::Mad mad = original.mad;
    for (int damage = 0; damage < 3; ++damage) mad[random.below(170)] = random.next();
    three.service.receive(
        original.from, Bytes{mad}.first(random.chance(0.9) ? mad.size() : random.below(256)), now);
  }
  ask("h3");
  run(0s);
  EXPECT_EQ(answers.at(1), three.self.remote_gid);
}

}  // namespace
}  // namespace verbena::acm
