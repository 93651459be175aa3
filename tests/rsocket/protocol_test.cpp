// The parts of rsockets that do no I/O.

#include <gtest/gtest.h>

#include <cstdlib>
#include <deque>
#include <fstream>

#include "base/random.h"
#include "rsocket/datagram_header.h"
#include "rsocket/defaults.h"
#include "rsocket/flow.h"

namespace verbena::rsocket {
namespace {

using Octets = std::vector<std::uint8_t>;
using Kind = Notice::Kind;

struct Shape {
  std::uint32_t send_entries = 16, send_bytes = 4096, ring_bytes = 4096;
  std::uint16_t credits = 16;
  bool separate_notices = false;
};

/// One end of a connection, with a model of its device that checks every limit of a real one.
struct End {
  static constexpr std::uint32_t key = 7;

  explicit End(const Shape& shape)
      : shape(shape),
        ring(shape.ring_bytes),
        staging(shape.send_bytes),
        flow({.send_entries = shape.send_entries,
              .send_bytes = shape.send_bytes,
              .credits = shape.credits,
              .ring = {reinterpret_cast<std::uintptr_t>(ring.data()), key, shape.ring_bytes},
              .offers = tables.offers,
              .tables_key = key,
              .mappings = tables.mappings,
              .separate_notices = shape.separate_notices}) {}

  static std::uint8_t byte_at(std::uint64_t position) { return position % 251; }

  void post(const Write& write) {
    ASSERT_LE(write.staged_at + write.target.length, staging.size());
    entries_in_use += shape.separate_notices && write.notice && write.target.length != 0 ? 2 : 1;
    ASSERT_LE(entries_in_use, shape.send_entries) << "the send queue overflows";
    in_flight.push_back(write);
  }
  void post_due() {
    while (const auto write = flow.due(staging)) post(*write);
  }
  bool send(std::size_t length) {
    const auto write = flow.data(length);
    if (!write) return false;
    for (std::size_t i = 0; i < write->target.length; ++i)
      staging[write->staged_at + i] = byte_at(sent++);
    post(*write);
    return true;
  }
  /// The payload is read only now, so a send buffer that was reused too early shows.
  void deliver_one(End& peer) {
    if (in_flight.empty()) return;
    const Write write = in_flight.front();
    in_flight.pop_front();
    std::memcpy(reinterpret_cast<void*>(write.target.address), &staging[write.staged_at],
                write.target.length);
    if (write.notice) peer.notices.push_back(write.notice->word());
    ASSERT_LE(peer.notices.size(), peer.shape.credits + Flow::spare_receives)
        << "no receive is posted";
    if (write.receipt) receipts.push_back(*write.receipt);
  }
  void poll() {
    for (const std::uint32_t word : std::exchange(notices, {}))
      ASSERT_TRUE(flow.received(Notice::from(word)));
    for (const Receipt receipt : std::exchange(receipts, {})) {
      entries_in_use -= receipt.entries;
      flow.completed(receipt);
    }
    post_due();
  }
  void read(std::uint32_t most) {
    const std::uint32_t size = std::min(most, flow.readable());
    bool intact = true;
    for (std::uint32_t i = 0; i < size; ++i)
      intact &= ring[(flow.read_offset() + i) % ring.size()] == byte_at(received++);
    ASSERT_TRUE(intact) << "before byte " << received;
    flow.consume(size);
    post_due();
  }

