#include <gtest/gtest.h>

#include <deque>

#include "lossy/network.h"

namespace verbena::lossy {
namespace {

using wire::Operation;

/// Sends, writes, reads and atomics at random, each in a slot of its own, and checks every one.
class Workload {
 public:
  Workload(Network& network, int count, const Terms& terms = {},
           std::optional<ibv_wr_opcode> only = {})
      : random_(network.random.split()), sides_(network.connect(terms)), left_(count), only_(only) {
    while (left_ > 0 && started_.size() < depth) start_one();
  }

  bool is_done() const { return started_.empty(); }
  std::uint64_t packets_needed() const { return packets_needed_; }

  void collect() {
    auto& [ours, theirs] = sides_;
    while (const auto done = ours.next_sent()) {
      const Work work = started_.front();
      started_.pop_front();
      ASSERT_EQ(done->status, IBV_WC_SUCCESS);
      ASSERT_EQ(done->wr_id, work.offset);
      if (work.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
        std::uint64_t original = 0;
        std::memcpy(&original, &ours.memory[work.offset], sizeof original);
        ASSERT_EQ(original, atomics_++);
      } else {
        ASSERT_EQ(std::memcmp(&ours.memory[work.offset], &theirs.memory[work.offset], work.length),
                  0);
      }
      if (work.opcode == IBV_WR_SEND) {
        ASSERT_EQ(theirs.next_received().value().byte_len, work.length);
      }
      if (left_ > 0) start_one();
    }
    if (is_done()) {
      ASSERT_FALSE(theirs.next_received());
    }
  }

 private:
  struct Work {
    ibv_wr_opcode opcode;
    std::uint32_t offset, length;
  };
  static constexpr std::uint32_t depth = 12, slot_size = 80'000;

  void start_one() {
    auto& [ours, theirs] = sides_;
    constexpr std::array opcodes{IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ,
                                 IBV_WR_ATOMIC_FETCH_AND_ADD};
    Work work{only_.value_or(opcodes[random_.below(4)]), 8 + --left_ % depth * slot_size, 8};
    if (work.opcode != IBV_WR_ATOMIC_FETCH_AND_ADD)
      work.length = random_.below(only_ || random_.chance(0.3) ? slot_size : 3 * mtu);
    std::uint8_t* source = &(work.opcode == IBV_WR_RDMA_READ ? theirs : ours).memory[work.offset];
    for (std::uint32_t i = 0; i < work.length; i += 256) source[i] = random_.next();
    if (work.opcode == IBV_WR_SEND) theirs.post_receive(work.offset, slot_size);
    packets_needed_ += work.length / mtu + 1;
    started_.push_back(work);
    ours.post(work.opcode, work.offset, work.length, theirs);
  }

