#pragma once

// A hash table with chained slots, laid out in memory that one process writes and others read.

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <span>
#include <type_traits>

namespace verbena::paths {

/// A key may have several values, which keep their order. Readers may race with the writer: they
/// then see nonsense, which the table's sequence number exposes, but stay in bounds and finish.
template <class Key, class Value>
class SharedMap {
  static_assert(std::has_unique_object_representations_v<Key> && sizeof(Key) % 8 == 0);

 public:
  /// Slots are numbered from 1, so that zeroed memory is an empty map.
  struct Slot {
    Key key;
    Value value;
    std::uint32_t next;
  };

  /// `capacity` is a power of two.
  static constexpr std::size_t bucket_bytes(std::uint32_t capacity) {
    return capacity * sizeof(std::uint32_t);
  }
  static constexpr std::size_t bytes(std::uint32_t capacity) {
    return bucket_bytes(capacity) + capacity * sizeof(Slot);
  }

  SharedMap() = default;
  SharedMap(std::uint8_t* memory, std::uint32_t capacity)
      : buckets_(reinterpret_cast<std::uint32_t*>(memory)),
        slots_(reinterpret_cast<Slot*>(memory + bucket_bytes(capacity))),
        capacity_(capacity) {}

  /// Copies the key's values, as far as they fit, and returns how many it copied.
  std::size_t find(const Key& key, std::span<Value> out) const {
    std::size_t found = 0;
    std::uint32_t number = load(bucket(key));
    for (unsigned steps = 0; number - 1 < capacity_ && found < out.size() && steps < longest_walk;
         ++steps) {
      const Slot& slot = slots_[number - 1];
      if (slot.key == key) out[found++] = slot.value;
      number = load(slot.next);
    }
    return found;
  }

  // The rest is for the writer.

  /// The slot that `push_front` takes next, or null if the map is full. Slots are used from the
  /// start, so a map that holds little touches little memory.
  const Slot* next_slot() const {
    if (free_ != 0) return &slots_[free_ - 1];
    return used_ < capacity_ ? &slots_[used_] : nullptr;
  }

  void push_front(const Key& key, const Value& value) {
    const std::uint32_t number = free_ != 0 ? free_ : ++used_;
    Slot& slot = slots_[number - 1];
    if (free_ != 0) free_ = slot.next;
    slot = {key, value, bucket(key)};
    bucket(key) = number;
  }

  void erase(const Key& key) {
    for (std::uint32_t* link = &bucket(key); *link != 0;) {
      const std::uint32_t number = *link;
      Slot& slot = slots_[number - 1];
      if (slot.key != key) {
        link = &slot.next;
        continue;
      }
      *link = slot.next;
      slot.next = free_;
      free_ = number;
    }
  }

  void clear() {
    if (used_ != 0) std::memset(buckets_, 0, bucket_bytes(capacity_));
    used_ = free_ = 0;
  }

 private:
  static constexpr unsigned longest_walk = 256;

  static std::uint32_t load(const std::uint32_t& word) {
    return __atomic_load_n(&word, __ATOMIC_RELAXED);
  }

  // Part of the file's format, so it cannot be left to a library's version.
  std::uint32_t& bucket(const Key& key) const {
    std::uint64_t hash = 0;
    for (const std::uint64_t word : std::bit_cast<std::array<std::uint64_t, sizeof key / 8>>(key)) {
      const auto product = static_cast<__uint128_t>(hash ^ word) * 0x9e37'79b9'7f4a'7c15;
      hash = static_cast<std::uint64_t>(product ^ product >> 64);
    }
    return buckets_[hash & (capacity_ - 1)];
  }

  std::uint32_t* buckets_ = nullptr;
  Slot* slots_ = nullptr;
  std::uint32_t capacity_ = 0;
  std::uint32_t used_ = 0, free_ = 0;
};

}  // namespace verbena::paths
