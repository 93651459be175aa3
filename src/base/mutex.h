#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>

namespace verbena {

/// A four-byte mutex whose uncontended path is inline. Every QP and CQ holds one.
class Mutex {
 public:
  bool try_lock() {
    std::uint32_t expected = unlocked;
    return state_.compare_exchange_strong(expected, locked, std::memory_order_acquire);
  }
  void lock() {
    if (!try_lock()) [[unlikely]]
      lock_contended();
  }
  void unlock() {
    if (state_.exchange(unlocked, std::memory_order_release) == has_sleepers) [[unlikely]]
      wake_one();
  }
  bool is_locked() const { return state_.load() != unlocked; }

 private:
  enum : std::uint32_t { unlocked, locked, has_sleepers };
  void lock_contended();
  void wake_one();

  std::atomic<std::uint32_t> state_{unlocked};
};

/// Tells the processor that this is a spin loop.
inline void cpu_relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace verbena
