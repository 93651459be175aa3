#include "mad/agent.h"

#include <gtest/gtest.h>

#include <set>

namespace verbena::mad {
namespace {

constexpr Address sa{.remote_lid = Lid{1}};

class MadAgent : public testing::Test, Link, Requester {
 protected:
  struct Transmission {
    Time time;
    wire::MadHeader header;
    Duration response_time;
  };

  void configure(Options options) { agent.emplace(static_cast<Link&>(*this), Random{1}, options); }
  void SetUp() override { configure({}); }

  SendPtr post(Patience patience = {1s, 3}, const Address& to = sa,
               wire::Method method = wire::Method::get) {
    const wire::Mad mad = wire::make_mad({.mad_class = wire::MadClass::sa, .method = method});
    SendPtr send = agent->allocate(to, mad, patience, *this, &context);
    agent->post(*send, now);
    return send;
  }

  bool respond(wire::MadHeader header, const Address& from = sa, std::size_t size = 256) {
    header.method = wire::response_to(header.method);
    std::vector<std::uint8_t> bytes(size);
    wire::encode_at(header, bytes.data());
    return agent->receive(from, bytes, now);
  }

  void run_for(Duration time) {
    const Time end = now + time;
    while (agent->deadline() <= end) agent->advance(now = std::max(now, agent->deadline()));
    now = end;
  }

  Time now;
  int context = 0;
  std::optional<Agent> agent;
  std::vector<Transmission> sent;
  std::vector<std::size_t> responses;
  std::vector<Time> timeouts;

