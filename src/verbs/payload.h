#pragma once

#include <sys/uio.h>

#include <array>
#include <cstring>

#include "base/bytes.h"
#include "verbs/limits.h"

namespace verbena::verbs {

/// The pieces of the program's memory that hold one packet's payload.
class Payload {
 public:
  // Not defaulted: `Payload{}` would then zero every piece, for each packet.
  Payload() {}
  explicit Payload(Bytes bytes) { add(bytes.data(), bytes.size()); }

  void add(const void* data, std::size_t size) {
    if (size == 0) return;
    pieces_[count_++] = {const_cast<void*>(data), size};
    size_ += size;
  }

  std::span<const iovec> pieces() const { return {pieces_.data(), count_}; }
  std::size_t size() const { return size_; }

  void copy_to(std::uint8_t* out) const {
    for (const iovec& piece : pieces()) {
      std::memcpy(out, piece.iov_base, piece.iov_len);
      out += piece.iov_len;
    }
  }

  /// Fills the pieces from `size()` bytes.
  void fill_from(const std::uint8_t* in) const {
    for (const iovec& piece : pieces()) {
      std::memcpy(piece.iov_base, in, piece.iov_len);
      in += piece.iov_len;
    }
  }

 private:
  std::size_t count_ = 0, size_ = 0;
  std::array<iovec, limits::scatter_entries> pieces_;
};

}  // namespace verbena::verbs
