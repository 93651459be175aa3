#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "base/mutex.h"
#include "base/result.h"
#include "base/time.h"

namespace verbena::rsocket {

class Socket;

/// Told when a descriptor's state may have changed.
class Watcher {
 public:
  /// Called with that descriptor's lock held.
  virtual void wake() = 0;

 protected:
  ~Watcher() = default;
};

struct Status {
  /// As `poll` reports them. POLLNVAL once closed.
  short events = 0;
  /// Differs from an earlier value if something happened in between.
  std::uint64_t changes = 0;
  /// From `arm`: a kernel descriptor that turns readable when there is work to look at, or -1.
  int signal = -1;
};

/// At exit other threads may still be reading, and they are left undisturbed.
enum class Ending { close, exit };

/// What the program holds a number for: an rsocket or a repoll set.
///
/// A change comes either from the device, which makes `Status::signal` readable, or from another
/// thread, which wakes the watchers. To miss neither: add a watcher, `arm`, and sleep on both.
class Descriptor {
 public:
  virtual ~Descriptor() = default;

  /// The program's name for it: a kernel descriptor that it owns, so no file has the same.
  int number() const { return number_; }

  Status status();
  Status arm();
  void add_watcher(Watcher& watcher);
  void remove_watcher(Watcher& watcher);

  /// Null for a repoll set.
  virtual Socket* as_socket() { return nullptr; }

  /// Called by the service thread when a descriptor given to `Service::watch` is readable.
  virtual void serve() {}
  /// Ends the conversation, and waits for the peer to receive what was sent, up to `limit`.
  virtual void finish(Ending /*why*/, Time /*limit*/) {}
  /// Frees everything. Calls in other threads fail with EBADF.
  void close();

 protected:
  explicit Descriptor(int number) : number_(number) {}

  // These are called with the lock held, and never after `release`.
  /// Takes in what the device has done. Returns whether there was anything.
  virtual bool advance() = 0;
  virtual short events() = 0;
  /// Asks the device to signal its next piece of work, and returns where.
  virtual int request_signal() = 0;
  virtual void release() = 0;

  void refresh() {
    if (advance()) changed();
  }
  void changed();

  /// Runs `body` under the lock, unless the descriptor was closed meanwhile.
  template <class Body>
  auto locked(Body&& body) -> decltype(body()) {
    const std::lock_guard lock{mutex_};
    if (closed_) [[unlikely]]
      return fail(EBADF, "another thread closed rsocket {}", number_);
    return body();
  }

 private:
  const int number_;
  Mutex mutex_;
  bool closed_ = false;
  std::uint64_t changes_ = 0;
  std::vector<Watcher*> watchers_;
};

}  // namespace verbena::rsocket
