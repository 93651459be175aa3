#include "base/mutex.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

namespace verbena {

void Mutex::lock_contended() {
  // Most holders leave within a cache miss or two; sleeping costs a hundred times that.
  constexpr int spins = 100;
  for (int i = 0; i < spins; ++i) {
    cpu_relax();
    if (!is_locked() && try_lock()) return;
  }
  const int saved = errno;
  while (state_.exchange(has_sleepers, std::memory_order_acquire) != unlocked) {
    syscall(SYS_futex, &state_, FUTEX_WAIT_PRIVATE, has_sleepers, nullptr);
  }
  errno = saved;
}

void Mutex::wake_one() { syscall(SYS_futex, &state_, FUTEX_WAKE_PRIVATE, 1); }

}  // namespace verbena
