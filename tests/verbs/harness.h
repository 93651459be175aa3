#pragma once

// QPs connected by hand, in one process or two, through the public verbs alone.

#include <gtest/gtest.h>
#include <infiniband/verbs.h>
#include <sys/types.h>

#include <chrono>
#include <functional>
#include <span>
#include <vector>

namespace harness {

using namespace std::chrono_literals;

inline constexpr int all_access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
                                  IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
inline constexpr std::uint32_t test_qkey = 0x1234;

/// What one side tells the other.
struct Card {
  std::uint32_t qpn, rkey;
  std::uint64_t address;
  ibv_gid gid;
};

struct Options {
  ibv_qp_type type = IBV_QPT_RC;
  std::size_t bytes = 1 << 20;
  std::uint32_t depth = 64;
  std::uint8_t rnr_retry = 7;
  std::uint8_t timeout = 14;
  ibv_mtu mtu = IBV_MTU_1024;
  std::uint32_t send_psn = 0xff'fff0, receive_psn = 0xff'fff0;
};

/// An open device with one QP, one CQ on a channel, and one registered buffer.
class Side {
 public:
  explicit Side(Options wanted = {});
  Side(const Side&) = delete;
  ~Side();

  Card card() const;
  /// From RESET to RTS.
  void connect(const Card& to);

  /// The same offset on both sides.
  int post(ibv_wr_opcode opcode, std::size_t offset, std::uint32_t length, std::uint64_t id = 0,
           unsigned flags = IBV_SEND_SIGNALED);
  int post_receive(std::size_t offset, std::uint32_t length, std::uint64_t id = 0);
  /// Polls for the next completion, and throws after 20 seconds.
  ibv_wc next();
  /// Posts, and returns the status of the completion.
  ibv_wc_status run(ibv_wr_opcode opcode, std::size_t offset, std::uint32_t length);
  ibv_qp_state state() const;
  void move_to(ibv_qp_state state);

  Options options;
  std::vector<std::uint8_t> buffer;
  ibv_context* context;
  ibv_pd* pd;
  ibv_comp_channel* channel;
  ibv_cq* cq;
  ibv_mr* mr;
  ibv_qp* qp;
  ibv_ah* ah = nullptr;
  Card peer{};
};

void connect(Side& a, Side& b);

/// One end of a pipe between a test and its child.
class Line {
 public:
  explicit Line(int socket) : socket_(socket) {}
  template <class T>
  void say(const T& value) {
    transfer(const_cast<T*>(&value), sizeof value, true);
  }
  template <class T>
  T hear() {
    T value{};
    transfer(&value, sizeof value, false);
    return value;
  }
  /// Returns once both ends have called it.
  void meet();
  /// Connects the side to the one at the other end.
  void connect(Side& side);

 protected:
  int socket_;

 private:
  void transfer(void* data, std::size_t size, bool sending) const;
};

/// A forked process that runs `body`. A failed expectation in it fails `finish`.
class Child : public Line {
 public:
  explicit Child(const std::function<void(Line&)>& body);
  Child(const Child&) = delete;
  ~Child();

  /// Returns once all its threads have stopped.
  void stop() const;
  void resume() const;
  void kill();
  /// Whether it ended with success.
  bool finish();

 private:
  pid_t pid_;
};

/// Bytes that depend on the seed and on their place.
void fill(std::span<std::uint8_t> bytes, std::uint32_t seed);
bool is_filled(std::span<const std::uint8_t> bytes, std::uint32_t seed);

}  // namespace harness
