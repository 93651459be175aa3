#pragma once

#include "base/time.h"

namespace verbena {

inline Time now() { return std::chrono::steady_clock::now(); }

}  // namespace verbena
