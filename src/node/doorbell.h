#pragma once

#include <atomic>
#include <cstdint>

#include "node/node.h"

namespace verbena::node {

/// How the other members wake a process. It lives on the process's noticeboard.
///
/// While a thread polls the rings, nobody rings. Before the last one sleeps it calls `arm` and
/// looks once more; a sender publishes and then calls `ring`. One of them sees the other.
class Doorbell {
 public:
  static Doorbell& on(Noticeboard& board) { return *reinterpret_cast<Doorbell*>(board.bytes); }

  void arm() { armed_.store(1); }
  bool is_armed() const { return armed_.load() != 0; }

  /// Wakes the owner if it is armed: a thread that is blocked in a call, which saves a hand-over,
  /// or else the background thread at the other end of `socket`. True if it was armed.
  bool ring(int socket) {
    std::atomic_thread_fence(std::memory_order_seq_cst);
    if (!is_armed() || armed_.exchange(0) == 0) return false;
    wake(socket);
    return true;
  }
  /// Wakes the background thread whatever the owner said, for a program that has stopped polling.
  /// False if the owner has died.
  static bool knock(int socket);
  /// The whole of a message that `knock` sends.
  static constexpr std::uint8_t knock_message = 0;

  /// A hint that some thread of the owner is waiting on the rings right now.
  bool is_attentive() const { return attentive_.load(std::memory_order_relaxed); }
  void set_attentive(bool on) {
    if (is_attentive() != on) attentive_.store(on, std::memory_order_relaxed);
  }

  /// A thread of the owner that is about to sleep. Construct it before the last look for work.
  class Sleeper {
   public:
    explicit Sleeper(Doorbell& bell);
    ~Sleeper();
    /// Until `ring`, or `wake_sleepers` with one of these bits. A cancellation point. False if a
    /// signal handler without SA_RESTART ran.
    bool sleep(std::uint32_t bits);

   private:
    Doorbell& bell_;
    std::uint32_t rings_;
  };
  void wake_sleepers(std::uint32_t bits);

 private:
  void wake(int socket);
  long wake_futex(int threads, std::uint32_t bits);

  std::atomic<std::uint32_t> armed_, sleepers_, rings_;
  // It changes with every message, and must not take `armed_` out of the senders' caches.
  alignas(64) std::atomic<bool> attentive_;
};
static_assert(sizeof(Doorbell) <= sizeof(Noticeboard));

}  // namespace verbena::node
