#include <gmock/gmock.h>

#include "base/random.h"
#include "report/capture.h"
#include "report/page.h"
#include "report/text.h"
#include "report/words.h"
#include "wire/ip.h"
#include "wire/ip_cm.h"

namespace verbena::report {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using wire::CommId;
using wire::Operation;
using Buffer = std::vector<std::uint8_t>;

constexpr std::size_t ethernet_size = 14;

struct StoredFrame {
  Duration time;
  Buffer bytes;
};
using Frames = std::vector<StoredFrame>;

Frames load(const std::string& name) {
  auto capture = Capture::open(CAPTURES "/" + name + ".pcap");
  Frames frames;
  while (const auto frame = capture.value().next().value())
    frames.push_back({frame->time, {frame->bytes.begin(), frame->bytes.end()}});
  return frames;
}

struct Analysis {
  explicit Analysis(const Frames& frames, Framing framing = Framing::ethernet,
                    TrackerLimits limits = {}) {
    Summary summary;
    Page page;
    Tracker tracker{[&](const Connection& connection, Duration now) {
                      verdicts.push_back(judge(connection, now));
                      summary.add(verdicts.back());
                      page.add(connection, verdicts.back());
                      text += text_entry(
                          connection, verdicts.back(),
                          [](Health, std::string_view word) { return std::string{word}; });
                    },
                    limits};
    for (const StoredFrame& frame : frames) tracker.add({frame.time, framing, frame.bytes});
    reported_early = verdicts.size();
    tracker.finish();
    census = tracker.census();
    text += text_summary(summary, census);
    html = page.html("test", summary, census, caveats(census, false));
  }

