#pragma once

#include <memory>

#include "sa/path_database.h"

namespace verbena::sa {

/// How many destinations were stored, or why the prefetch stopped.
using PrefetchDone = std::function<void(const Result<std::size_t>&, Time)>;

/// Finds the port that has a LID without the SA, and answers later, never within the call.
using PortFound = std::function<void(const Result<Guid>&, Time)>;
using FindPort = std::function<void(Lid, Time, PortFound)>;

/// Fills the database with the paths from `source` to every port of its partition.
///
/// One GetTable does it where long answers arrive whole. If that answer may have been cut, or does
/// not come, every LID of the subnet is asked for singly, a window at a time, so that clients' own
/// queries never wait behind the whole subnet. OpenSM searches all its ports for each query by LID,
/// so with `find_port` they are asked for by GID. That must be cancelled when the queue is.
///
/// Of an answer that a change overtakes, only the part that the change touched is asked for again.
void prefetch(Queue& queue, PathDatabase& database, const Gid& source, Pkey pkey, unsigned lmc,
              Time now, PrefetchDone done, FindPort find_port = nullptr);

}  // namespace verbena::sa
