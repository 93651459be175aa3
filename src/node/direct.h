#pragma once

// RDMA writes and reads that reach a process's memory with no help from its threads, through a
// descriptor of its /proc/self/mem. Unlike a process ID, that never names another program.
//
// The owner's responder checks a first request as usual, and leaves a grant in a shared table. The
// peer may then repeat such requests itself until the grant is revoked.

#include <sys/uio.h>

#include <array>
#include <atomic>

#include "base/fd.h"
#include "base/mutex.h"
#include "transport/path.h"

namespace verbena::node {

struct GrantTable {
  struct alignas(64) Entry {
    /// The responder's QP number and the key, or 0.
    std::atomic<std::uint64_t> id;
    transport::Grant grant;
  };

  static std::uint64_t id_of(Qpn responder, std::uint32_t rkey) {
    return std::uint64_t{raw(responder)} << 32 | rkey;
  }
  Entry& entry_for(std::uint64_t id) { return entries[id * 0x9e37'79b9'7f4a'7c15 >> 58]; }

  std::array<Entry, 64> entries;

  /// The grant that the peer is using, and its buffers. They are here so that the owner can cancel
  /// a transfer whose thread has been stopped just short of the system call.
  alignas(64) std::atomic<std::uint64_t> in_use;
  std::atomic<bool> revoking;
  std::array<iovec, 2> buffers;
};

/// The side whose memory is reached. Safe from any thread.
class GrantIssuer {
 public:
  /// The whole of the message that carries the descriptor.
  static constexpr std::uint8_t memory_message = 1;

  /// The first grant sends the descriptor through `socket`.
  GrantIssuer(GrantTable& table, int socket) : table_(table), socket_(socket) {}

  void issue(const transport::Grant& grant) {
    const std::uint64_t id = GrantTable::id_of(grant.responder, grant.rkey);
    if (table_.entry_for(id).id.load(std::memory_order_relaxed) != id) add(id, grant);
  }
  /// When these return the peer does not touch that memory, even if it is stopped.
  void revoke_qp(Qpn responder);
  void revoke_key(std::uint32_t rkey);

  void abandon() { memory_ = {}; }

 private:
  enum class State { unopened, open, forbidden };

  void add(std::uint64_t id, const transport::Grant& grant);
  bool open();
  void revoke_matching(std::uint64_t mask, std::uint64_t id);
  void revoke(GrantTable::Entry& entry);

  GrantTable& table_;
  int socket_;
  Mutex mutex_;
  std::atomic<State> state_{State::unopened};
  Fd memory_;
};

/// The side that reaches. Safe from any thread.
class GrantHolder {
 public:
  explicit GrantHolder(GrantTable& table) : table_(table) {}

  void accept_memory(Fd memory);
  bool has_memory() const { return has_memory_.load(std::memory_order_acquire); }
  /// False if no grant covers it, or if the ring would be quicker.
  bool transfer(const transport::DirectAccess& access);

  void abandon() { memory_ = {}; }

 private:
  bool is_streaming(const transport::DirectAccess& access, Time now);
  bool transfer_granted(const transport::DirectAccess& access, const transport::Grant& grant);

  GrantTable& table_;
  Mutex mutex_;
  std::atomic<bool> has_memory_{false};
  Fd memory_;
  unsigned streak_ = 0;
  Time last_ended_{};
  Duration last_took_{};
};

/// Whether this process may open its memory to its peers, or why not.
Result<> direct_access_allowed();

}  // namespace verbena::node
