#pragma once

#include "base/fd.h"
#include "rsocket/table.h"

namespace verbena::rsocket {

/// The thread that does what cannot wait for the program's next call: connection set-up and
/// tear-down, keep-alives, and introductions between datagram sockets. It carries no stream data.
class Service {
 public:
  explicit Service(Table& table) : table_(table) {}

  /// Calls `owner.serve()` whenever `fd` is readable. The owner must be in the table by then.
  Result<> watch(int fd, const Descriptor& owner);
  /// Closing `fd` is not enough, since a forked child may hold it too.
  void forget(int fd);

 private:
  Result<> start();
  void run();

  Table& table_;
  Mutex mutex_;
  Fd epoll_;
};

}  // namespace verbena::rsocket
