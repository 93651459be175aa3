#pragma once

#include <cstddef>

#include "base/fd.h"

namespace verbena::node {

/// A mapping of a memfd whose size is sealed, so that no other process can make an access fault.
/// It starts as zeros, and only pages that are touched take memory.
class SharedMemory {
 public:
  SharedMemory() = default;
  /// `name` shows in /proc/PID/maps.
  static Result<SharedMemory> create(const char* name, std::size_t size);
  /// Maps another process's memfd. Fails with EPROTO unless it is sealed at exactly `size`.
  static Result<SharedMemory> adopt(Fd file, std::size_t size);

  SharedMemory(SharedMemory&& other) noexcept { *this = std::move(other); }
  SharedMemory& operator=(SharedMemory&& other) noexcept;
  ~SharedMemory();

  void* data() const { return data_; }
  std::size_t size() const { return size_; }
  template <class T>
  T& as() const {
    return *static_cast<T*>(data_);
  }

  int descriptor() const { return file_.get(); }
  /// Once the descriptor has been passed on, the mapping does not need it.
  void close_descriptor() { file_ = {}; }

 private:
  Fd file_;
  void* data_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace verbena::node
