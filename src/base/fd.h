#pragma once

#include <string_view>
#include <utility>

#include "base/result.h"

namespace verbena {

/// Owns a file descriptor.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(other.release()) {}
  Fd& operator=(Fd&& other) noexcept {
    Fd old{std::exchange(fd_, other.release())};
    return *this;
  }
  ~Fd();

  /// Takes the result of the system call `what`: `TRY(Fd::from(eventfd(...), "eventfd"))`.
  static Result<Fd> from(int fd, std::string_view what) {
    if (fd < 0) return fail_errno(what);
    return Fd{fd};
  }

  int get() const { return fd_; }
  int release() { return std::exchange(fd_, -1); }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

}  // namespace verbena
