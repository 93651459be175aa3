// Data between two processes: every operation, size and amount of back-pressure.

#include <poll.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstring>
#include <random>
#include <thread>

#include "verbs/harness.h"

namespace harness {
namespace {

// Every size class: inline in a slot, one bulk record, several, and more than the whole ring.
std::uint32_t random_length(std::mt19937& random) { return random() % (2U << random() % 21); }

TEST(Traffic, SendsOfEverySizeArriveWholeAndInOrder) {
  constexpr std::size_t slot = 2 << 20, slots = 8, messages = 400;
  const Options options{.bytes = slot * slots};
  Child receiver{[&](Line& line) {
    Side side{options};
    line.connect(side);
    std::mt19937 random{1};
    for (std::size_t i = 0; i < slots; ++i) side.post_receive(i * slot, slot, i);
    for (std::size_t i = 0; i < messages; ++i) {
      const ibv_wc got = side.next();
      ASSERT_EQ(std::tuple(got.status, got.wr_id, got.byte_len),
                std::tuple(IBV_WC_SUCCESS, i, random_length(random)));
      ASSERT_TRUE(is_filled({&side.buffer[i % slots * slot], got.byte_len}, i)) << i;
      side.post_receive(i % slots * slot, slot, i + slots);
    }
  }};
  Side side{options};
  receiver.connect(side);
  std::mt19937 random{1};
  for (std::size_t i = 0; i < messages + slots; ++i) {
    if (i >= slots) {
      const ibv_wc done = side.next();
      ASSERT_EQ(std::tuple(done.status, done.wr_id), std::tuple(IBV_WC_SUCCESS, i - slots));
    }
    if (i >= messages) continue;
    const std::uint32_t length = random_length(random);
    fill({&side.buffer[i % slots * slot], length}, i);
    ASSERT_EQ(side.post(IBV_WR_SEND, i % slots * slot, length, i), 0);
  }
  EXPECT_TRUE(receiver.finish());
}

TEST(Traffic, OneSidedOperationsKeepTheirOrderWhileTheTargetMakesNoCall) {
  const Options options{.bytes = 4 << 20};
  Child target{[&](Line& line) {
    Side side{options};
    line.connect(side);
    line.meet();
  }};
  Side side{options};
  target.connect(side);
  std::mt19937 random{2};
  for (std::uint32_t round = 0; round < 300; ++round) {
    const std::uint32_t length = random_length(random), offset = random() % (2 << 20);
    const std::span bytes{&side.buffer[offset], length};
    // A first write that the second must overwrite, whichever way each of them travels.
    fill(bytes, ~round);
    ASSERT_EQ(side.run(IBV_WR_RDMA_WRITE, offset, length), IBV_WC_SUCCESS);
    fill(bytes, round);
    ASSERT_EQ(side.post(IBV_WR_RDMA_WRITE, offset, length, 0, 0), 0);
    ASSERT_EQ(side.run(IBV_WR_RDMA_WRITE, offset, length / 2), IBV_WC_SUCCESS);
    std::ranges::fill(bytes, 0);
    // Sometimes long enough for the target's background thread to fall asleep.
    if (round % 3 == 0) std::this_thread::sleep_for(200us);
    ASSERT_EQ(side.run(IBV_WR_RDMA_READ, offset, length), IBV_WC_SUCCESS);
    ASSERT_TRUE(is_filled(bytes, round)) << "round " << round;
  }
  target.meet();
  EXPECT_TRUE(target.finish());
}

TEST(Traffic, LongReadsInBothDirectionsDoNotDeadlock) {
  constexpr std::uint32_t half = 8 << 20;
  const auto read_from_peer = [](Line& line, std::uint32_t mine) {
    Side side{{.bytes = 2 * std::size_t{half}}};
    const std::uint32_t theirs = half - mine;
    fill({&side.buffer[mine], half}, mine);
    line.connect(side);
    for (int i = 0; i < 16; ++i) side.post(IBV_WR_RDMA_READ, theirs, half);
    for (int i = 0; i < 16; ++i) EXPECT_EQ(side.next().status, IBV_WC_SUCCESS);
    EXPECT_TRUE(is_filled({&side.buffer[theirs], half}, theirs));
    line.meet();
  };
  Child other{[&](Line& line) { read_from_peer(line, 0); }};
  read_from_peer(other, half);
  EXPECT_TRUE(other.finish());
}

TEST(Traffic, AtomicsFromSeveralThreadsEachRunOnce) {
  constexpr int threads = 4, each = 2000;
  Side owner;
  std::vector<std::uint64_t> seen(std::size_t{threads} * each);
  std::vector<std::jthread> adders;
  adders.reserve(threads);
  for (int t = 0; t < threads; ++t) {
    adders.emplace_back([&, t] {
      Side adder, answerer;
      ibv_mr* shared = ibv_reg_mr(answerer.pd, owner.buffer.data(), 8, all_access);
      connect(adder, answerer);
      adder.peer.address = owner.card().address;
      adder.peer.rkey = shared->rkey;
      for (int i = 0; i < each; ++i) {
        ASSERT_EQ(adder.run(IBV_WR_ATOMIC_FETCH_AND_ADD, 0, 8), IBV_WC_SUCCESS);
        std::memcpy(&seen[t * each + i], adder.buffer.data(), 8);
      }
    });
  }
  adders.clear();
  std::ranges::sort(seen);
  for (std::size_t i = 0; i < seen.size(); ++i) ASSERT_EQ(seen[i], i);
}

TEST(Traffic, ScatterListsNeedNotLineUpWithPackets) {
  Side from, to;
  connect(from, to);
  const auto entries = [](Side& side, std::array<std::uint32_t, 4> lengths) {
    std::array<ibv_sge, 4> list{};
    // Laid out backwards, so that one plain copy would not pass.
    std::uint64_t end = side.card().address + 200'000;
    for (std::size_t i = 0; i < 4; ++i) list[i] = {end -= lengths[i], lengths[i], side.mr->lkey};
    return list;
  };
  const auto joined = [](const std::array<ibv_sge, 4>& list) {
    std::string bytes;
    for (const ibv_sge& entry : list)
      bytes.append(reinterpret_cast<char*>(entry.addr), entry.length);
    return bytes;
  };
  fill(from.buffer, 3);
  auto sources = entries(from, {1, 70'000, 0, 29'999});
  auto sinks = entries(to, {32'769, 0, 3, 67'228});
  ibv_recv_wr receive{.sg_list = sinks.data(), .num_sge = 4};
  ibv_send_wr send{.sg_list = sources.data(), .num_sge = 4, .opcode = IBV_WR_SEND};
  ASSERT_EQ(ibv_post_recv(to.qp, &receive, nullptr), 0);
  ASSERT_EQ(ibv_post_send(from.qp, &send, nullptr), 0);
  EXPECT_EQ(to.next().byte_len, 100'000U);
  EXPECT_TRUE(joined(sources) == joined(sinks));
}

TEST(Traffic, ABurstOfDatagramsLargerThanTheRingIsNotLost) {
  const Options options{.type = IBV_QPT_UD, .depth = 2048};
  Side from{options}, to{options};
  connect(from, to);
  for (std::uint32_t i = 0; i < options.depth; ++i) to.post_receive(0, 4136);
  for (std::uint32_t i = 0; i < options.depth; ++i) ASSERT_EQ(from.post(IBV_WR_SEND, 0, i * 2), 0);
  for (std::uint32_t i = 0; i < options.depth; ++i) ASSERT_EQ(to.next().byte_len, 40 + i * 2);
}

enum class Wait { in_call, in_poll };

void bounce_messages(Line& line, Wait wait, bool serves) {
  Side side;
  line.connect(side);
  side.post_receive(0, 8);
  for (int i = 0; i < 2000; ++i) {
    if (serves) side.post(IBV_WR_SEND, 8, 8);
    // Both completions of a round, with a sleep whenever the CQ is empty.
    for (int completions = 0; completions < 2;) {
      ibv_wc completion{};
      ibv_req_notify_cq(side.cq, 0);
      if (ibv_poll_cq(side.cq, 1, &completion) == 1) {
        ASSERT_EQ(completion.status, IBV_WC_SUCCESS);
        ++completions;
        if (completion.opcode != IBV_WC_RECV) continue;
        side.post_receive(0, 8);
        if (!serves) side.post(IBV_WR_SEND, 8, 8);
        continue;
      }
      pollfd readable{side.channel->fd, POLLIN};
      ASSERT_TRUE(wait == Wait::in_call || poll(&readable, 1, 20'000) == 1);
      ibv_cq* cq = nullptr;
      void* user = nullptr;
      ASSERT_EQ(ibv_get_cq_event(side.channel, &cq, &user), 0);
      ibv_ack_cq_events(cq, 1);
    }
  }
  line.meet();
}

TEST(Traffic, NoWakeUpIsLostHoweverTheTwoSidesSleep) {
  for (const Wait theirs : {Wait::in_call, Wait::in_poll}) {
    for (const Wait ours : {Wait::in_call, Wait::in_poll}) {
      Child other{[&](Line& line) { bounce_messages(line, theirs, false); }};
      bounce_messages(other, ours, true);
      EXPECT_TRUE(other.finish());
    }
  }
}

// system_calls.sh counts what this one asks of the kernel. One thread plays both ends, since on a
// busy machine two would have to yield to each other.
TEST(Traffic, TwentyThousandPolledMessages) {
  Side a, b;
  connect(a, b);
  for (int i = 0; i < 20'000; ++i) {
    ASSERT_EQ(b.post_receive(0, 8), 0);
    ibv_wc none{};
    for (int spins = 0; spins < 16; ++spins) ASSERT_EQ(ibv_poll_cq(b.cq, 1, &none), 0);
    ASSERT_EQ(a.post(IBV_WR_SEND, 0, 8), 0);
    ASSERT_EQ(b.next().status, IBV_WC_SUCCESS);
    ASSERT_EQ(a.next().status, IBV_WC_SUCCESS);
  }
}

TEST(Traffic, AnIdleProcessIsNeverWoken) {
  Child idle{[](Line&) {
    Side a, b;
    connect(a, b);
    for (int i = 0; i < 100; ++i) ASSERT_EQ(a.run(IBV_WR_RDMA_WRITE, 0, 8), IBV_WC_SUCCESS);
    const auto sleeps = [] {
      rusage usage{};
      getrusage(RUSAGE_SELF, &usage);
      return usage.ru_nvcsw;
    };
    std::this_thread::sleep_for(200ms);
    const long before = sleeps();
    std::this_thread::sleep_for(300ms);
    // This thread's own sleep, and perhaps a neighbour joining the node.
    EXPECT_LE(sleeps() - before, 3);
  }};
  EXPECT_TRUE(idle.finish());
}

}  // namespace
}  // namespace harness
