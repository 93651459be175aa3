#include <gtest/gtest.h>

#include <thread>

#include "base/abi.h"
#include "base/mutex.h"
#include "base/random.h"
#include "base/timer_queue.h"

namespace verbena {
namespace {

Result<int> half(int n) {
  if (n % 2 != 0) return fail(EDOM, "{} is odd", n);
  return n / 2;
}
Result<int> quarter(int n) { return half(TRY(half(n))); }

TEST(Result, TryPassesOnTheFirstFailure) {
  EXPECT_EQ(quarter(12).value(), 3);
  EXPECT_EQ(quarter(6).error().why, "3 is odd");
  EXPECT_EQ(quarter(5).error().why, "5 is odd");
}

TEST(Abi, RunningOutOfMemoryIsAnErrorReturn) {
  EXPECT_EQ(with_errno("f", []() -> Result<> { throw std::bad_alloc{}; }), -1);
  EXPECT_EQ(errno, ENOMEM);
}

TEST(Random, SeedZeroGivesThePublishedChaCha8Stream) {
  Random random{0};
  EXPECT_EQ(random.next(), 0x2fef003eU);
  EXPECT_EQ(random.next(), 0xd6405f89U);
}

TEST(TimerQueue, PopsInDeadlineOrderAndForgetsTheDestroyed) {
  struct Item : Timed {};
  TimerQueue<Item> queue;
  Item late, early;
  queue.schedule(late, Time{5s});
  queue.schedule(early, Time{2s});
  {
    Item gone;
    queue.schedule(gone, Time{1s});
  }
  EXPECT_EQ(queue.deadline(), Time{2s});
  EXPECT_EQ(queue.pop_due(Time{3s}), &early);
  EXPECT_EQ(queue.pop_due(Time{3s}), nullptr);
  EXPECT_EQ(queue.pop_due(Time{5s}), &late);
}

TEST(Mutex, ExcludesOtherThreads) {
  Mutex mutex;
  long count = 0;
  const auto add = [&] {
    for (int i = 0; i < 100'000; ++i) {
      const std::lock_guard lock{mutex};
      ++count;
    }
  };
  {
    const std::jthread a{add}, b{add}, c{add};
  }
  EXPECT_EQ(count, 300'000);
}

}  // namespace
}  // namespace verbena
