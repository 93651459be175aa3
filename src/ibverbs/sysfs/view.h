#pragma once

// The files that the kernel would show for the device, under /sys/class and /dev/infiniband.
// Middleware such as UCX reads them directly, and ignores a device that has none.

#include <optional>
#include <string>
#include <vector>

#include "base/result.h"

namespace verbena::ibverbs::sysfs {

enum class Kind { folder, file, device };

struct Entry {
  std::string name;
  Kind kind;
};

/// Empty for a path that is not in the view. For nearly all paths that takes one comparison.
std::optional<Kind> kind_of(const char* path);
Result<std::string> read(const char* file);
std::vector<Entry> list(const char* folder);

}  // namespace verbena::ibverbs::sysfs
