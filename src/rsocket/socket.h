#pragma once

#include <fcntl.h>

#include "rsocket/cursor.h"
#include "rsocket/descriptor.h"
#include "rsocket/options.h"
#include "rsocket/rdma.h"
#include "rsocket/sleeper.h"

namespace verbena::rsocket {

struct Received {
  std::size_t size = 0;
  /// Of a datagram, which may have been longer than the buffers.
  std::size_t whole_size = 0;
  SocketAddress source{};
};

/// What stream and datagram rsockets have in common. Any thread may call any public member.
class Socket : public Descriptor {
 public:
  Socket* as_socket() final { return this; }

  virtual Result<> bind(const SocketAddress& address) = 0;
  virtual Result<> connect(const SocketAddress& address) = 0;
  virtual Result<> shut_down(bool reading, bool writing) = 0;
  virtual Result<std::size_t> send(Cursor& from, int flags, const SocketAddress* to) = 0;
  virtual Result<Received> receive(Cursor& into, int flags) = 0;
  virtual Result<SocketAddress> local_address() = 0;
  virtual Result<SocketAddress> peer_address() = 0;

  Result<> set_option(OptionName option, Bytes value);
  Result<OptionValue> get_option(OptionName option);
  /// `fcntl`.
  Result<int> control(int command, int argument);

 protected:
  Socket(int number, int domain, int type, Options options);

  // These are called with the lock held.
  /// Whether the queues and buffers exist, so their sizes can no longer change.
  virtual bool sizes_fixed() const = 0;
  /// Brings the socket in line with an option. `stored` says how `Options::set` took it.
  virtual Result<> apply_option(OptionName option, Bytes value, Result<> stored) = 0;
  /// An option that reports the socket's state, or else `stored`.
  virtual Result<OptionValue> report_option(OptionName option, Result<OptionValue> stored) = 0;

  bool may_block(int flags) const {
    return (flags & MSG_DONTWAIT) == 0 && (status_flags_ & O_NONBLOCK) == 0;
  }

  /// Runs `attempt` under the lock, again and again while it fails with EAGAIN and may block.
  template <class Attempt>
  auto persist(int flags, Duration Options::* timeout, Attempt attempt) -> decltype(attempt()) {
    Duration limit{};
    auto result = locked([&] {
      limit = options_.*timeout;
      return attempt();
    });
    if (!would_block(result) || !may_block(flags)) return result;
    return wait_for(limit, attempt);
  }

  /// The same for any socket, for at most `limit` unless that is zero.
  template <class Attempt>
  auto wait_for(Duration limit, Attempt attempt) -> decltype(attempt()) {
    for (Wait wait{*this, limit};;) {
      auto result = locked(attempt);
      if (!would_block(result)) return result;
      TRY(wait.pause());
    }
  }

  /// Waits until `done`, through signals, or until `limit`.
  void linger_until(Time limit, auto done) {
    for (Duration left; (left = time_until(limit)) > Duration{};) {
      const Result<> waited = wait_for(left, [&]() -> Result<> {
        refresh();
        return done() ? Result<>{} : fail(EAGAIN);
      });
      if (waited || waited.error().code != EINTR) return;
    }
  }

  int domain() const { return domain_; }
  Options& options() { return options_; }

 private:
  static bool would_block(const auto& result) { return !result && result.error().code == EAGAIN; }
  static Duration time_until(Time limit);

  const int domain_, type_;
  std::atomic<int> status_flags_, descriptor_flags_;
  Options options_;
};

/// How long closing waits for a peer that takes nothing, unless SO_LINGER says otherwise.
inline constexpr Duration longest_linger = 30s;

}  // namespace verbena::rsocket
