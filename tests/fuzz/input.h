#pragma once

#include <algorithm>
#include <cstring>
#include <vector>

#include "base/bytes.h"
#include "base/time.h"
#include "sim/run.h"

namespace verbena::fuzz {

using sim::require;

/// Bytes in an allocation of their own, so that AddressSanitizer sees a step past them.
using Buffer = std::vector<std::uint8_t>;

/// A fuzzer's bytes, read as a series of choices. Past their end come zeros.
class Input {
 public:
  explicit Input(Bytes bytes) : rest_(bytes) {}

  bool empty() const { return rest_.empty(); }
  Bytes rest() { return std::exchange(rest_, {}); }

  void fill(MutableBytes out) {
    const std::size_t size = std::min(out.size(), rest_.size());
    std::fill(std::copy_n(rest_.begin(), size, out.begin()), out.end(), 0);
    rest_ = rest_.subspan(size);
  }
  template <class Number>
  Number take() {
    Number value{};
    fill({reinterpret_cast<std::uint8_t*>(&value), sizeof value});
    return value;
  }
  unsigned below(unsigned bound) {
    return (bound <= 256 ? take<std::uint8_t>() : take<std::uint16_t>()) % bound;
  }
  bool flag() { return below(2) != 0; }
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }
  Duration pause() { return one_of<Duration>({1ms, 300ms, 5s, 2min}); }

  Buffer bytes_up_to(unsigned most) {
    Buffer bytes(below(most + 1));
    fill(bytes);
    return bytes;
  }

  /// Overwrites a few bytes of a sound message, so that its secret IDs mostly stay right, and
  /// sometimes changes its length.
  void damage(Buffer& message) {
    if (below(16) == 1) {
      message.resize(below(1024));
      message.shrink_to_fit();
    }
    for (unsigned left = below(4); left != 0 && !message.empty(); --left) {
      const MutableBytes tail = std::span{message}.subspan(below(message.size()));
      fill(tail.first(std::min<std::size_t>(tail.size(), one_of({1, 1, 2, 4, 16}))));
    }
  }

 private:
  Bytes rest_;
};

}  // namespace verbena::fuzz