  std::vector<Verdict> verdicts;
  std::size_t reported_early = 0;
  Census census;
  std::string text, html;
};

struct Expected {
  const char* capture;
  Outcome outcome;
  Health health;
  const char* setup_time;
  std::uint32_t retries;
  std::uint64_t bytes;
  const char* says;
};

constexpr std::uint64_t mixed_operations = 3 * 2501 + 16;
constexpr std::array<Expected, 13> kernel_captures{{
    {"rping-ipv4", Outcome::disconnected, Health::good, "32.0 ms", 0, 384, "-> 192.0.2.1:7174"},
    {"rping-ipv6", Outcome::disconnected, Health::good, "12.0 ms", 0, 384, "-> [2001:db8::1]:7174"},
    {"killed-client", Outcome::disconnected, Health::good, "18.5 ms", 0, 0,
     "the client disconnected or ended after 28.5 ms"},
    {"reject-no-listener", Outcome::rejected, Health::failed, "", 0, 0,
     "nothing listens on 192.0.2.1:7175 (reason 8)"},
    {"reject-consumer", Outcome::rejected, Health::failed, "", 0, 0,
     "saying \"not today\" (reason 28)"},
    {"sidr-udaddy", Outcome::resolved, Health::good, "5.82 ms", 0, 256, "UD"},
    {"sidr-no-listener", Outcome::rejected, Health::failed, "", 0, 0,
     "nothing listens on 192.0.2.1:7174 (status 1)"},
    {"mra-slow-accept", Outcome::disconnected, Health::troubled, "6.01 s", 1, 0,
     "the server's program took 6.01 s to answer"},
    {"lost-req", Outcome::disconnected, Health::troubled, "4.82 s", 1, 0, "the REQ was lost"},
    {"lost-rep", Outcome::disconnected, Health::troubled, "4.22 s", 1, 0, "the REP was lost"},
    {"lost-rtu", Outcome::disconnected, Health::troubled, "4.28 s", 1, 0, "the RTU was lost"},
    {"rc-write-read-atomic", Outcome::disconnected, Health::good, "11.6 ms", 0, mixed_operations,
     "RC"},
    {"rc-rnr-nak", Outcome::broken, Health::failed, "15.7 ms", 0, mixed_operations + 8,
     "the server had no receive posted for a message from the client (3 RNR NAKs)"},
}};

TEST(Report, GivesTheRightVerdictOnEachKernelCapture) {
  for (const Expected& expected : kernel_captures) {
    SCOPED_TRACE(expected.capture);
    const Analysis analysis{load(expected.capture)};
    ASSERT_EQ(analysis.verdicts.size(), 1);
    const Verdict& verdict = analysis.verdicts[0];
    EXPECT_EQ(name(verdict.outcome), name(expected.outcome));
    EXPECT_EQ(verdict.health, expected.health);
    EXPECT_EQ(verdict.setup_time ? in_words(*verdict.setup_time) : "", expected.setup_time);
    EXPECT_EQ(verdict.retries, expected.retries);
    EXPECT_EQ(verdict.bytes, expected.bytes);
    EXPECT_THAT(analysis.text, HasSubstr(expected.says));
  }
}

TEST(Report, FramingMakesNoDifference) {
  for (const char* capture : {"rc-rnr-nak", "rping-ipv6"}) {
    const Frames plain = load(capture);
    const std::uint8_t high = plain[0].bytes[12];
    const std::uint8_t low = plain[0].bytes[13];
    const auto padded = [](std::size_t before, Buffer middle, std::size_t after) {
      middle.insert(middle.begin(), before, 0);
      middle.insert(middle.end(), after, 0);
      return middle;
    };
    const std::vector<std::pair<Framing, Buffer>> headers{
        {Framing::ethernet, padded(12, {0x81, 0, 0, 5, high, low}, 0)},
        {Framing::ethernet, padded(12, {0x88, 0xa8, 0, 7, 0x81, 0, 0, 5, high, low}, 0)},
        {Framing::linux_cooked, padded(14, {high, low}, 0)},
        {Framing::linux_cooked, padded(14, {0x81, 0, 0, 5, high, low}, 0)},
        {Framing::linux_cooked_2, padded(0, {high, low}, 18)},
        {Framing::bsd_loopback, Buffer(4)},
        {Framing::raw_ip, {}}};
    for (const auto& [framing, header] : headers) {
      Frames frames = plain;
      for (auto& [time, bytes] : frames) {
        bytes.erase(bytes.begin(), bytes.begin() + ethernet_size);
        bytes.insert(bytes.begin(), header.begin(), header.end());
        bytes.insert(bytes.end(), 4, 0xee);  // a frame check sequence
      }
      EXPECT_EQ(Analysis(frames, framing).text, Analysis(plain).text);
    }
  }
}

TEST(Report, APacketCapturedTwiceIsNoRetry) {
  for (const Expected& expected : kernel_captures) {
    Frames doubled;
    for (const StoredFrame& frame : load(expected.capture))
      doubled.insert(doubled.end(), {frame, {frame.time + 3us, frame.bytes}});
    const Verdict verdict = Analysis{doubled}.verdicts.at(0);
    EXPECT_EQ(verdict.findings, Analysis{load(expected.capture)}.verdicts[0].findings);
    EXPECT_EQ(verdict.bytes, expected.bytes);
  }
}

TEST(Report, CutPacketsKeepTheirVerdictOrAreCounted) {
  const auto cut = [](Frames frames, std::size_t length) {
    for (StoredFrame& frame : frames) frame.bytes.resize(std::min(length, frame.bytes.size()));
    return Analysis{frames};
  };
  for (const Expected& expected : kernel_captures) {
    const Analysis analysis = cut(load(expected.capture), 160);
    ASSERT_EQ(analysis.verdicts.size(), 1) << expected.capture;
    EXPECT_EQ(analysis.verdicts[0].outcome, expected.outcome);
    EXPECT_EQ(analysis.verdicts[0].bytes, expected.bytes);
    EXPECT_THAT(analysis.html, HasSubstr("cut the end off"));
  }
  const Analysis headers_only = cut(load("lost-req"), 68);
  EXPECT_TRUE(headers_only.verdicts.empty());
  EXPECT_EQ(headers_only.census.cut_packets, 6);
}

TEST(Report, ACaptureThatStartsOrEndsMidwaySaysSo) {
  const Frames whole = load("rping-ipv4");
  const Verdict early = Analysis{{whole[0]}}.verdicts.at(0);
  EXPECT_EQ(early.outcome, Outcome::pending);
  EXPECT_EQ(Analysis({whole.begin(), whole.end() - 2}).verdicts.at(0).outcome, Outcome::connected);
  std::vector<Outcome> late;
  for (const Verdict& verdict : Analysis({whole.begin() + 3, whole.end()}).verdicts)
    late.push_back(verdict.outcome);
  EXPECT_THAT(late, ElementsAre(Outcome::data_only, Outcome::data_only, Outcome::disconnected));
}

TEST(Report, DamagedFramesNeverPutMarkupOrControlsInTheOutput) {
  Random random{4};
  for (const Expected& expected : kernel_captures) {
    const Frames original = load(expected.capture);
    for (int round = 0; round < 200; ++round) {
      Frames frames = original;
      for (int damage = 0; damage < 12; ++damage) {
        auto& [time, bytes] = frames[random.below(frames.size())];
        if (!bytes.empty())
          bytes[random.below(std::min<std::size_t>(bytes.size(), 190))] = random.next();
        if (random.chance(0.05)) bytes.resize(random.below(bytes.size() + 1));
        if (random.chance(0.05))
          time = Duration{random.next64() >> 2} * (random.chance(0.5) ? 1 : -1) / 2;
      }
      const Analysis analysis{frames, Framing::ethernet, {.ended = 1, .all = 3}};
      ASSERT_EQ(std::ranges::count_if(analysis.text,
                                      [](unsigned char c) { return c < ' ' && c != '\n'; }),
                0);
      ASSERT_EQ(std::ranges::count(analysis.html, '<'), std::ranges::count(analysis.html, '>'));
    }
  }
}

/// Writes what two hosts send each other.
class Exchange : public testing::Test {
 protected:
  void packet(Side from, const wire::Headers& headers, Bytes payload = {}) {
    const Gid client = Gid::from_ipv4(htobe32(0xc000'0202));
    const Gid server = Gid::from_ipv4(htobe32(0xc000'0201));
    const wire::GlobalRoute route = from == Side::client ? wire::GlobalRoute{client, server}
                                                         : wire::GlobalRoute{server, client};
    const std::size_t size =
        wire::header_size(headers.bth.opcode) + payload.size() + wire::icrc_size;
    Buffer bytes(28 + size);
    std::uint8_t* out = wire::encode_at(wire::ipv4_header(route, size), bytes.data());
    out = wire::encode_at(wire::Udp{.length = static_cast<std::uint16_t>(8 + size)}, out);
    std::ranges::copy(payload, wire::encode_headers(headers, out));
    frames.push_back({time += pace, bytes});
  }
  void message(Side from, const auto& body) {
    packet(from,
           {.bth = {.opcode = opcode(wire::Service::ud, Operation::send_only),
                    .dest_qp = management_qpn}},
           wire::make_cm_mad(1, body));
  }
  void request(std::uint32_t id = 1) {
    message(Side::client, wire::Req{.local_id = CommId{id},
                                    .service_id = wire::ip_service_id(0x106, 7174),
                                    .qpn = Qpn{100 + id}});
  }
  void connect(std::uint32_t id = 1) {
    request(id);
    message(Side::server,
            wire::Rep{.local_id = CommId{id}, .remote_id = CommId{id}, .qpn = Qpn{100 + id}});
    message(Side::client, wire::Rtu{CommId{id}, CommId{id}});
  }
  void disconnect(std::uint32_t id = 1) {
    message(Side::server, wire::Dreq{CommId{id}, CommId{id}});
    message(Side::client, wire::Drep{CommId{id}, CommId{id}});
  }
  void data(Side from, Operation operation, std::uint32_t psn, wire::Aeth aeth = {}) {
    packet(from, {.bth = {.opcode = opcode(wire::Service::rc, operation),
                          .dest_qp = Qpn{101},
                          .psn = Psn{psn}},
                  .aeth = aeth});
  }
  Analysis analyse(TrackerLimits limits = {}) const {
    return Analysis{frames, Framing::raw_ip, limits};
  }
  void expect_verdict(Outcome outcome, Health health, const char* first_finding) const {
    const Analysis analysis = analyse();
    ASSERT_EQ(analysis.verdicts.size(), 1);
    EXPECT_EQ(name(analysis.verdicts[0].outcome), name(outcome));
    EXPECT_EQ(analysis.verdicts[0].health, health);
    EXPECT_THAT(analysis.verdicts[0].findings.at(0), HasSubstr(first_finding));
  }

  Frames frames;
  Duration time{};
  Duration pace = 10ms;
};

TEST_F(Exchange, ASilentServerIsBlamedEvenOnceTheClientGivesUp) {
  pace = 4s;
  for (int i = 0; i < 3; ++i) request();
  expect_verdict(Outcome::unanswered, Health::failed,
                 "the server never answered the REQ, sent 3 times in 8.00 s");
  message(Side::client, wire::Rej{.local_id = CommId{1}, .reason = wire::RejectReason::timeout});
  expect_verdict(Outcome::unanswered, Health::failed, "the server never answered the REQ");
}

TEST_F(Exchange, RepliesThatNeverArriveAreTheWayBack) {
  request();
  for (int i = 0; i < 2; ++i) message(Side::server, wire::Rep{CommId{9}, CommId{1}});
  expect_verdict(Outcome::unanswered, Health::failed,
                 "the client never answered the REP, sent twice");
}

TEST_F(Exchange, AnMraBlamesAProgramOnlyIfItWasSlow) {
  for (const Duration step : {Duration{300us}, Duration{1s}}) {
    frames.clear();
    time = {};
    pace = step;
    const bool is_slow = step == 1s;
    request();
    message(Side::server, wire::Mra{CommId{1}, CommId{1}});
    EXPECT_EQ(analyse().verdicts.at(0).health, is_slow ? Health::troubled : Health::good);
    message(Side::server, wire::Rep{CommId{1}, CommId{1}});
    message(Side::client, wire::Mra{CommId{1}, CommId{1}});
    message(Side::client, wire::Rtu{CommId{1}, CommId{1}});
    const std::vector<std::string> findings = analyse().verdicts.at(0).findings;
    if (is_slow) {
      EXPECT_THAT(findings, ElementsAre(HasSubstr("the server's program took 2.00 s"),
                                        HasSubstr("the client's program was slow")));
    } else {
      EXPECT_THAT(findings, ElementsAre());
    }
  }
}

TEST_F(Exchange, AFatalNakNamesTheOperation) {
  connect();
  data(Side::client, Operation::write_only, 5);
  data(Side::server, Operation::acknowledge, 5,
       {wire::AckKind::nak, raw(wire::NakCode::remote_access)});
  disconnect();
  expect_verdict(Outcome::broken, Health::failed,
                 "remote access error: the server refused a write from the client");
}

TEST_F(Exchange, LossThatIsRepairedAcrossAPsnWrapIsOnlyTrouble) {
  connect();
  for (const std::uint32_t psn : {0xff'fffe, 0xff'ffff, 0, 1})
    data(Side::client, Operation::send_only, psn);
  data(Side::server, Operation::acknowledge, 0xff'ffff, {wire::AckKind::nak, 0});
  for (const std::uint32_t psn : {0xff'ffff, 0, 1}) data(Side::client, Operation::send_only, psn);
  expect_verdict(Outcome::connected, Health::troubled,
                 "the client sent 4 packets and 3 retransmissions");
  for (const std::uint32_t psn : {0xff'fffe, 0xff'ffff, 0, 1})
    data(Side::client, Operation::send_only, psn);
  expect_verdict(Outcome::connected, Health::troubled,
                 "the client sent 4 packets and 7 retransmissions");
}

TEST_F(Exchange, APeerThatStopsAcknowledgingBreaksTheConnection) {
  connect();
  for (int attempt = 0; attempt < 8; ++attempt)
    for (const std::uint32_t psn : {7, 8}) data(Side::server, Operation::send_only, psn);
  expect_verdict(Outcome::broken, Health::failed,
                 "the client stopped answering: the server sent its packets again 7 times");
}

TEST_F(Exchange, PrivateDataStaysText) {
  request();
  wire::Rej rej{.remote_id = CommId{1}, .reason = wire::RejectReason::consumer};
  std::ranges::copy(std::string_view{"<img src=x>\033[2J\xff\xc2\x9b é"}, rej.private_data.begin());
  message(Side::server, rej);
  EXPECT_THAT(analyse().text, HasSubstr(R"("<img src=x>\x1b[2J\xff\xc2\x9b é")"));
  EXPECT_THAT(analyse().html, HasSubstr(R"(&#60;img src=x&#62;\x1b[2J)"));
  EXPECT_THAT(analyse().html, Not(HasSubstr("<img")));
}

TEST_F(Exchange, ALongLadderKeepsItsEnding) {
  connect();
  for (std::uint32_t psn = 0; psn < 1000; ++psn)
    data(Side::client, psn % 2 == 0 ? Operation::send_only : Operation::write_only, psn);
  disconnect();
  EXPECT_THAT(analyse().html, testing::ContainsRegex(">971 more steps<.*>DREQ<.*>DREP<"));
}

TEST_F(Exchange, EndedConnectionsMakeRoomBeforeOpenOnes) {
  connect(1);
  for (std::uint32_t id = 2; id <= 1000; ++id) {
    connect(id);
    disconnect(id);
  }
  disconnect(1);
  const Analysis analysis = analyse({.ended = 10, .all = 20});
  EXPECT_EQ(analysis.reported_early, 990);
  EXPECT_EQ(analysis.census.crowded_out, 0);
  EXPECT_THAT(analysis.text, HasSubstr("1,000 connections: 1,000 disconnected\n"));
  EXPECT_THAT(analysis.html, HasSubstr("The first 500 are shown"));
  EXPECT_THAT(analysis.html, HasSubstr("\"connection-1\""));
  EXPECT_THAT(analysis.html, Not(HasSubstr("\"connection-501\"")));
}

TEST_F(Exchange, PercentilesAreByRank) {
  for (std::uint32_t id = 1; id <= 200; ++id) {
    pace = 1ms * id;
    connect(id);
  }
  EXPECT_THAT(analyse().text,
              HasSubstr("fastest 2.00 ms, median 200 ms, 99th percentile 396 ms, slowest 400 ms"));
  EXPECT_EQ(analyse({.all = 150}).census.crowded_out, 50);
}

}  // namespace
}  // namespace verbena::report
