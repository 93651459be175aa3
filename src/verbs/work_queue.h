#pragma once

#include <bit>
#include <cstdint>

#include "verbs/zeroed_array.h"

namespace verbena::verbs {

/// A ring of work requests. Each is a `Work` followed by the same number of extra bytes, for its
/// scatter list or inline data. Indexes run freely, and wrap at 2^32.
template <class Work>
class WorkQueue {
 public:
  /// The depth is rounded up to a power of two, as adapters round it.
  WorkQueue(std::uint32_t depth, std::size_t extra_bytes)
      : depth_(depth == 0 ? 0 : std::bit_ceil(depth)),
        words_((sizeof(Work) + extra_bytes + 7) / 8),
        memory_(make_zeroed<std::uint64_t>(std::size_t{depth_} * words_)) {}

  std::uint32_t depth() const { return depth_; }
  std::uint32_t head() const { return head_; }
  std::uint32_t tail() const { return tail_; }
  std::uint32_t size() const { return tail_ - head_; }
  bool is_empty() const { return head_ == tail_; }

  Work& operator[](std::uint32_t index) const {
    return reinterpret_cast<Work&>(memory_[std::size_t{index & (depth_ - 1)} * words_]);
  }
  Work& front() const { return (*this)[head_]; }
  /// The place for the next request, which `push` then adds.
  Work& vacancy() const { return (*this)[tail_]; }
  void push() { ++tail_; }
  void pop() { ++head_; }
  void clear() { head_ = tail_ = 0; }

 private:
  std::uint32_t head_ = 0, tail_ = 0;
  std::uint32_t depth_, words_;
  ZeroedArray<std::uint64_t> memory_;
};

}  // namespace verbena::verbs
