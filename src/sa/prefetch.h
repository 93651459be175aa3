#pragma once

#include <memory>

#include "sa/path_database.h"

namespace verbena::sa {

/// How many destinations were stored, or why the prefetch stopped.
using PrefetchDone = std::function<void(const Result<std::size_t>&, Time)>;

/// Fills the database with the paths from `source` to every port of its partition.
///
/// One GetTable does it where long answers arrive whole. If that answer may have been cut, or does
/// not come, every LID of the subnet is asked for singly, a window at a time, so that clients' own
/// queries never wait behind the whole subnet.
void prefetch(Queue& queue, PathDatabase& database, const Gid& source, Pkey pkey, unsigned lmc,
              Time now, PrefetchDone done);

}  // namespace verbena::sa
