#include "node/roster.h"

#include <fcntl.h>
#include <unistd.h>

namespace verbena::node {
namespace {

constexpr unsigned usable_slots = last_slot - first_slot + 1;

flock one_byte(short type, std::uint64_t offset) {
  return {.l_type = type, .l_whence = SEEK_SET, .l_start = static_cast<off_t>(offset), .l_len = 1};
}

Result<> lock_byte(int file, std::uint64_t offset) {
  flock lock = one_byte(F_RDLCK, offset);
  if (fcntl(file, F_SETLK, &lock) != 0) return fail_errno("locking the node's registry");
  return {};
}

/// Another process that has locked the byte. When in doubt, there is one.
std::optional<pid_t> locker_of(int file, std::uint64_t offset) {
  flock lock = one_byte(F_WRLCK, offset);
  if (fcntl(file, F_GETLK, &lock) != 0) return 0;
  if (lock.l_type == F_UNLCK) return std::nullopt;
  return std::max(lock.l_pid, 0);
}

}  // namespace

template <class HolderFor>
Result<unsigned> Roster::take_slot(HolderFor holder_for) {
  const unsigned start = shared_.next_slot.fetch_add(1) % usable_slots;
  for (unsigned skipped = 0; skipped < usable_slots; ++skipped) {
    const unsigned slot = first_slot + (start + skipped) % usable_slots;
    if (is_alive(holder_of(slot))) continue;
    // Finding the holder dead has struck it off, so look again.
    std::uint64_t held = shared_.holders[slot].load();
    if (is_listed(Member::from_handle(held))) continue;
    if (!shared_.holders[slot].compare_exchange_strong(held, holder_for(slot).handle())) continue;
    shared_.next_slot += skipped;
    return slot;
  }
  return fail_setup(ENOMEM,
                    "the node is full: it has room for {} processes, and one counts again for "
                    "each {} QPs; `verbena run --node NAME` starts another node",
                    usable_slots, qpns_per_block);
}

Result<> Roster::enrol() {
  const std::uint64_t incarnation = shared_.joins.fetch_add(1) + 1;
  if (Member{0, incarnation}.handle() >> handle_bits != 0)
    return fail_setup(EOVERFLOW, "the node has had {} members; start another", incarnation - 1);
  // The lock comes first, so that nobody ever finds a listed member without one and buries it.
  TRY(lock_byte(file_, incarnation));
  const unsigned slot = TRY(take_slot([&](unsigned free) { return Member{free, incarnation}; }));
  self_ = Member{slot, incarnation};
  return {};
}

Result<unsigned> Roster::claim_block() {
  return take_slot([&](unsigned) { return self_; });
}

Member Roster::member_in(unsigned slot) const {
  const Member holder = holder_of(slot);
  return holder.slot() == slot ? holder : Member{};
}

Member Roster::owner_of_block(unsigned block) const {
  const Member holder = holder_of(block);
  return is_listed(holder) ? holder : Member{};
}

std::optional<pid_t> Roster::process_of(Member member) const {
  if (!is_listed(member)) return std::nullopt;
  if (member == self_) return getpid();
  const auto process = locker_of(file_, member.incarnation());
  if (!process) forget(member);
  return process;
}

Members Roster::live_members() const {
  Members live;
  for (unsigned slot = first_slot; slot <= last_slot; ++slot)
    if (const Member member = member_in(slot); is_alive(member)) live.push_back(member);
  return live;
}

// Its other blocks, ports and groups count only while it is listed, so this one store frees all.
void Roster::forget(Member member) const {
  std::uint64_t handle = member.handle();
  shared_.holders[member.slot()].compare_exchange_strong(handle, 0);
}

Result<> vouch_for(int registry_file) { return lock_byte(registry_file, 0); }

bool is_vouched_for(int registry_file) { return locker_of(registry_file, 0).has_value(); }

}  // namespace verbena::node
