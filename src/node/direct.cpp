#include "node/direct.h"

#include <fcntl.h>
#include <infiniband/verbs.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "node/socket.h"

namespace verbena::node {
namespace {

// These run under a QP's lock, so they avoid libc's wrappers, which are cancellation points.
Fd open_file(const char* path, int flags) {
  return Fd{static_cast<int>(syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC))};
}

char ptrace_scope() {
  char scope = '0';
  if (const Fd file = open_file("/proc/sys/kernel/yama/ptrace_scope", O_RDONLY)) {
    syscall(SYS_read, file.get(), &scope, 1);
  }
  return scope;
}

}  // namespace

Result<> direct_access_allowed() {
  if (prctl(PR_GET_DUMPABLE) != 1) return fail(EPERM, "the process is not dumpable");
  if (ptrace_scope() >= '2') return fail(EPERM, "kernel.yama.ptrace_scope is 2 or more");
  return {};
}

bool GrantIssuer::open() {
  if (state_ == State::unopened) {
    // Each peer gets an open file of its own, because its position serves as a lock.
    if (direct_access_allowed()) memory_ = open_file("/proc/self/mem", O_RDWR);
    const bool sent = memory_ && send_message(socket_, bytes_of(memory_message), memory_.get());
    state_ = sent ? State::open : State::forbidden;
  }
  return state_ == State::open;
}

void GrantIssuer::add(std::uint64_t id, const transport::Grant& grant) {
  if (state_ == State::forbidden) return;
  const std::unique_lock lock{mutex_, std::try_to_lock};
  if (!lock || !open()) return;
  GrantTable::Entry& entry = table_.entry_for(id);
  revoke(entry);
  entry.grant = grant;
  entry.id.store(id, std::memory_order_release);
}

void GrantIssuer::revoke_qp(Qpn responder) {
  revoke_matching(GrantTable::id_of(Qpn{UINT32_MAX}, 0), GrantTable::id_of(responder, 0));
}

void GrantIssuer::revoke_key(std::uint32_t rkey) { revoke_matching(UINT32_MAX, rkey); }

void GrantIssuer::revoke_matching(std::uint64_t mask, std::uint64_t id) {
  if (state_ != State::open) return;
  const std::lock_guard lock{mutex_};
  for (GrantTable::Entry& entry : table_.entries) {
    if ((entry.id.load(std::memory_order_relaxed) & mask) == id) revoke(entry);
  }
}

void GrantIssuer::revoke(GrantTable::Entry& entry) {
  const std::uint64_t id = entry.id.exchange(0);
  if (id == 0 || table_.in_use.load() != id) return;
  table_.revoking.store(true);
  if (table_.in_use.load() == id) {
    // A call that the kernel has not begun now moves nothing. Last buffer first, so that the end
    // of a write never lands without its body.
    std::atomic_ref{table_.buffers[1].iov_len}.store(0);
    std::atomic_ref{table_.buffers[0].iov_len}.store(0);
    // One that it has begun holds the lock on the file's position, and cannot be stopped.
    lseek(memory_.get(), 0, SEEK_CUR);
  }
  table_.revoking.store(false);
}

void GrantHolder::accept_memory(Fd memory) {
  if (has_memory()) return;
  memory_ = std::move(memory);
  has_memory_.store(true, std::memory_order_release);
}

// One system call beats waking the peer, but once the peer is awake the ring is many times faster.
bool GrantHolder::is_streaming(const transport::DirectAccess& access, Time now) {
  constexpr unsigned longest_streak = 8;
  const bool paused =
      now - last_ended_ > (streak_ < longest_streak ? last_took_ / 4 : 2 * last_took_);
  streak_ = access.alone || paused ? 0 : std::min(streak_ + 1, longest_streak);
  last_ended_ = now;
  return streak_ == longest_streak;
}

bool GrantHolder::transfer(const transport::DirectAccess& access) {
  // Past this, waking the peer to share the copying is quicker.
  constexpr std::size_t longest = 1 << 20;
  if (!has_memory() || access.local.size() > longest) return false;
  const std::uint64_t id = GrantTable::id_of(access.responder, access.rkey);
  const GrantTable::Entry& entry = table_.entry_for(id);
  if (entry.id.load(std::memory_order_relaxed) != id) return false;
  const std::unique_lock lock{mutex_, std::try_to_lock};
  const Time start = now();
  if (!lock || is_streaming(access, start)) return false;

  // The kernel's copy has no order, so the end of a write that spans cache lines goes separately.
  const std::size_t size = access.local.size();
  const bool one_line = access.address % 64 + size <= 64;
  const std::size_t tail = access.write && !one_line && size > 8 ? 8 : 0;
  table_.buffers = {
      {{access.local.data(), size - tail}, {&access.local[size - 1] + 1 - tail, tail}}};
  table_.in_use.store(id);
  const bool done =
      !table_.revoking.load() && entry.id.load() == id && transfer_granted(access, entry.grant);
  table_.in_use.store(0, std::memory_order_release);
  last_ended_ = now();
  last_took_ = last_ended_ - start;
  return done;
}

bool GrantHolder::transfer_granted(const transport::DirectAccess& access,
                                   const transport::Grant& grant) {
  const std::uint64_t offset = access.address - grant.iova;
  const std::size_t size = access.local.size();
  const unsigned right = access.write ? IBV_ACCESS_REMOTE_WRITE : IBV_ACCESS_REMOTE_READ;
  if (grant.requester != access.requester || (grant.access & right) == 0 || offset > grant.length ||
      size > grant.length - offset) {
    return false;
  }
  const int saved = errno;
  const bool done =
      lseek(memory_.get(), reinterpret_cast<off_t>(grant.memory + offset), SEEK_SET) != -1 &&
      syscall(access.write ? SYS_writev : SYS_readv, memory_.get(), table_.buffers.data(),
              table_.buffers.size()) == static_cast<long>(size);
  errno = saved;
  return done;
}

}  // namespace verbena::node
