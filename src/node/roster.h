#pragma once

#include <sys/types.h>

#include <array>
#include <atomic>
#include <optional>

#include "base/result.h"
#include "node/member.h"

namespace verbena::node {

/// Who holds each slot, and who is alive.
///
/// A member is alive while it holds a POSIX lock on the byte of the registry's file that its
/// incarnation numbers. The kernel drops that lock at death or exec, and a forked child does not
/// inherit it. It also drops it when the process closes any descriptor of that file.
class Roster {
 public:
  /// Port records have room for this much of a handle.
  static constexpr unsigned handle_bits = 44;

  struct Shared {
    std::atomic<std::uint64_t> joins;
    std::atomic<std::uint32_t> next_slot;
    alignas(64) std::array<std::atomic<std::uint64_t>, slot_count> holders;
  };

  Roster(Shared& shared, int file) : shared_(shared), file_(file) {}

  /// Makes this process a member.
  Result<> enrol();
  Result<unsigned> claim_block();
  /// Frees our slots without waiting for someone to notice that the lock is gone.
  void resign() { forget(self_); }

  Member self() const { return self_; }
  /// False once the member is known to be dead. No system call.
  bool is_listed(Member member) const { return member && holder_of(member.slot()) == member; }
  Member member_in(unsigned slot) const;
  Member owner_of_block(unsigned block) const;

  /// These ask the kernel, and strike the dead off the list.
  bool is_alive(Member member) const { return process_of(member).has_value(); }
  std::optional<pid_t> process_of(Member member) const;
  Members live_members() const;

 private:
  Member holder_of(unsigned slot) const {
    return Member::from_handle(shared_.holders[slot % slot_count].load());
  }
  template <class HolderFor>
  Result<unsigned> take_slot(HolderFor holder_for);
  void forget(Member member) const;

  Shared& shared_;
  int file_;
  Member self_;
};

/// Byte 0 numbers no incarnation. Members share a lock on it to say that this registry, and no
/// other, is the node's.
Result<> vouch_for(int registry_file);
bool is_vouched_for(int registry_file);

}  // namespace verbena::node
