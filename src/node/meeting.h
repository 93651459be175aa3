#pragma once

// How a process finds its node's one registry, with no daemon or file, while any other process may
// be killed or stopped at any point.
//
// Usually a member hands the registry over at the door, or the door is free and the process founds
// the node. If nobody answers, it opens the registry through /proc. However it came by a registry,
// it enrols, listens under a name that mentions that registry, and only then checks that no name
// mentions another. Of two processes with different registries at least one sees the other and
// starts again. One that passes vouches for its registry, which spares later ones the check.

#include "node/door.h"
#include "node/names.h"
#include "node/registry.h"

namespace verbena::node {

/// A process's place in a registry.
struct Seat {
  SharedMemory memory;
  RegistryId registry;
  Roster roster;
  Fd listener;
};

Result<Seat> meet(const Names& names, Door& door);

}  // namespace verbena::node
