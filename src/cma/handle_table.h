#pragma once

#include <memory>
#include <vector>

#include "wire/ids.h"

namespace verbena::cma {

/// Owns objects and names them by a 32-bit `Key`: an index, and a generation that exposes most
/// stale keys.
template <class Key, class T>
class HandleTable {
 public:
  static constexpr unsigned index_bits = 22;
  static constexpr std::size_t capacity = std::size_t{1} << index_bits;

  std::size_t size() const { return slots_.size() - free_.size(); }
  bool full() const { return size() == capacity; }

  /// The object's constructor is given its key first. The table must not be full.
  template <class... Args>
  T& emplace(Args&&... args) {
    if (free_.empty()) {
      slots_.push_back({static_cast<std::uint32_t>(slots_.size())});
      // So that erasing never allocates.
      free_.reserve(slots_.capacity());
      free_.push_back(slots_.back().key);
    }
    Slot& slot = slots_[free_.back()];
    slot.object = std::make_unique<T>(Key{slot.key}, std::forward<Args>(args)...);
    free_.pop_back();
    return *slot.object;
  }

  T* find(Key key) const {
    const std::size_t index = raw(key) % capacity;
    const bool current = index < slots_.size() && slots_[index].key == raw(key);
    return current ? slots_[index].object.get() : nullptr;
  }

  void erase(Key key) {
    const std::uint32_t index = raw(key) % capacity;
    slots_[index].key += capacity;
    slots_[index].object.reset();
    free_.push_back(index);
  }

  /// `visit` may erase, but not add.
  template <class Visit>
  void for_each(Visit visit) const {
    for (const Slot& slot : slots_)
      if (slot.object) visit(*slot.object);
  }

 private:
  struct Slot {
    std::uint32_t key;
    std::unique_ptr<T> object;
  };

  std::vector<Slot> slots_;
  std::vector<std::uint32_t> free_;
};

}  // namespace verbena::cma
