#pragma once

#include <cstdint>
#include <string>

#include "base/time.h"

namespace verbena::rsocket {

/// The sizes of a socket's queues and buffers.
struct Sizes {
  std::uint32_t send_queue = 384;
  std::uint32_t receive_queue = 384;
  std::uint32_t inline_bytes = 64;
  std::uint32_t mappings = 0;
  std::uint32_t send_buffer = 128 << 10;
  std::uint32_t receive_buffer = 128 << 10;

  /// The nearest sizes that the protocol can state and work with.
  Sizes supported() const;
};

struct Defaults {
  Sizes sizes;
  std::uint32_t polling_microseconds = 20;
};

/// Reads the administrator's files, each of which holds one number. One that holds anything else
/// is reported and ignored.
Defaults read_defaults(const std::string& folder);

/// The polling time, or none if the peer could not run meanwhile.
Duration spin_time(const Defaults& defaults);

}  // namespace verbena::rsocket
