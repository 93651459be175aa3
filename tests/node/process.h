#pragma once

#include <gtest/gtest.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <functional>
#include <thread>

#include "base/clock.h"
#include "node/node.h"

namespace verbena::node {

/// A value that this process shares with those that it forks.
template <class T>
class Forked {
 public:
  Forked()
      : value_(new (mmap(nullptr, sizeof(T), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
                         0)) T{}) {}
  Forked(const Forked&) = delete;
  ~Forked() { munmap(value_, sizeof(T)); }
  T& operator*() const { return *value_; }
  T* operator->() const { return value_; }

 private:
  T* value_;
};

/// A forked process, killed when this object goes.
class Process {
 public:
  explicit Process(const std::function<int()>& body) : pid_(fork()) {
    if (pid_ != 0) return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    _exit(body());
  }
  Process(const Process&) = delete;
  ~Process() { kill(); }

  pid_t pid() const { return pid_; }
  void stop() const {
    ::kill(pid_, SIGSTOP);
    siginfo_t info;
    waitid(P_PID, pid_, &info, WSTOPPED | WEXITED | WNOWAIT);
  }
  void resume() const { ::kill(pid_, SIGCONT); }
  /// Returns the wait status.
  int kill() {
    if (pid_ > 0) ::kill(pid_, SIGKILL);
    return wait();
  }
  int wait() {
    int status = -1;
    if (pid_ > 0) waitpid(std::exchange(pid_, 0), &status, 0);
    return status;
  }

 private:
  pid_t pid_;
};

inline bool eventually(const std::function<bool()>& condition) {
  for (const Time deadline = now() + 30s; !condition(); std::this_thread::sleep_for(100us))
    if (now() > deadline) return false;
  return true;
}

inline bool is_readable(int descriptor, int wait_ms = 0) {
  pollfd entry{.fd = descriptor, .events = POLLIN};
  return poll(&entry, 1, wait_ms) == 1;
}

/// Gives each test a node of its own.
class NodeTest : public testing::Test {
 protected:
  using Work = std::function<void(Node&)>;

  std::unique_ptr<Node> join() {
    auto node = Node::join(name);
    if (!node) {
      std::fprintf(stderr, "%s\n", node.error().why.c_str());
      std::abort();
    }
    return std::move(*node);
  }

  /// Makes the test's own process a member.
  Node& join_here() { return *(here = join()); }

  /// A process that joins, does `work`, and then admits others for ever.
  std::unique_ptr<Process> spawn(const Work& work) {
    return std::make_unique<Process>([&]() -> int {
      if (here) here->abandon();
      const auto node = join();
      work(*node);
      for (;;)
        if (is_readable(node->door_descriptor(), -1)) node->serve();
    });
  }

  /// Waits for the condition while admitting joiners.
  bool serving_until(const std::function<bool()>& condition) {
    return eventually([&] {
      if (here) here->serve();
      return condition();
    });
  }

  struct Peer {
    std::unique_ptr<Process> process;
    Member member;
  };

  /// Like spawn(), and waits until the work is done.
  Peer peer(const Work& work = [](Node&) {}) {
    const Forked<std::atomic<Member>> done;
    auto process = spawn([&](Node& node) {
      work(node);
      *done = node.self();
    });
    EXPECT_TRUE(serving_until([&] { return static_cast<bool>(done->load()); }));
    return {std::move(process), done->load()};
  }

  void next_node() {
    static int count = 0;
    here.reset();
    name = fmt::format("test-{}-{}-{}", getpid(), now().time_since_epoch().count(), ++count);
  }
  void SetUp() override { next_node(); }

  std::string name;
  std::unique_ptr<Node> here;
};

}  // namespace verbena::node
