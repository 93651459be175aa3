#pragma once

#include "base/result.h"

namespace verbena::engine {

/// Whether `check_mapped` is quick enough to run for every packet, which needs Linux 5.14.
bool can_page_on_demand();

/// Does what pinning does that a program can see: faults the pages in, and fails with EFAULT unless
/// they are all mapped with the access wanted.
Result<> check_mapped(const void* start, std::size_t length, bool writable);

}  // namespace verbena::engine