 private:
  void transmit(const Address& /*to*/, const wire::Mad& mad, Duration response_time) override {
    sent.push_back({now, wire::header_of(mad), response_time});
  }
  void on_response(Send& send, const Address& /*from*/, Bytes response, Time /*now*/) override {
    EXPECT_EQ(send.context<int>(), &context);
    EXPECT_FALSE(send.is_pending());
    responses.push_back(response.size());
  }
  void on_timeout(Send& /*send*/, Time time) override { timeouts.push_back(time); }
};

TEST_F(MadAgent, AResponseOfAnyLengthEndsItsSendOnce) {
  const SendPtr send = post();
  EXPECT_EQ(sent.at(0).response_time, 1s);
  EXPECT_TRUE(respond(sent[0].header, sa, 4000));
  EXPECT_TRUE(respond(sent[0].header));
  EXPECT_EQ(responses, std::vector<std::size_t>{4000});
  EXPECT_EQ(agent->counters().unmatched, 1);
  EXPECT_EQ(agent->deadline(), never);
}

TEST_F(MadAgent, AResponseMustMatchInIdClassAndSender) {
  const SendPtr send = post();
  wire::MadHeader other_id = sent[0].header, other_class = other_id, other_top_half = other_id;
  other_id.tid ^= 0x100;
  other_class.mad_class = wire::MadClass::acm;
  other_top_half.tid |= 0xabcd'0000'0000;
  respond(other_id);
  respond(other_class);
  respond(sent[0].header, {.remote_lid = Lid{2}});
  EXPECT_TRUE(responses.empty());
  respond(other_top_half);
  EXPECT_EQ(responses.size(), 1);
}

TEST_F(MadAgent, AnyoneMayAnswerAMulticastOrWhenTheOptionSaysSo) {
  respond(wire::header_of(post({1s}, {.remote_qpn = multicast_qpn})->mad), {.remote_lid = Lid{9}});
  configure({.any_responder = true});
  respond(wire::header_of(post()->mad), {.remote_lid = Lid{9}});
  EXPECT_EQ(responses.size(), 2);
}

TEST_F(MadAgent, RequestsAndScrapsAreLeftToTheCaller) {
  EXPECT_FALSE(agent->receive(sa, wire::make_mad({.method = wire::Method::report}), now));
  EXPECT_FALSE(agent->receive(sa, bytes_of(context), now));
}

TEST_F(MadAgent, RetriesStartEarlyAndBackOffButGiveUpNoSooner) {
  const SendPtr send = post({1s, 3});
  run_for(1min);
  const std::vector<Duration> gaps{200ms, 400ms, 800ms, 1s, 1s};
  ASSERT_EQ(sent.size(), gaps.size() + 1);
  for (std::size_t i = 0; i < gaps.size(); ++i) {
    EXPECT_LE(abs(sent[i + 1].time - sent[i].time - gaps[i]), gaps[i] / 8) << i;
    EXPECT_EQ(sent[i + 1].header, sent[0].header);
  }
  EXPECT_EQ(timeouts, std::vector{Time{4s}});
}

TEST_F(MadAgent, ABurstIsNotRepeatedAsABurst) {
  std::vector<SendPtr> sends(100);
  for (SendPtr& send : sends) send = post();
  run_for(300ms);
  std::set<Time> times;
  for (const Transmission& each : sent) times.insert(each.time);
  EXPECT_EQ(sent.size(), 200);
  EXPECT_GT(times.size(), 50);
}

TEST_F(MadAgent, ALimitShortensTheWaitAndAnExtensionLengthensIt) {
  const SendPtr limited = post({1s, 3, 500ms}), extended = post({1s, 3, 500ms});
  agent->extend(*extended, 10s, now);
  run_for(1min);
  EXPECT_EQ(timeouts, (std::vector{Time{500ms}, Time{10s}}));
}

TEST_F(MadAgent, ALocalPeerIsWaitedForUntilToldOtherwise) {
  const SendPtr send = post({1s, 3, 500ms}, {.peer = Peer{1}}, wire::Method::send);
  run_for(1h);
  EXPECT_TRUE(timeouts.empty());
  EXPECT_GT(sent.size(), 3000);
  EXPECT_EQ(sent.back().response_time, 0s);
  agent->expire_in(*send, 1ms, now);
  run_for(1min);
  EXPECT_EQ(timeouts, std::vector{Time{1h + 1ms}});
}

TEST_F(MadAgent, ADestroyedSendIsNeverHeardOf) {
  post();
  respond(sent[0].header);
  run_for(1min);
  EXPECT_EQ(sent.size(), 1);
  EXPECT_TRUE(responses.empty() && timeouts.empty());
  EXPECT_EQ(agent->in_flight(), 0);
}

TEST_F(MadAgent, EachAttemptMayHaveItsOwnIdAndAnyOfThemIsAnswered) {
  configure({.fresh_tid_per_attempt = true});
  const SendPtr send = post();
  run_for(2s);
  std::set<std::uint32_t> low_halves;
  for (const Transmission& each : sent) low_halves.insert(each.header.tid);
  EXPECT_EQ(low_halves.size(), 4);
  respond(sent[1].header);
  EXPECT_EQ(responses.size(), 1);
}

TEST_F(MadAgent, TheWindowOpensForAnAnswerACancelOrATimeout) {
  configure({.first_retry = 1s, .window = 2});
  std::vector<SendPtr> sends(6);
  for (SendPtr& send : sends) send = post({1s});
  EXPECT_EQ(agent->queued(), 4);
  respond(sent[0].header);
  EXPECT_EQ(sends[2]->attempts(), 1);
  sends[3].reset();
  sends[1].reset();
  run_for(0s);
  EXPECT_EQ(sends[4]->attempts(), 1);
  EXPECT_EQ(sends[5]->attempts(), 0);
  run_for(1min);
  // The last one's second starts when it is sent.
  EXPECT_EQ(timeouts, (std::vector{Time{1s}, Time{1s}, Time{2s}}));
}

TEST_F(MadAgent, BusyNarrowsTheWindowAndTheSendIsRepeatedLater) {
  configure({.window = 8});
  std::vector<SendPtr> sends(20);
  for (SendPtr& send : sends) send = post();
  wire::MadHeader busy = sent[0].header;
  busy.status = wire::mad_status::busy;
  respond(busy);
  EXPECT_TRUE(responses.empty());
  respond(sent[1].header);
  EXPECT_EQ(sent.size(), 8) << "the room is not used while the SA is busy";
  for (std::size_t i = 2; i < 6; ++i) respond(sent[i].header);
  EXPECT_EQ(agent->in_flight(), 8);
  run_for(300ms);
  EXPECT_EQ(sends[0]->attempts(), 2);
}

}  // namespace
}  // namespace verbena::mad
