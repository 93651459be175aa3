// Peers that are late, wrong, stopped or dead, and memory that is taken back.

#include <linux/futex.h>
#include <malloc.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <fstream>
#include <thread>

#include "verbs/harness.h"

namespace harness {
namespace {

int threads_in_futex() {
  int count = 0;
  for (const auto& task : std::filesystem::directory_iterator{"/proc/self/task"}) {
    long call = -1, address = 0, operation = 0;
    std::ifstream{task.path() / "syscall"} >> call >> std::hex >> address >> operation;
    count += call == SYS_futex && operation == FUTEX_WAIT_BITSET ? 1 : 0;
  }
  return count;
}

void idle_target(Line& line) {
  Side side;
  line.connect(side);
  line.meet();
}

// The first write goes through the responder, which then grants direct access.
void earn_grant(Side& side) {
  ASSERT_EQ(side.run(IBV_WR_RDMA_WRITE, 0, 8), IBV_WC_SUCCESS);
  std::this_thread::sleep_for(200ms);
}

bool completes_within(Side& side, std::chrono::milliseconds time) {
  std::this_thread::sleep_for(time);
  ibv_wc completion{};
  return ibv_poll_cq(side.cq, 1, &completion) == 1;
}

TEST(Direct, WritesAndReadsReachAStoppedTarget) {
  Child target{idle_target};
  Side side;
  target.connect(side);
  earn_grant(side);
  target.stop();
  const std::span bytes{&side.buffer[100], 5000};
  fill(bytes, 1);
  EXPECT_EQ(side.run(IBV_WR_RDMA_WRITE, 100, 5000), IBV_WC_SUCCESS);
  std::ranges::fill(bytes, 0);
  EXPECT_EQ(side.run(IBV_WR_RDMA_READ, 100, 5000), IBV_WC_SUCCESS);
  EXPECT_TRUE(is_filled(bytes, 1));
}

TEST(Direct, ANonDumpableTargetGrantsNothingAndStillWorks) {
  Child target{[](Line& line) {
    prctl(PR_SET_DUMPABLE, 0);
    idle_target(line);
  }};
  Side side;
  target.connect(side);
  earn_grant(side);
  target.stop();
  side.post(IBV_WR_RDMA_WRITE, 0, 8);
  EXPECT_FALSE(completes_within(side, 50ms));
  target.resume();
  EXPECT_EQ(side.next().status, IBV_WC_SUCCESS);
}

TEST(Direct, AGrantCoversOnlyItsRegion) {
  Child target{idle_target};
  Side side{{.bytes = 2 << 20}};
  target.connect(side);
  earn_grant(side);
  EXPECT_EQ(side.run(IBV_WR_RDMA_WRITE, (1 << 20) - 7, 8), IBV_WC_REM_ACCESS_ERR);
}

using TakeBack = std::function<void(Side&)>;

// The writer is stopped at a random instruction, as in a debugger, while the memory is taken back.
void expect_no_write_after(const TakeBack& take_back, int round) {
  const Options options{.bytes = 256 << 10, .timeout = 1};
  Child writer{[&](Line& line) {
    Side side{options};
    std::ranges::fill(side.buffer, 0xaa);
    line.connect(side);
    for (int i = 0; side.run(IBV_WR_RDMA_WRITE, 0, round % 2 == 0 ? 200 : 256 << 10) == 0; ++i) {
      if (i == 0) std::this_thread::sleep_for(2ms);
      if (i == 5) line.say('w');
    }
  }};
  Side side{options};
  writer.connect(side);
  writer.hear<char>();
  std::this_thread::sleep_for(round * 37us);
  const bool stopped = round % 4 >= 2;
  if (stopped) writer.stop();
  take_back(side);
  std::ranges::fill(side.buffer, 0);
  if (stopped) writer.resume();
  ASSERT_TRUE(writer.finish());
  ASSERT_EQ(std::ranges::count(side.buffer, 0xaa), 0) << "round " << round;
}

TEST(Direct, ReregisteringTakesBackWhatWasGranted) {
  Child target{[](Line& line) {
    Side side;
    line.connect(side);
    line.meet();
    EXPECT_EQ(ibv_rereg_mr(side.mr, IBV_REREG_MR_CHANGE_ACCESS, nullptr, nullptr, 0,
                           IBV_ACCESS_REMOTE_READ),
              0);
    fill(side.buffer, 1);
    line.say(side.card());
    line.meet();
    EXPECT_TRUE(is_filled(side.buffer, 1));
  }};
  Side side;
  target.connect(side);
  for (int i = 0; i < 3; ++i) ASSERT_EQ(side.run(IBV_WR_RDMA_WRITE, 0, 8), IBV_WC_SUCCESS);
  target.meet();
  side.peer = target.hear<Card>();
  EXPECT_EQ(side.run(IBV_WR_RDMA_READ, 0, 8), IBV_WC_SUCCESS);
  EXPECT_EQ(side.run(IBV_WR_RDMA_WRITE, 8, 8), IBV_WC_REM_ACCESS_ERR);
  target.meet();
  EXPECT_TRUE(target.finish());
}

TEST(Direct, NothingLandsAfterTheMemoryIsTakenBack) {
  const std::array<TakeBack, 4> ways{[](Side& side) { ibv_dereg_mr(side.mr); },
                                     [](Side& side) { ibv_destroy_qp(side.qp); },
                                     [](Side& side) { side.move_to(IBV_QPS_RESET); },
                                     [](Side& side) { side.move_to(IBV_QPS_ERR); }};
  for (const TakeBack& way : ways) {
    for (int round = 0; round < 8; ++round) expect_no_write_after(way, round);
  }
}

TEST(Peer, AStoppedOneIsWaitedForPastEveryTimeout) {
  Child receiver{[](Line& line) {
    Side side;
    line.connect(side);
    side.post_receive(0, 8);
    line.meet();
    line.meet();
  }};
  Side side{{.timeout = 1}};
  receiver.connect(side);
  receiver.meet();
  receiver.stop();
  side.post(IBV_WR_SEND, 0, 8);
  EXPECT_FALSE(completes_within(side, 400ms));
  receiver.resume();
  EXPECT_EQ(side.next().status, IBV_WC_SUCCESS);
}

TEST(Peer, ADeadOneFailsTheFirstRequestAndFlushesTheRest) {
  Child receiver{idle_target};
  Side side{{.timeout = 0}};
  receiver.connect(side);
  receiver.stop();
  side.post_receive(0, 8, 3);
  side.post(IBV_WR_SEND, 0, 1 << 20, 1);
  side.post(IBV_WR_SEND, 0, 8, 2);
  receiver.kill();
  for (const std::uint64_t id : {1, 2, 3}) {
    const ibv_wc completion = side.next();
    EXPECT_EQ(completion.wr_id, id);
    EXPECT_EQ(completion.status, id == 1 ? IBV_WC_RETRY_EXC_ERR : IBV_WC_WR_FLUSH_ERR);
  }
  EXPECT_EQ(side.state(), IBV_QPS_ERR);
}

TEST(Peer, AStoppedOneDoesNotHoldUpDatagramsForEver) {
  const Options options{.type = IBV_QPT_UD};
  Child receiver{[&](Line& line) {
    Side side{options};
    line.connect(side);
    line.meet();
  }};
  Side side{options};
  receiver.connect(side);
  receiver.stop();
  for (int i = 0; i < 2000; ++i) ASSERT_EQ(side.run(IBV_WR_SEND, 0, 1024), IBV_WC_SUCCESS);
}

TEST(Peer, OneThatReachesRtrLateGetsEverythingOnce) {
  Side early{{.timeout = 20}}, late;
  early.connect(late.card());
  for (int i = 0; i < 3; ++i) early.post(IBV_WR_ATOMIC_FETCH_AND_ADD, 0, 8);
  EXPECT_FALSE(completes_within(early, 30ms));
  late.connect(early.card());
  for (int i = 0; i < 3; ++i) EXPECT_EQ(early.next().status, IBV_WC_SUCCESS);
  EXPECT_EQ(late.buffer[0], 3);
}

TEST(Peer, OneThatPostsItsReceiveLateStillGetsTheMessage) {
  Side from, to;
  connect(from, to);
  from.post(IBV_WR_SEND, 0, 100'000);
  EXPECT_FALSE(completes_within(from, 30ms));
  to.post_receive(0, 100'000);
  EXPECT_EQ(to.next().byte_len, 100'000U);
  EXPECT_EQ(from.next().status, IBV_WC_SUCCESS);
}

TEST(Peer, OneWithAnotherFirstPsnNeverAnswers) {
  for (const std::uint32_t psn : {100, 300}) {
    Side from{{.timeout = 1, .send_psn = psn}}, to{{.receive_psn = 200}};
    connect(from, to);
    fill(from.buffer, 1);
    EXPECT_EQ(from.run(IBV_WR_RDMA_WRITE, 0, 64), IBV_WC_RETRY_EXC_ERR);
    EXPECT_EQ(std::ranges::count(to.buffer, 0), std::ssize(to.buffer));
  }
}

TEST(Peer, AQpThatIsConnectedElsewhereTakesNothing) {
  Side a, b, intruder{{.timeout = 1}};
  connect(a, b);
  intruder.connect(b.card());
  EXPECT_EQ(intruder.run(IBV_WR_RDMA_WRITE, 0, 8), IBV_WC_RETRY_EXC_ERR);
  EXPECT_EQ(a.run(IBV_WR_RDMA_WRITE, 0, 8), IBV_WC_SUCCESS);
}

TEST(Peer, OneDestroyedInTheMiddleOfAReadFailsIt) {
  const Options options{.bytes = 16 << 20, .timeout = 1};
  Child reader{[&](Line& line) {
    Side side{options};
    line.connect(side);
    side.post(IBV_WR_RDMA_READ, 0, 16 << 20);
    line.say('p');
    while (side.next().status == IBV_WC_SUCCESS) side.post(IBV_WR_RDMA_READ, 0, 16 << 20);
  }};
  Side side{options};
  reader.connect(side);
  reader.hear<char>();
  reader.stop();
  std::this_thread::sleep_for(20ms);
  ibv_destroy_qp(side.qp);
  reader.resume();
  EXPECT_TRUE(reader.finish());
}

TEST(Fork, AChildTalksToItsParent) {
  Side before, beside;
  connect(before, beside);
  Child child{[](Line& line) {
    Side side;
    line.connect(side);
    fill(side.buffer, 7);
    EXPECT_EQ(side.run(IBV_WR_RDMA_WRITE, 0, side.buffer.size()), IBV_WC_SUCCESS);
  }};
  Side side;
  child.connect(side);
  EXPECT_TRUE(child.finish());
  EXPECT_TRUE(is_filled(side.buffer, 7));
  EXPECT_EQ(before.run(IBV_WR_RDMA_WRITE, 0, 8), IBV_WC_SUCCESS);
}

TEST(Fork, WritesReachTheParentsPagesAndNotTheChildsCopy) {
  Child writer{[](Line& line) {
    Side side;
    line.connect(side);
    // By the second round it has been granted direct access.
    for (const std::uint32_t seed : {1, 2}) {
      fill(side.buffer, seed);
      EXPECT_EQ(side.run(IBV_WR_RDMA_WRITE, 0, side.buffer.size()), IBV_WC_SUCCESS);
      line.meet();
      line.meet();
    }
  }};
  Side side;
  writer.connect(side);
  writer.meet();
  Child copy{[&](Line& line) {
    line.meet();
    EXPECT_TRUE(is_filled(side.buffer, 1));
  }};
  for (int step = 0; step < 3; ++step) writer.meet();
  EXPECT_TRUE(is_filled(side.buffer, 2));
  copy.meet();
  EXPECT_TRUE(copy.finish());
  EXPECT_TRUE(writer.finish());
}

TEST(Fork, AChildCannotDisturbItsParentsQps) {
  Side a, b;
  connect(a, b);
  Child child{[&](Line&) {
    EXPECT_EQ(a.post(IBV_WR_RDMA_WRITE, 0, 8), EACCES);
    EXPECT_EQ(ibv_destroy_qp(b.qp), EACCES);
    ibv_recv_wr request{}, *bad = nullptr;
    EXPECT_EQ(ibv_post_recv(a.qp, &request, &bad), EACCES);
    EXPECT_EQ(bad, &request);
    Side c, d;
    connect(c, d);
    EXPECT_EQ(c.run(IBV_WR_RDMA_WRITE, 0, 8), IBV_WC_SUCCESS);
  }};
  EXPECT_TRUE(child.finish());
  EXPECT_EQ(a.run(IBV_WR_RDMA_WRITE, 0, 8), IBV_WC_SUCCESS);
}

TEST(Threads, OneBlockedOnAChannelCanBeCancelled) {
  Side side;
  pthread_t thread{};
  const auto wait = [](void* channel) -> void* {
    ibv_cq* cq = nullptr;
    void* user = nullptr;
    ibv_get_cq_event(static_cast<ibv_comp_channel*>(channel), &cq, &user);
    return nullptr;
  };
  ASSERT_EQ(pthread_create(&thread, nullptr, wait, side.channel), 0);
  std::this_thread::sleep_for(20ms);
  pthread_cancel(thread);
  void* result = nullptr;
  pthread_join(thread, &result);
  EXPECT_EQ(result, PTHREAD_CANCELED);
}

TEST(Threads, TheDeviceMayBeClosedUnderThoseThatWaitForEvents) {
  Child child{[](Line&) {
    // Freed memory then looks like a queue with events in it.
    mallopt(M_PERTURB, 0xa5);
    std::optional<Side> side{std::in_place};
    std::atomic<int> returned{0};
    std::thread{[&, context = side->context] {
      ibv_async_event event{};
      ibv_get_async_event(context, &event);
      ++returned;
    }}.detach();
    std::thread{[&, channel = side->channel] {
      ibv_cq* cq = nullptr;
      void* user = nullptr;
      ibv_get_cq_event(channel, &cq, &user);
      ++returned;
    }}.detach();
    while (threads_in_futex() != 2) std::this_thread::sleep_for(1ms);
    side.reset();
    // A packet for this process wakes one of the sleepers.
    Side a, b;
    connect(a, b);
    for (int i = 0; i < 10; ++i) {
      ASSERT_EQ(a.post(IBV_WR_ATOMIC_FETCH_AND_ADD, 0, 8), 0);
      std::this_thread::sleep_for(3ms);
      ASSERT_EQ(a.next().status, IBV_WC_SUCCESS);
    }
    EXPECT_EQ(returned, 0);
  }};
  EXPECT_TRUE(child.finish());
}

TEST(Failure, DifferentMtusCarryOnlyWhatFitsBoth) {
  for (const ibv_wr_opcode opcode : {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ}) {
    for (const ibv_mtu mtu : {IBV_MTU_256, IBV_MTU_4096}) {
      Side a{{.mtu = mtu}}, b{{.mtu = IBV_MTU_1024}};
      connect(a, b);
      const std::uint32_t smaller = mtu == IBV_MTU_256 ? 256 : 1024;
      EXPECT_EQ(a.run(opcode, 0, smaller), IBV_WC_SUCCESS);
      EXPECT_EQ(a.run(opcode, 0, smaller + 1), IBV_WC_REM_INV_REQ_ERR);
    }
  }
}

TEST(Failure, ABatchTakesOnlyTheOperationsThatItsQpAskedFor) {
  const Side side;
  ibv_qp_init_attr_ex init{.send_cq = side.cq,
                           .recv_cq = side.cq,
                           .cap = {4, 4, 1, 1},
                           .qp_type = IBV_QPT_RC,
                           .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
                           .pd = side.pd,
                           .send_ops_flags = IBV_QP_EX_WITH_SEND};
  ibv_qp_ex* qp = ibv_qp_to_qp_ex(ibv_create_qp_ex(side.context, &init));
  ASSERT_NE(qp, nullptr);
  ibv_wr_start(qp);
  ibv_wr_rdma_write(qp, 1, 0);
  EXPECT_EQ(ibv_wr_complete(qp), EOPNOTSUPP);
  ibv_wr_start(qp);
  ibv_wr_atomic_write(qp, 1, 0, side.buffer.data());
  EXPECT_EQ(ibv_wr_complete(qp), EOPNOTSUPP);
  EXPECT_EQ(ibv_destroy_qp(&qp->qp_base), 0);
}

TEST(Threads, ObjectsComeAndGoBesideTraffic) {
  std::atomic<bool> done{false};
  const std::jthread traffic{[&] {
    Side a, b;
    connect(a, b);
    while (!done) ASSERT_EQ(a.run(IBV_WR_RDMA_READ, 0, 40'000), IBV_WC_SUCCESS);
  }};
  for (int i = 0; i < 200; ++i) {
    Side a{{.bytes = 100'000}}, b{{.bytes = 100'000}};
    connect(a, b);
    for (int n = 0; n < 8; ++n) EXPECT_EQ(a.post(IBV_WR_RDMA_WRITE, 0, 100'000), 0);
  }
  done = true;
}

}  // namespace
}  // namespace harness
