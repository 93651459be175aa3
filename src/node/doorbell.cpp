#include "node/doorbell.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>

#include "node/socket.h"

namespace verbena::node {
namespace {

// Like a blocking read, this restarts under SA_RESTART and can be cancelled. It is a function of
// its own, with nothing to destroy, because cancellation may unwind from any instruction in it.
[[gnu::noinline]] int wait_on_futex(void* word, std::uint32_t expected, std::uint32_t bits) {
  int type = 0;
  pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &type);
  const long result = syscall(SYS_futex, word, FUTEX_WAIT_BITSET, expected, nullptr, nullptr, bits);
  const int error = result < 0 ? errno : 0;
  pthread_setcanceltype(type, nullptr);
  return error;
}

}  // namespace

bool Doorbell::knock(int socket) {
  // A full socket already holds a knock.
  const Result<> sent = send_message(socket, bytes_of(knock_message));
  return sent || sent.error().code != EPIPE;
}

void Doorbell::wake(int socket) {
  if (sleepers_.load() != 0 && wake_futex(1, FUTEX_BITSET_MATCH_ANY) > 0) return;
  // The slot of a dead owner may have passed to a process that still needs its wake-up.
  if (!knock(socket)) arm();
}

void Doorbell::wake_sleepers(std::uint32_t bits) { wake_futex(INT_MAX, bits); }

long Doorbell::wake_futex(int threads, std::uint32_t bits) {
  rings_.fetch_add(1);
  return syscall(SYS_futex, &rings_, FUTEX_WAKE_BITSET, threads, nullptr, nullptr, bits);
}

Doorbell::Sleeper::Sleeper(Doorbell& bell) : bell_(bell), rings_(bell.rings_.load()) {
  bell_.sleepers_.fetch_add(1);
}

Doorbell::Sleeper::~Sleeper() { bell_.sleepers_.fetch_sub(1); }

bool Doorbell::Sleeper::sleep(std::uint32_t bits) {
  return wait_on_futex(&bell_.rings_, rings_, bits) != EINTR;
}

}  // namespace verbena::node
