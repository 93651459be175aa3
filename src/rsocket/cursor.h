#pragma once

#include <sys/uio.h>

#include <algorithm>
#include <cstring>
#include <span>

#include "base/bytes.h"

namespace verbena::rsocket {

/// A position in the program's buffers.
class Cursor {
 public:
  explicit Cursor(std::span<const iovec> parts) : part_(parts.data()) {
    for (const iovec& part : parts) left_ += part.iov_len;
  }

  std::size_t left() const { return left_; }

  /// Fills `out`, which is no longer than what is left.
  void gather(MutableBytes out) {
    walk(out.size(), [&](auto* place, auto done, auto n) { std::memcpy(&out[done], place, n); });
  }
  /// Stores as much of `in` as fits, and returns how much that was.
  std::size_t scatter(Bytes in) {
    const std::size_t size = std::min(in.size(), left_);
    walk(size, [&](auto* place, auto done, auto n) { std::memcpy(place, &in[done], n); });
    return size;
  }

 private:
  void walk(std::size_t size, auto copy) {
    left_ -= size;
    for (std::size_t done = 0; done < size;) {
      while (offset_ == part_->iov_len) {
        ++part_;
        offset_ = 0;
      }
      const std::size_t n = std::min(size - done, part_->iov_len - offset_);
      copy(static_cast<std::uint8_t*>(part_->iov_base) + offset_, done, n);
      offset_ += n;
      done += n;
    }
  }

  const iovec* part_;
  std::size_t offset_ = 0, left_ = 0;
};

}  // namespace verbena::rsocket
