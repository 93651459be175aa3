#include "verbs/keys.h"

#include "base/trace.h"
#include "verbs/names.h"

namespace verbena::verbs {
namespace {

// The multiplicative inverse of an odd number modulo 2^32, by Newton's method.
std::uint32_t inverse_of(std::uint32_t odd) {
  std::uint32_t inverse = odd;
  for (int i = 0; i < 4; ++i) inverse *= 2 - odd * inverse;
  return inverse;
}

}  // namespace

Result<> check_region(const Region& region) {
  constexpr unsigned supported = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
                                 IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC |
                                 IBV_ACCESS_MW_BIND | IBV_ACCESS_ZERO_BASED | IBV_ACCESS_HUGETLB |
                                 IBV_ACCESS_ON_DEMAND;
  const unsigned unknown = region.access & ~supported & ~unsigned{IBV_ACCESS_OPTIONAL_RANGE};
  if (unknown != 0) return fail(EINVAL, "unknown access flags {:#x}", unknown);
  if ((region.access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) != 0 &&
      (region.access & IBV_ACCESS_LOCAL_WRITE) == 0) {
    return fail(EINVAL, "remote write and atomic access need IBV_ACCESS_LOCAL_WRITE too");
  }
  const auto start = reinterpret_cast<std::uintptr_t>(region.memory);
  if (start + region.length < start || region.iova + region.length < region.iova) {
    return fail(EINVAL, "a region of {} bytes wraps round the address space", region.length);
  }
  return {};
}

KeyTable::KeyTable(Random random, Probe probe)
    : slots_(make_zeroed<std::atomic<const Region*>>(limits::regions)),
      probe_(probe),
      scramble_(random.next() | 1),
      unscramble_(inverse_of(scramble_)),
      offset_(random.next()),
      random_(random),
      next_free_(make_zeroed<std::uint32_t>(limits::regions)) {}

Result<> KeyTable::add(Region& region) {
  // Slots rest for this many registrations, so that a key in flight finds its slot empty.
  constexpr std::size_t resting_slots = 512;
  const std::lock_guard lock{mutex_};
  std::uint32_t slot = slots_used_;
  if (slot < limits::regions && free_count_ < resting_slots) {
    ++slots_used_;
  } else if (free_count_ != 0) {
    slot = std::exchange(first_free_, next_free_[first_free_]);
    --free_count_;
  } else {
    return fail(ENOMEM,
                "the limit of {} memory regions is reached; deregister those that are not in use",
                limits::regions);
  }
  constexpr std::uint32_t slot_bits = (limits::regions - 1) << 8;
  do {
    region.key = ((slot - offset_) * scramble_ << 8 & slot_bits) | (random_.next() & ~slot_bits);
  } while (region.key == 0);
  slots_[slot].store(&region, std::memory_order_release);
  return {};
}

void KeyTable::release(const Region& region) {
  const std::lock_guard lock{mutex_};
  const std::uint32_t slot = slot_of(region.key);
  (free_count_++ == 0 ? first_free_ : next_free_[last_free_]) = slot;
  last_free_ = slot;
}

const Region* KeyTable::find_unusual(const Region& found, const Domain& domain,
                                     const Reach& reach) const {
  const Region* region = found.window != nullptr ? view_of(*found.window, reach) : &found;
  if (refusal(region, domain, reach) != Refusal::none) return nullptr;
  const bool writes = (reach.access & (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
                                       IBV_ACCESS_REMOTE_ATOMIC)) != 0;
  const bool mapped = (region->access & IBV_ACCESS_ON_DEMAND) == 0 || reach.length == 0 ||
                      probe_(region->at(reach.address), reach.length, writes);
  return mapped ? region : nullptr;
}

std::string KeyTable::explain(const Domain& domain, const Reach& reach) const {
  const Region* region = region_of(reach.key);
  if (region != nullptr && region->window != nullptr) region = view_of(*region->window, reach);
  switch (refusal(region, domain, reach)) {
    case Refusal::none: return fmt::format("touches unmapped memory in region {:#x}", reach.key);
    case Refusal::unknown_key: break;
    case Refusal::other_domain:
      return fmt::format("uses region {:#x}, which is in another protection domain", reach.key);
    case Refusal::no_right:
      return fmt::format("needs {}, which region {:#x} was registered without",
                         access_names(reach.access & ~region->access), reach.key);
    case Refusal::starts_before:
      return fmt::format("starts {} bytes before region {:#x}", region->iova - reach.address,
                         reach.key);
    case Refusal::ends_past:
      return fmt::format("ends {} bytes past region {:#x}",
                         reach.address + reach.length - region->iova - region->length, reach.key);
  }
  return fmt::format("uses key {:#x}, which is wrong, deregistered or invalidated", reach.key);
}

void KeyTable::trace_bad_entry(const Domain& domain, const Reach& reach) const {
  VERBENA_TRACE(trace::Topic::completion,
                "local protection error: a scatter entry {}; compare its lkey, addr and length "
                "with the region that was registered",
                explain(domain, reach));
}

}  // namespace verbena::verbs
