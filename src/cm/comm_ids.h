#pragma once

#include "base/random.h"
#include "cm/types.h"

namespace verbena::cm {

/// Gives every communication ID with one prefix, in a secret order, before it gives any again.
/// Plain random IDs would soon collide with those that a peer still remembers.
class CommIds {
 public:
  CommIds(std::uint16_t prefix, Random& random) : prefix_(prefix) {
    for (std::uint64_t& key : keys_) key = random.next64();
  }

  /// A counter put through a Feistel network, which is a permutation whatever its keys.
  CommId next() {
    ++counter_;
    std::uint32_t left = counter_ >> half_bits & half_mask;
    std::uint32_t right = counter_ & half_mask;
    for (const std::uint64_t key : keys_) left = std::exchange(right, left ^ scramble(right, key));
    return CommId{prefix_ << 2 * half_bits | left << half_bits | right};
  }

 private:
  static constexpr unsigned half_bits = (32 - prefix_bits) / 2;
  static constexpr std::uint32_t half_mask = (1U << half_bits) - 1;

  static std::uint32_t scramble(std::uint32_t half, std::uint64_t key) {
    constexpr std::uint64_t golden_ratio = 0x9e37'79b9'7f4a'7c15;
    const std::uint64_t mixed = (key + half) * golden_ratio;
    return (mixed ^ mixed >> 32) * golden_ratio >> (64 - half_bits);
  }

  std::uint32_t prefix_;
  std::uint32_t counter_ = 0;
  std::array<std::uint64_t, 6> keys_{};
};

}  // namespace verbena::cm
