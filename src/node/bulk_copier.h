#pragma once

// Payloads go into a ring's bulk area in whichever of two ways is quicker now.
//
// Ordinary stores win when the reader's core shares a cache with the writer's. When it does not,
// stores that bypass the cache are three times quicker. The scheduler and the hypervisor move
// threads, so the writer keeps trying both. The reader is the judge, since stores are buffered and
// their cost shows only when they are read.

#include <array>
#include <cstdint>

#include "base/time.h"
#include "node/ring.h"
#include "verbs/payload.h"

namespace verbena::node {

class BulkCopier {
 public:
  explicit BulkCopier(const RingMemory& ring) : wants_streaming_(ring.wants_streaming) {}

  /// `out` is aligned to a cache line whenever the payload is long.
  Trial copy(const verbs::Payload& payload, std::uint8_t* out) {
    if (payload.size() < shortest_streamed || payload.pieces().size() != 1) {
      payload.copy_to(out);
      return Trial::none;
    }
    return copy_long(
        {static_cast<const std::uint8_t*>(payload.pieces()[0].iov_base), payload.size()}, out);
  }

 private:
  static constexpr std::size_t shortest_streamed = 4096;

  Trial copy_long(Bytes bytes, std::uint8_t* out);

  const std::atomic<bool>& wants_streaming_;
  std::uint32_t copies_ = 0;
};

class BulkJudge {
 public:
  explicit BulkJudge(RingMemory& ring) : wants_streaming_(ring.wants_streaming) {}

  void note(Trial trial, std::size_t bytes, Duration took);

 private:
  std::atomic<bool>& wants_streaming_;
  /// Nanoseconds for each KiB, smoothed: with ordinary stores, and with streaming ones.
  std::array<float, 2> cost_{};
};

}  // namespace verbena::node
