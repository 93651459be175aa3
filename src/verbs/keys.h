#pragma once

#include <infiniband/verbs.h>

#include <atomic>

#include <string>

#include "base/mutex.h"
#include "base/random.h"
#include "base/result.h"
#include "verbs/limits.h"
#include "verbs/payload.h"
#include "verbs/region.h"
#include "verbs/zeroed_array.h"

namespace verbena::verbs {

/// What a work request wants of the memory behind a key.
struct Reach {
  std::uint32_t key;
  std::uint64_t address, length;
  /// IBV_ACCESS flags. Local reading needs none.
  unsigned access;
  /// The QP that a remote request came through.
  Qpn qp{};
};

/// Maps keys to regions. Look-ups take no lock, so the owner of a region that it has removed must
/// wait for those under way before freeing it.
class KeyTable {
 public:
  /// Tells whether memory is mapped, for regions that are paged on demand.
  using Probe = bool (*)(const void* start, std::size_t length, bool writable);

  KeyTable(Random random, Probe probe);

  /// Gives the region its key, which serves as both lkey and rkey.
  Result<> add(Region& region);
  /// Takes the region out of the table, but keeps its key for `restore` or `release`.
  void remove(const Region& region) { slots_[slot_of(region.key)].store(nullptr); }
  void restore(const Region& region) { slots_[slot_of(region.key)].store(&region); }
  void release(const Region& region);

  /// Null unless the key is in this domain and allows all of it. For a window, the result lasts
  /// until this thread's next look-up.
  const Region* find(const Domain& domain, const Reach& reach) const {
    const Region* region = region_of(reach.key);
    if (region != nullptr && !region->is_plain()) [[unlikely]]
      return find_unusual(*region, domain, reach);
    return refusal(region, domain, reach) == Refusal::none ? region : nullptr;
  }
  /// Why `find` gave null, as in "ends 8 bytes past region 0x1a2b".
  std::string explain(const Domain& domain, const Reach& reach) const;

  /// These carry out work requests, and trace why if they fail.
  bool bind(const Domain& domain, Qpn qp, std::uint32_t new_key, const Binding& binding) const;
  bool invalidate(const Domain& domain, Qpn qp, std::uint32_t key) const;

  /// Adds `length` bytes of a scatter list, from `offset` on, to `out`. False for a bad entry.
  bool gather(const Domain& domain, std::span<const ibv_sge> list, std::uint64_t offset,
              std::uint64_t length, unsigned access, Payload& out) const {
    for (const ibv_sge& entry : list) {
      if (length == 0) break;
      if (offset >= entry.length) {
        offset -= entry.length;
        continue;
      }
      const Reach reach{entry.lkey, entry.addr + offset, std::min(entry.length - offset, length),
                        access};
      const Region* region = find(domain, reach);
      if (region == nullptr) [[unlikely]] {
        trace_bad_entry(domain, reach);
        return false;
      }
      out.add(region->at(reach.address), reach.length);
      length -= reach.length;
      offset = 0;
    }
    return true;
  }

 private:
  enum class Refusal { none, unknown_key, other_domain, no_right, starts_before, ends_past };

  static Refusal refusal(const Region* region, const Domain& domain, const Reach& reach) {
    if (region == nullptr || region->key != reach.key) return Refusal::unknown_key;
    if (region->domain != &domain) return Refusal::other_domain;
    if ((region->access & reach.access) != reach.access) return Refusal::no_right;
    if (reach.address < region->iova) return Refusal::starts_before;
    if (reach.length > region->length ||
        reach.address - region->iova > region->length - reach.length) {
      return Refusal::ends_past;
    }
    return Refusal::none;
  }

  // A key is a scrambled slot number between 4 and 8 random bits, so a peer cannot guess one, and
  // a stale key rarely names the slot's next region.
  std::uint32_t slot_of(std::uint32_t key) const {
    return ((key >> 8) * unscramble_ + offset_) % limits::regions;
  }
  const Region* region_of(std::uint32_t key) const {
    return slots_[slot_of(key)].load(std::memory_order_acquire);
  }
  const Region* find_unusual(const Region& found, const Domain& domain, const Reach& reach) const;
  static const Region* view_of(Window& window, const Reach& reach);
  Window* window_of(const Domain& domain, std::uint32_t key) const;
  [[gnu::cold]] void trace_bad_entry(const Domain& domain, const Reach& reach) const;

  ZeroedArray<std::atomic<const Region*>> slots_;
  Probe probe_;
  std::uint32_t scramble_, unscramble_, offset_;

  alignas(64) Mutex mutex_;
  Random random_;
  std::uint32_t slots_used_ = 0;
  /// A list of the free slots, the one that has been free longest first. Freeing allocates nothing.
  ZeroedArray<std::uint32_t> next_free_;
  std::uint32_t first_free_ = 0, last_free_ = 0, free_count_ = 0;
};

}  // namespace verbena::verbs
