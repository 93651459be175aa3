#pragma once

// A one-way ring in shared memory, for one writer and one reader at a time.
//
// Each record takes one slot, whose stamp says that it is there, so a small record costs the reader
// a single cache miss. A payload that does not fit goes into the bulk area.

#include <array>
#include <atomic>
#include <cstdint>

#include "base/bytes.h"

namespace verbena::node {

/// Marks a record whose reader is to time it: see bulk_copier.h.
enum class Trial : std::uint8_t { none, ordinary_stores, streaming_stores };

struct RingMemory {
  static constexpr std::uint32_t slot_count = 256;
  static constexpr std::uint32_t inline_size = 112;
  static constexpr std::uint32_t line_size = 64;
  static constexpr std::uint32_t bulk_size = 512 * 1024;
  static constexpr std::uint32_t longest_payload = 32 * 1024;

  struct Label {
    std::uint32_t tag;
    std::uint16_t payload_size;
    std::uint16_t bulk_line;
    std::uint8_t head_size;
    Trial trial;
  };
  struct alignas(128) Slot {
    /// The count of records written, this one included.
    std::atomic<std::uint32_t> stamp;
    Label label;
    std::array<std::uint8_t, inline_size> bytes;
  };
  static_assert(sizeof(Slot) == 128);

  alignas(128) std::atomic<std::uint32_t> consumed;
  /// The writer has run out of room, and may be asleep.
  alignas(128) std::atomic<bool> wants_room;
  /// The reader has found streaming stores quicker.
  alignas(128) std::atomic<bool> wants_streaming;
  std::array<Slot, slot_count> slots;
  alignas(4096) std::array<std::uint8_t, bulk_size> bulk;
};

class RingWriter {
 public:
  struct Space {
    std::uint8_t* head = nullptr;
    std::uint8_t* payload = nullptr;
  };

  /// Any window holds two of the longest payloads, so that writing and reading overlap.
  static constexpr std::uint32_t smallest_window = 2 * RingMemory::longest_payload + 4096;

  explicit RingWriter(RingMemory& ring) : ring_(ring) {}

  /// Room for a record, using only the first `window` bytes of the bulk area. If there is none,
  /// `head` is null and the reader will ring when it has made some.
  Space reserve(std::uint32_t head_size, std::uint32_t payload_size, std::uint32_t window) {
    const bool fits_inline = head_size + payload_size <= RingMemory::inline_size;
    const std::uint32_t bulk =
        fits_inline ? 0 : (payload_size + RingMemory::line_size - 1) & -RingMemory::line_size;
    if (!find_room(bulk, window) && !wait_for_room(bulk, window)) return {};
    label_ = {0, static_cast<std::uint16_t>(payload_size),
              static_cast<std::uint16_t>(place_ / RingMemory::line_size),
              static_cast<std::uint8_t>(head_size)};
    reserved_ = bulk;
    std::uint8_t* head = slot().bytes.data();
    return {head, fits_inline ? head + head_size : &ring_.bulk[place_]};
  }

  /// Publishes the record that was last reserved.
  void commit(std::uint32_t tag, Trial trial = Trial::none) {
    RingMemory::Slot& next = slot();
    label_.tag = tag;
    label_.trial = trial;
    next.label = label_;
    bulk_starts_[written_ % RingMemory::slot_count] = label_.bulk_line;
    bulk_end_ = place_ + reserved_;
    next.stamp.store(++written_, std::memory_order_release);
    // The reader watches only the next slot, so a later one can be ours by the time it is needed.
    if (written_ + 4 - known_consumed_ < RingMemory::slot_count)
      prefetch_for_writing(&ring_.slots[(written_ + 4) % RingMemory::slot_count]);
  }

  std::uint32_t written() const { return written_; }
  std::uint32_t consumed() const { return ring_.consumed.load(std::memory_order_acquire); }

 private:
  RingMemory::Slot& slot() const { return ring_.slots[written_ % RingMemory::slot_count]; }

  static void prefetch_for_writing(const void* line) {
#if defined(__x86_64__)
    // The builtin gives this instruction only with a -march that names it.
    asm volatile("prefetchw (%0)" : : "r"(line));
#else
    __builtin_prefetch(line, 1);
#endif
  }

  // Judges by the last known count of consumed records, since reading it is a cache miss.
  bool find_room(std::uint32_t bulk, std::uint32_t window) {
    const std::uint32_t unread = written_ - known_consumed_;
    if (unread >= RingMemory::slot_count) return false;
    place_ = unread == 0 ? 0 : bulk_end_;
    if (bulk == 0 || unread == 0) return true;
    const std::uint32_t oldest =
        bulk_starts_[known_consumed_ % RingMemory::slot_count] * RingMemory::line_size;
    if (place_ >= oldest) {
      if (place_ + bulk <= window) return true;
      place_ = 0;
    }
    return place_ + bulk < oldest;
  }
  bool wait_for_room(std::uint32_t bulk, std::uint32_t window);

  RingMemory& ring_;
  std::uint32_t written_ = 0, known_consumed_ = 0;
  std::uint32_t bulk_end_ = 0, place_ = 0, reserved_ = 0;
  RingMemory::Label label_{};
  /// For each slot, the bulk line where its record's space begins.
  std::array<std::uint16_t, RingMemory::slot_count> bulk_starts_{};
};

/// Trusts nothing in the ring: whatever it holds, a record lies inside it.
class RingReader {
 public:
  struct Record {
    std::uint32_t tag;
    Bytes head, payload;
  };

  explicit RingReader(RingMemory& ring) : ring_(ring) {}

  /// Needs no lock.
  bool has_record() const {
    const std::uint32_t read = read_.load(std::memory_order_relaxed);
    return ring_.slots[read % RingMemory::slot_count].stamp.load(std::memory_order_acquire) ==
           read + 1;
  }

  /// After `has_record`. One whose sizes make no sense comes back empty.
  Record peek() const {
    const RingMemory::Slot& slot = next_slot();
    const RingMemory::Label label = slot.label;
    std::atomic_signal_fence(std::memory_order_seq_cst);
    const std::size_t offset = std::size_t{label.bulk_line} * RingMemory::line_size;
    const Bytes bytes{slot.bytes};
    if (label.head_size + label.payload_size <= bytes.size()) {
      return {label.tag, bytes.first(label.head_size),
              bytes.subspan(label.head_size, label.payload_size)};
    }
    if (label.head_size > bytes.size() || offset + label.payload_size > ring_.bulk.size())
      return {};
    return {label.tag, bytes.first(label.head_size), {&ring_.bulk[offset], label.payload_size}};
  }

  Trial trial() const { return next_slot().label.trial; }

  /// Gives the record's memory back to the writer.
  void pop() {
    const std::uint32_t read = read_.load(std::memory_order_relaxed) + 1;
    read_.store(read, std::memory_order_relaxed);
    ring_.consumed.store(read, std::memory_order_release);
  }

  /// After a batch. If true, the writer's doorbell must be rung.
  bool writer_was_waiting() {
    std::atomic_thread_fence(std::memory_order_seq_cst);
    return ring_.wants_room.load() && ring_.wants_room.exchange(false);
  }

 private:
  const RingMemory::Slot& next_slot() const {
    return ring_.slots[read_.load(std::memory_order_relaxed) % RingMemory::slot_count];
  }

  RingMemory& ring_;
  std::atomic<std::uint32_t> read_{0};
};

}  // namespace verbena::node
