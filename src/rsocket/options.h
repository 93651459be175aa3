#pragma once

#include <sys/socket.h>

#include <cstring>
#include <optional>
#include <vector>

#include "base/bytes.h"
#include "base/result.h"
#include "rsocket/defaults.h"

namespace verbena::rsocket {

struct OptionName {
  int level, name;
  bool operator==(const OptionName&) const = default;
};

using OptionValue = std::vector<std::uint8_t>;

template <class T>
OptionValue option_value(const T& value) {
  const Bytes bytes = bytes_of(value);
  return {bytes.begin(), bytes.end()};
}

/// The options that a socket stores. An accepted socket starts with those of its listener.
struct Options {
  Sizes sizes;
  int reuse_address = 0, keep_alive = 0, urgent_inline = 0, no_delay = 0, ipv6_only = 0;
  int type_of_service = 0;
  int keep_idle_seconds = 7200, keep_interval_seconds = 75, keep_count = 9;
  linger lingering{};
  /// Zero for none.
  Duration receive_timeout{}, send_timeout{};
  /// An array of `ibv_path_data` to use instead of resolving a route.
  OptionValue route;

  /// Both fail with EOPNOTSUPP for an option that is not stored here.
  Result<> set(OptionName option, Bytes value);
  Result<OptionValue> get(OptionName option) const;
};

}  // namespace verbena::rsocket
