#pragma once

#include "cma/backend.h"
#include "rdmacm/devices.h"

namespace verbena::rdmacm {

/// What the library keeps for the whole process. It is never destroyed: threads may outlive
/// `exit`, and a forked child abandons its parent's and makes another.
struct Process {
  /// Starts on first use. The back end is the engine if libibverbs is ours, else the kernel.
  static Result<Process*> current();

  /// True in a forked child, where every lock and handle of this object is the parent's.
  bool is_inherited() const;

  cma::Backend* backend = nullptr;
  bool uses_kernel = false;
  Devices devices;
};

}  // namespace verbena::rdmacm
