#pragma once

#include "rsocket/defaults.h"
#include "rsocket/service.h"
#include "rsocket/sleeper.h"
#include "rsocket/table.h"

namespace verbena::rsocket {

/// What all rsockets of a process share. It is never destroyed, and a forked child gets a new one.
struct Process {
  Table table;
  Service service{table};
  Bells bells;
  const Defaults defaults = read_defaults("/etc/rdma/rsocket");
  /// How long a call polls before it sleeps.
  const Duration spin = spin_time(defaults);
};

Process& process();

}  // namespace verbena::rsocket
