#pragma once

// The host that the fuzzed code sees. Its netlink sockets lead to no kernel, and its one InfiniBand
// port, mock0, is on a subnet whose SA never answers.

#include "base/fd.h"
#include "fuzz/input.h"

namespace verbena::fuzz {

struct SocketPair {
  /// Both ends are non-blocking.
  explicit SocketPair(int type);
  Fd ours, theirs;
};

/// What each netlink socket that is opened from now on will receive.
void set_netlink_answers(std::vector<Buffer> datagrams);

}  // namespace verbena::fuzz
