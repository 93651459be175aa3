#pragma once

#include <string>

#include "base/result.h"
#include "wire/ids.h"

namespace verbena::paths {
struct Host;
}

namespace verbena::engine {

const char* device_name();
inline constexpr int device_index = 0;

/// Which adapter the software device is.
struct Identity {
  /// The same for every process of one host, and different on other hosts.
  Guid guid{};
  /// The node on which it meets other processes. All hosts of a simulated subnet share one.
  std::string node;
  /// Null but under `--device ib`. The path daemon is asked for it once, and it lives on.
  const paths::Host* host = nullptr;

  /// Needs no engine.
  static Result<Identity> of_process();
};

}  // namespace verbena::engine
