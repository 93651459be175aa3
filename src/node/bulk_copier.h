#pragma once

#include <array>
#include <cstdint>

#include "verbs/payload.h"

namespace verbena::node {

/// Copies payloads into a ring's bulk area, in whichever of two ways is quicker now.
///
/// Ordinary stores win when the reader's core shares a cache with ours. When it does not, each line
/// must first be taken back from that core, and stores that bypass the cache are three times
/// quicker. The scheduler and the hypervisor move threads, so both ways are timed as they run.
class BulkCopier {
 public:
  /// `out` is aligned to a cache line whenever the payload is long.
  void copy(const verbs::Payload& payload, std::uint8_t* out) {
    if (payload.size() < shortest_streamed || payload.pieces().size() != 1) {
      payload.copy_to(out);
    } else {
      copy_long({static_cast<const std::uint8_t*>(payload.pieces()[0].iov_base), payload.size()},
                out);
    }
  }

 private:
  static constexpr std::size_t shortest_streamed = 4096;

  void copy_long(Bytes bytes, std::uint8_t* out);

  /// Nanoseconds for each KiB, smoothed: with ordinary stores, and with streaming ones.
  std::array<float, 2> cost_{};
  std::uint32_t copies_ = 0;
  bool streaming_ = false;
};

}  // namespace verbena::node
