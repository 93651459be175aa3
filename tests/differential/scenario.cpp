#include "scenario.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>

namespace differential {
namespace {

constexpr unsigned time_limit_s = 60;
constexpr unsigned known_hang_limit_s = 3;

pid_t fork_dependent() {
  const pid_t pid = fork();
  if (pid < 0) give_up(outcome(-1) + " from fork");
  if (pid == 0) prctl(PR_SET_PDEATHSIG, SIGKILL);
  return pid;
}

bool pass_turn(int socket) { return send(socket, "", 1, MSG_NOSIGNAL) == 1; }

bool await_turn(int socket) {
  char token = 0;
  return read(socket, &token, 1) == 1;
}

}  // namespace

std::map<std::string, Body>& scenarios() {
  static std::map<std::string, Body> all;
  return all;
}

// NOLINTNEXTLINE(modernize-avoid-variadic-functions): the compiler checks the format.
void say(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  std::vprintf(format, arguments);
  va_end(arguments);
  std::putchar('\n');
  std::fflush(stdout);
}

void give_up(const std::string& why) {
  say("gave up: %s", why.c_str());
  _exit(0);
}

std::string error_name(int error) {
  const char* name = strerrorname_np(error);
  return name ? name : std::to_string(error);
}

std::string outcome(long result) {
  const int error = errno;
  if (result >= 0) return error_name(static_cast<int>(result));
  return std::to_string(result) + " " + error_name(error);
}

std::string outcome(const void* result) {
  const int error = errno;
  return result ? "ok" : "NULL " + error_name(error);
}

std::string unwrapped(std::string_view source) {
  std::string text;
  for (const char c : source) {
    if (c != ' ' || !text.ends_with('(')) text += c;
  }
  return text;
}

bool readable(int fd, int within_ms) {
  pollfd watch{.fd = fd, .events = POLLIN};
  return poll(&watch, 1, within_ms) == 1;
}

void set_nonblocking(int fd) { MUST(fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK)); }

void pause_ms(int milliseconds) { usleep(milliseconds * 1000); }

bool holds_within(int milliseconds, const std::function<bool()>& condition) {
  using Clock = std::chrono::steady_clock;
  const auto deadline = Clock::now() + std::chrono::milliseconds{milliseconds};
  while (!condition()) {
    if (Clock::now() > deadline) return condition();
    pause_ms(1);
  }
  return true;
}

void isolated(const Body& body) {
  const pid_t pid = fork_dependent();
  if (pid == 0) {
    alarm(time_limit_s);
    body();
    std::exit(0);
  }
  int status = 0;
  waitpid(pid, &status, 0);
  if (WIFSIGNALED(status)) say("%s", WTERMSIG(status) == SIGALRM ? "hang" : "crash");
  if (WIFEXITED(status) && WEXITSTATUS(status) != 0) say("exit %d", WEXITSTATUS(status));
}

void may_hang() { alarm(known_hang_limit_s); }

void observe_blocking(const char* what, const std::function<int()>& call, const Body& release) {
  std::atomic<bool> returned = false;
  std::string result;
  std::thread caller([&] {
    result = outcome(call());
    returned = true;
  });
  pause_ms(2 * moment_ms);
  say("%s %s", what, returned ? "has returned" : "blocks");
  release();
  caller.join();
  say("%s -> %s", what, result.c_str());
}

Peer::Peer(const std::function<void(const Body&)>& body) {
  int ends[2];
  MUST(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends));
  pid_ = fork_dependent();
  socket_ = ends[pid_ == 0];
  close(ends[pid_ != 0]);
  if (pid_ != 0) return;
  await_turn(socket_);
  body([this] {
    if (!pass_turn(socket_) || !await_turn(socket_)) _exit(0);
  });
  std::exit(0);
}

void Peer::take_turn() const {
  if (!pass_turn(socket_) || !await_turn(socket_)) say("the peer has ended");
}

void Peer::kill() {
  if (pid_ == 0) return;
  ::kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
  close(socket_);
  pid_ = 0;
}

}  // namespace differential
