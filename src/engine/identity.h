#pragma once

#include "wire/ids.h"

namespace verbena::engine {

inline constexpr const char* device_name = "verbena0";
inline constexpr int device_index = 0;

/// The same for every process in one network namespace, and different on other hosts.
Guid node_guid();

}  // namespace verbena::engine
