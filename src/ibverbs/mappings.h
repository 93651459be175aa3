#pragma once

#include "base/result.h"

namespace verbena::ibverbs {

/// Does what pinning does that a program can see: faults the pages in, and fails with EFAULT unless
/// they are all mapped with the access wanted.
Result<> check_mapped(const void* start, std::size_t length, bool writable);

}  // namespace verbena::ibverbs