  Shape shape;
  Octets ring, staging;
  struct {
    std::array<Region, Flow::offer_slots> offers{};
    std::array<Mapping, 2> mappings{};
  } tables;
  Flow flow;
  std::deque<Write> in_flight;
  std::vector<std::uint32_t> notices;
  std::vector<Receipt> receipts;
  std::uint32_t entries_in_use = 0;
  std::uint64_t sent = 0, received = 0;
};

struct Ends {
  explicit Ends(const Shape& first = {}, const Shape& second = {}) : a(first), b(second) {
    EXPECT_TRUE(a.flow.start(b.flow.hello()));
    EXPECT_TRUE(b.flow.start(a.flow.hello()));
  }
  void settle() {
    while (!a.in_flight.empty() || !b.in_flight.empty()) {
      a.deliver_one(b);
      b.deliver_one(a);
      a.poll();
      b.poll();
    }
  }
  End a, b;
};

TEST(Flow, AnyScheduleKeepsTheBytesAndLimitsAndNeverSticks) {
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    Random random{seed};
    const auto shape = [&] {
      return Shape{16 + random.below(40), 4096 + 128 * random.below(40),
                   4096 + 128 * random.below(40), static_cast<std::uint16_t>(16 + random.below(40)),
                   seed % 2 == 0};
    };
    Ends ends{shape(), shape()};
    // Uneven odds make one party slow: the reader, the device or the poller.
    std::array<double, 8> odds{};
    for (double& chance : odds) chance = 1.0 / (1 << random.below(7));
    const std::uint32_t longest = 1U << random.below(13);
    for (int step = 0; step < 3000; ++step) {
      const bool first = random.chance(0.5);
      End& end = first ? ends.a : ends.b;
      const double* chance = &odds[first ? 0 : 4];
      if (random.chance(chance[0])) end.send(1 + random.below(longest));
      if (random.chance(chance[1])) end.deliver_one(first ? ends.b : ends.a);
      if (random.chance(chance[2])) end.poll();
      if (random.chance(chance[3])) end.read(1 + random.below(2 * longest));
      ASSERT_FALSE(HasFailure());
    }
    ends.a.poll();
    ends.b.poll();
    ends.settle();
    for (End* end : {&ends.a, &ends.b}) end->read(UINT32_MAX);
    ends.settle();
    EXPECT_EQ(ends.a.received, ends.b.sent);
    EXPECT_EQ(ends.b.received, ends.a.sent);
    EXPECT_TRUE(ends.a.flow.writable() && ends.b.flow.writable());
  }
}

TEST(Flow, CreditsWrapAtSixteenBits) {
  Ends ends;
  for (int i = 0; i < 70'000; ++i) {
    ASSERT_TRUE(ends.a.send(1)) << i;
    ends.settle();
    ends.b.read(1);
    ends.settle();
  }
  EXPECT_EQ(ends.b.received, 70'000);
}

TEST(Flow, AnUnreadBufferStopsTheSenderUntilHalfIsRead) {
  Ends ends;
  while (ends.a.send(100)) ends.settle();
  EXPECT_EQ(ends.b.flow.readable(), 4096);
  ends.b.read(2047);
  ends.settle();
  EXPECT_FALSE(ends.a.flow.writable());
  ends.b.read(1);
  ends.settle();
  EXPECT_TRUE(ends.a.flow.writable());
}

TEST(Flow, TheCreditsOfMappingNoticesComeBack) {
  Ends ends;
  for (int i = 0; i < 8; ++i) ASSERT_TRUE(ends.a.flow.received({Kind::mapping, 0}));
  EXPECT_EQ(ends.a.flow.due(ends.a.staging).value().notice->word(), 0x8000'0000 + 8 + 16);
}

TEST(Flow, ShutdownThenDisconnect) {
  Ends ends;
  ends.a.flow.end(Notice::shutdown);
  ends.a.post_due();
  EXPECT_EQ(ends.a.in_flight.at(0).notice->word(), 0xe000'0002);
  EXPECT_FALSE(ends.a.flow.settled());
  ends.settle();
  EXPECT_TRUE(ends.a.flow.settled() && ends.b.flow.peer_finished() && !ends.b.flow.peer_closed());
  ends.a.flow.end(Notice::disconnect);
  ends.a.post_due();
  EXPECT_EQ(ends.a.in_flight.at(0).notice->word(), 0xe000'0000);
  ends.settle();
  EXPECT_TRUE(ends.b.flow.peer_closed());
}

TEST(Flow, OffersAreInThePeersByteOrder) {
  End ours{{}}, theirs{{}};
  Hello hello = theirs.flow.hello();
  hello.big_endian = !hello.big_endian;
  ASSERT_TRUE(ours.flow.start(hello));
  ASSERT_TRUE(ours.flow.received({Kind::data, 1}));
  ours.post_due();
  ours.deliver_one(theirs);
  EXPECT_EQ(theirs.tables.offers[1],
            (Region{__builtin_bswap64(reinterpret_cast<std::uintptr_t>(&ours.ring[2048])),
                    0x0700'0000, 0x0008'0000}));
}

TEST(Flow, MappedDataStopsAtTheEndOfItsMapping) {
  Ends ends;
  ends.b.post(ends.b.flow.mapping(1, {1000, {0x5000, 9, 100}}, ends.b.staging).value());
  ends.settle();
  EXPECT_EQ(ends.a.flow.mapped_data(1090, 50).value()->target, (Region{0x5000 + 90, 9, 10}));
  EXPECT_EQ(ends.a.flow.mapped_data(1100, 1).error().code, EINVAL);
  EXPECT_EQ(ends.a.flow.mapped_data(999, 1).error().code, EINVAL);
}

TEST(Flow, RefusesAPeerThatBreaksTheRules) {
  Ends ends;
  EXPECT_EQ(ends.a.flow.received({Kind::data, 2049}).error().code, EPROTO);
  EXPECT_EQ(ends.a.flow.received({Kind{5}, 0}).error().code, EPROTO);
  EXPECT_EQ(ends.a.flow.readable(), 0);
  Hello hello = ends.b.flow.hello();
  hello.tables.length = 0;
  EXPECT_EQ(ends.a.flow.start(hello).error().code, EPROTO);
  EXPECT_EQ(ends.a.flow.start(Hello{.version = 2}).error().code, EOPNOTSUPP);
}

TEST(Wire, Hello) {
  const auto bytes = wire::encode(Hello{.big_endian = false,
                                        .credits = 384,
                                        .mapping_count_code = 3,
                                        .tables = {0x0102'0304'0506'0708, 9, 2},
                                        .first_buffer = {0x1000, 10, 65536}});
  EXPECT_EQ(Octets(bytes.begin(), bytes.end()),
            (Octets{1, 2, 1, 128, 0, 0, 0, 3, 1, 2, 3,  4, 5, 6, 7, 8,  0, 0, 0, 9,
                    0, 0, 0, 2,   0, 0, 0, 0, 0, 0, 16, 0, 0, 0, 0, 10, 0, 1, 0, 0}));
}

TEST(Wire, MappingCountsRoundUp) {
  for (const auto& [asked, granted] :
       {std::pair{0U, 0U}, {128, 128}, {129, 256}, {256, 256}, {257, 512}, {UINT32_MAX, 32512}})
    EXPECT_EQ(Sizes{.mappings = asked}.supported().mappings, granted);
}

TEST(Wire, DatagramHeaders) {
  const auto ipv4 = cma::Address::ip(Gid::from_ipv4(htobe32(0xc000'0201)), 7174);
  const auto ipv6 =
      cma::Address::ip(Gid{{0x20, 1, 0xd, 0xb8, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1}}, 1);
  const auto written = [](auto write) {
    Octets out(64, 0xff);
    out.resize(write(out));
    return out;
  };
  EXPECT_EQ(written([&](Octets& out) {
              return write_introduction(Introduction::Kind::alone, Qpn{0x12'3456}, ipv4.host, out);
            }),
            (Octets{0x55, 0x55, 0x55, 0x55, 4, 7, 16, 0, 0, 0x12, 0x34, 0x56, 192, 0, 2, 1}));
  EXPECT_EQ(written([&](Octets& out) { return write_origin(ipv4, out); }),
            (Octets{4, 8, 0x1c, 0x06, 192, 0, 2, 1}));
  const Octets origin = written([&](Octets& out) { return write_origin(ipv6, out); });
  EXPECT_EQ(origin, (Octets{6, 24, 0, 1, 0, 0, 0, 0, 0x20, 1, 0xd, 0xb8,
                            0, 0,  0, 0, 0, 0, 0, 0, 0,    0, 0,   1}));
  for (std::size_t length = 0; length <= origin.size(); ++length) {
    Bytes cut = Bytes{origin}.first(length);
    EXPECT_FALSE(take_introduction(cut));
    EXPECT_EQ(take_origin(cut), length == origin.size() ? std::optional{ipv6} : std::nullopt);
  }
}

TEST(Defaults, FilesAsPeopleSaveThemAreReadOrNamed) {
  std::string folder = testing::TempDir() + "rsocket-XXXXXX";
  ASSERT_NE(mkdtemp(folder.data()), nullptr);
  const std::string path = folder + "/sqsize_default";
  for (const char* text : {"500", "500\n", "500\r\n", "\xef\xbb\xbf 500 \n\n"}) {
    std::ofstream{path} << text;
    EXPECT_EQ(read_defaults(folder).sizes.send_queue, 500) << text;
  }
  testing::internal::CaptureStderr();
  for (const char* text : {"", "5k", "-1", "5,000", "99999999999", "\xff\xfe\x35"}) {
    std::ofstream{path} << text;
    EXPECT_EQ(read_defaults(folder).sizes.send_queue, 384) << text;
  }
  EXPECT_NE(testing::internal::GetCapturedStderr().find("ignoring " + path), std::string::npos);
  std::remove(path.c_str());
  std::remove(folder.c_str());
}

}  // namespace
}  // namespace verbena::rsocket
