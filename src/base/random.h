#pragma once

#include <array>
#include <cstdint>

namespace verbena {

/// A seeded ChaCha8 stream: a simulator replays it, and a peer that sees some keys, PSNs or
/// communication IDs cannot predict others. Not thread-safe.
class Random {
 public:
  explicit Random(std::uint64_t seed);
  /// Seeded by the kernel. Layers without I/O are handed a Random instead.
  static Random from_system();

  std::uint32_t next();
  std::uint64_t next64() { return std::uint64_t{next()} << 32 | next(); }
  /// Uniform in [0, bound).
  std::uint32_t below(std::uint32_t bound) { return std::uint64_t{next()} * bound >> 32; }
  bool chance(double probability) { return next() < probability * 0x1p32; }
  /// An independent stream for another owner.
  Random split();

 private:
  using Block = std::array<std::uint32_t, 16>;
  void refill();

  std::array<std::uint32_t, 8> key_{};
  std::uint64_t counter_ = 0;
  Block block_{};
  std::size_t used_ = block_.size();
};

}  // namespace verbena
