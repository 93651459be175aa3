#include "node/groups.h"

#include <algorithm>
#include <bit>
#include <span>

namespace verbena::node {
namespace {

std::uint64_t digest_of(const Gid& group) {
  const auto mix = [](std::uint64_t x) {
    x *= 0x9e37'79b9'7f4a'7c15;
    return x ^ x >> 32;
  };
  const auto halves = std::bit_cast<std::array<std::uint64_t, 2>>(group.bytes);
  return std::max<std::uint64_t>(mix(mix(mix(halves[0]) ^ halves[1])), 1);
}

auto used_part(Groups::Shared::List& list) {
  return std::span{list.digests.data(), std::min(list.length.load(), Groups::groups_per_member)};
}

std::optional<std::size_t> place_of(std::uint64_t digest, Groups::Shared::List& list) {
  const auto digests = used_part(list);
  const auto found = std::find(digests.begin(), digests.end(), digest);
  if (found == digests.end()) return std::nullopt;
  return found - digests.begin();
}

}  // namespace

Groups::Groups(Shared& shared, const Roster& roster)
    : shared_(shared), roster_(roster), slot_(roster.self().slot()) {
  shared_.lists[slot_].length = 0;
}

Result<> Groups::join(const Gid& group) {
  Shared::List& ours = shared_.lists[slot_];
  const std::uint64_t digest = digest_of(group);
  auto place = place_of(digest, ours);
  if (!place) place = place_of(0, ours);
  if (!place) {
    if (joins_.size() == groups_per_member)
      return fail(ENOMEM, "a process can be in at most {} multicast groups", groups_per_member);
    place = joins_.size();
    joins_.push_back(0);
  }
  ++joins_[*place];
  ours.digests[*place] = digest;
  ours.length = joins_.size();
  bits_for(digest)[slot_ / 64] |= std::uint64_t{1} << slot_ % 64;
  return {};
}

void Groups::leave(const Gid& group) {
  Shared::List& ours = shared_.lists[slot_];
  const std::uint64_t digest = digest_of(group);
  const auto place = place_of(digest, ours);
  if (!place || --joins_[*place] > 0) return;
  ours.digests[*place] = 0;
  const auto shares_the_bit = [&](std::uint64_t other) {
    return other != 0 && &bits_for(other) == &bits_for(digest);
  };
  if (std::ranges::none_of(used_part(ours), shares_the_bit))
    bits_for(digest)[slot_ / 64] &= ~(std::uint64_t{1} << slot_ % 64);
}

Members Groups::members_of(const Gid& group) const {
  const std::uint64_t digest = digest_of(group);
  Members members;
  for (unsigned base = 0; base < slot_count; base += 64) {
    for (std::uint64_t bits = bits_for(digest)[base / 64]; bits != 0; bits &= bits - 1) {
      const unsigned slot = base + std::countr_zero(bits);
      const Member member = roster_.member_in(slot);
      if (member && place_of(digest, shared_.lists[slot])) members.push_back(member);
    }
  }
  return members;
}

}  // namespace verbena::node
