#pragma once

#include <cstdlib>
#include <memory>
#include <new>

namespace verbena::verbs {

struct Free {
  void operator()(void* memory) const { std::free(memory); }
};

template <class T>
using ZeroedArray = std::unique_ptr<T[], Free>;

/// From calloc, so that the pages of a deep queue take memory only once they are used.
template <class T>
ZeroedArray<T> make_zeroed(std::size_t count) {
  auto* memory = static_cast<T*>(std::calloc(count == 0 ? 1 : count, sizeof(T)));
  if (memory == nullptr) throw std::bad_alloc{};
  return ZeroedArray<T>{memory};
}

}  // namespace verbena::verbs