  Random random_;
  std::pair<Side&, Side&> sides_;
  int left_;
  std::optional<ibv_wr_opcode> only_;
  std::deque<Work> started_;
  std::uint64_t atomics_ = 0, packets_needed_ = 0;
};

/// Returns how many times longer it took than the wire alone would need.
double finish(Network& network, std::span<Workload> workloads) {
  while (!std::ranges::all_of(workloads, &Workload::is_done)) {
    if (testing::Test::HasFatalFailure()) return 0;
    if (!network.step() || network.elapsed() > 100s) return ADD_FAILURE() << "stuck", 0;
    for (Workload& workload : workloads) workload.collect();
  }
  std::uint64_t packets = 0;
  for (const Workload& workload : workloads) packets += workload.packets_needed();
  return 1.0 * network.elapsed() / (packets * network.conditions.per_packet);
}

double slowdown(const Conditions& conditions, std::size_t pairs, int count,
                std::optional<ibv_wr_opcode> only = {}) {
  Network network{1, conditions};
  std::vector<Workload> workloads;
  while (workloads.size() < pairs) workloads.emplace_back(network, count, Terms{}, only);
  return finish(network, workloads);
}

TEST(Rc, EverythingRunsOnceAndInOrderWhateverTheWireDoes) {
  for (std::uint64_t seed = 0; seed < 100 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Random random{seed};
    const auto rate = [&] { return random.chance(0.3) ? 0 : random.below(150) / 1000.0; };
    Network network{seed, {rate(), rate(), rate(), 5us * (1 + random.below(100))}};
    // The PSN wraps in the middle.
    Workload workload{network, 150, {.first_psn = 0xff'ffff - random.below(1000), .timeout = 18}};
    finish(network, {&workload, 1});
  }
}

TEST(Rc, ACleanWireIsFilledAndNothingIsSentTwice) {
  Network network{1};
  Workload workload{network, 300, {}, IBV_WR_RDMA_WRITE};
  EXPECT_LT(finish(network, {&workload, 1}), 1.05);
  EXPECT_LT(network.packets, workload.packets_needed() * 9 / 8);
}

TEST(Rc, LossCostsRoundTripsRatherThanTimeouts) {
  EXPECT_LT(slowdown({.loss = 0.01}, 1, 500), 6);
  EXPECT_LT(slowdown({.loss = 0.05}, 1, 500), 20);
  EXPECT_LT(slowdown({.reorder = 0.02, .duplicate = 0.02}, 1, 500), 8);
}

TEST(Rc, APeerThatIsOnlySlowGetsFewRepeats) {
  Network network{1, {.latency = 100ms}};
  Workload workload{network, 100, {.timeout = 20}, IBV_WR_SEND};
  finish(network, {&workload, 1});
  EXPECT_LT(network.packets, workload.packets_needed() * 5 / 4);
}

TEST(Rc, AFastSenderAndManyToOneDoNotCollapse) {
  for (const ibv_wr_opcode opcode : {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ}) {
    for (const std::size_t senders : {1, 8, 64}) {
      EXPECT_LT(slowdown({.per_packet = 10us, .queue_length = 64}, senders, 640 / senders, opcode),
                2)
          << senders << " senders of opcode " << opcode;
    }
  }
}

TEST(Rc, AnAtomicWhoseAnswerIsLostIsAnsweredAgainFromMemory) {
  Network network{1};
  auto [ours, theirs] = network.connect();
  int answers = 0;
  network.filter = [&](const wire::Headers& headers) {
    return wire::operation_of(headers.bth.opcode) != Operation::atomic_acknowledge || ++answers > 3;
  };
  theirs.memory[0] = 41;
  ours.post(IBV_WR_ATOMIC_FETCH_AND_ADD, 8, 8, theirs);
  network.run_for(1s);
  EXPECT_EQ(ours.next_sent().value().status, IBV_WC_SUCCESS);
  EXPECT_EQ(answers, 4);
  EXPECT_EQ(ours.memory[8], 41);
  EXPECT_EQ(theirs.memory[0], 42);
}

TEST(Rc, SilenceEndsInRetriesExceededNoSoonerThanTheAttributesSay) {
  Network network{1, {.loss = 1}};
  auto [ours, theirs] = network.connect({.timeout = 16, .retries = 3});
  ours.post(IBV_WR_RDMA_WRITE, 8, 100, theirs);
  ours.post(IBV_WR_RDMA_WRITE, 8, 100, theirs);
  network.run_for(4 * ib_timeout(16) - 1ms);
  EXPECT_FALSE(ours.next_sent());
  network.run_for(2ms);
  EXPECT_EQ(ours.next_sent().value().status, IBV_WC_RETRY_EXC_ERR);
  EXPECT_EQ(ours.next_sent().value().status, IBV_WC_WR_FLUSH_ERR);
  EXPECT_EQ(ours.endpoint.state(), IBV_QPS_ERR);
  EXPECT_LT(network.packets, 40);
}

TEST(Rc, ASendWaitsForALateReceiveOrGivesUpAsAsked) {
  Network network{1, {.loss = 0.1, .duplicate = 0.3}};
  auto [patient, late] = network.connect();
  auto [hasty, absent] = network.connect({.not_ready_retries = 2});
  patient.post(IBV_WR_SEND, 8, 5000, late);
  hasty.post(IBV_WR_SEND, 8, 5000, absent);
  network.run_for(2s);
  EXPECT_EQ(hasty.next_sent().value().status, IBV_WC_RNR_RETRY_EXC_ERR);
  EXPECT_FALSE(patient.next_sent());
  late.post_receive(8, 5000);
  network.run_for(1s);
  EXPECT_EQ(patient.next_sent().value().status, IBV_WC_SUCCESS);
  EXPECT_EQ(late.next_received().value().byte_len, 5000);
}

TEST(Rc, AProbeIsAnsweredAndDisturbsNothing) {
  Network network{1};
  auto [ours, theirs] = network.connect();
  EXPECT_EQ(ours.endpoint.count_silent_round(), 1);
  EXPECT_EQ(ours.endpoint.count_silent_round(), 2);
  ours.endpoint.probe();
  network.run_for(1s);
  EXPECT_EQ(ours.endpoint.count_silent_round(), 1);
  EXPECT_FALSE(ours.next_sent());
  ours.post(IBV_WR_RDMA_WRITE, 8, 5000, theirs);
  network.run_for(1ms);
  EXPECT_EQ(ours.next_sent().value().status, IBV_WC_SUCCESS);
}

TEST(Rc, ABounceCountsThoughAnEarlierPacketsAckArrivesAfterIt) {
  Network network{1, {.lossless = true}};
  auto [ours, theirs] = network.connect();
  ours.post(IBV_WR_RDMA_WRITE, 0, 8, theirs);
  network.filter = [](const wire::Headers& headers) { return headers.has(wire::trait::response); };
  ours.post(IBV_WR_RDMA_WRITE, 8, 8, theirs);
  ours.endpoint.on_bounce(0, theirs.endpoint.number());
  network.run_for(10s);
  EXPECT_EQ(ours.next_sent().value().status, IBV_WC_SUCCESS);
  EXPECT_EQ(ours.next_sent().value().status, IBV_WC_RETRY_EXC_ERR);
}

TEST(Rc, AnAckWaitsOnlyForAProgramThatKeepsReplyingAndIsNeverLost) {
  const std::array<std::function<void(Side&, Side&)>, 4> endings{
      [](Side& side, Side& peer) { side.post(IBV_WR_RDMA_WRITE, 0, 8, peer); },
      [](Side& side, Side&) { side.endpoint.stop_awaiting_reply(); },
      [](Side& side, Side&) { side.endpoint.modify({.qp_state = IBV_QPS_ERR}, IBV_QP_STATE, {}); },
      [](Side& side, Side&) {
        side.endpoint.modify({.qp_state = IBV_QPS_RESET}, IBV_QP_STATE, {});
      }};
  for (const auto& end_the_wait : endings) {
    Network network{1, {.awaits_replies = true}};
    auto [client, server] = network.connect();
    const auto is_acknowledged_at_once = [&] {
      client.post(IBV_WR_RDMA_WRITE, 0, 8, server);
      network.run_for(100us);
      return client.next_sent().has_value();
    };
    int replies = 0;
    for (; replies < 100 && is_acknowledged_at_once(); ++replies) {
      server.post(IBV_WR_RDMA_WRITE, 0, 8, client);
      network.run_for(100us);
    }
    EXPECT_EQ(replies, 8);
    end_the_wait(server, client);
    network.run_for(100us);
    EXPECT_EQ(client.next_sent().value().status, IBV_WC_SUCCESS);
    if (&end_the_wait == &endings[1]) {
      EXPECT_TRUE(is_acknowledged_at_once());
    }
  }
}

TEST(Uc, AMessageArrivesWholeOrNotAtAll) {
  Network network{1, {.loss = 0.05, .reorder = 0.05}};
  auto [ours, theirs] = network.connect({.type = IBV_QPT_UC, .first_psn = 0xff'ff00});
  constexpr std::uint32_t size = 3 * mtu + 1, count = 200;
  for (std::uint32_t i = 0; i < count; ++i) {
    std::fill_n(&ours.memory[i * size], size, i + 1);
    theirs.post_receive(i * size, size);
    ours.post(IBV_WR_SEND, i * size, size, theirs);
  }
  network.run_for(1s);
  std::uint32_t arrived = 0;
  for (; const auto done = theirs.next_received(); ++arrived) {
    const Bytes message = Bytes{theirs.memory}.subspan(done->wr_id, size);
    ASSERT_EQ(done->byte_len, size);
    ASSERT_EQ(std::ranges::count(message, message[0]), size);
  }
  EXPECT_GT(arrived, count / 2);
  EXPECT_LT(arrived, count);
}

}  // namespace
}  // namespace verbena::lossy
