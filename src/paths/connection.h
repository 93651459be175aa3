#pragma once

// A blocking connection to the daemon, on which every step has a deadline.

#include <vector>

#include "base/fd.h"
#include "base/time.h"
#include "paths/files.h"
#include "wire/acm.h"

namespace verbena::paths {

struct Reply {
  wire::AcmHeader header;
  std::vector<std::uint8_t> body;
};

/// Fails with ENOENT if no daemon listens.
Result<Fd> connect_to_daemon(const Files& files, Time deadline);

/// Sends one request and reads one reply.
Result<Reply> round_trip(const Fd& connection, Bytes request, Time deadline);

}  // namespace verbena::paths
