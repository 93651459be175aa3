#pragma once

// The C functions that can be made to fail.

#include <atomic>
#include <span>
#include <string_view>

#include "base/abi.h"

namespace verbena::fault {

struct Call {
  std::string_view name;
  /// Its error if the spec names none.
  int usual_error;
  /// Its error once the device is removed, or 0 if a program needs it to clean up.
  int error_without_device;
};

std::span<const Call> failable_calls();
/// Null if there is none. A name that ends in `_ex` counts as the plain one.
const Call* call_named(std::string_view name);

}  // namespace verbena::fault

/// Our libibverbs exports this, with the version VERBENA_PRIVATE. From then on it keeps the
/// caller's gate the same as its own.
extern "C" void verbena_share_call_gate(std::atomic<verbena::CallGate>& gate);
