#include "rsocket/flow.h"

#include <atomic>

namespace verbena::rsocket {
namespace {

/// Data leaves this much of the send queue and buffer, so that it never holds up a grant.
constexpr Receipt kept_for_grants{.bytes = 2 * SendSpace::alignment, .entries = 4};

/// Small enough for the peer to copy one piece out while the next is on its way.
constexpr std::uint32_t largest_write = 32 << 10;

}  // namespace

void SendSpace::take(Write& write, std::uint32_t entries, bool must_report) {
  const std::uint32_t bytes = (write.target.length + alignment - 1) / alignment * alignment;
  write.staged_at = next_;
  next_ = next_ + bytes == total_.bytes ? 0 : next_ + bytes;
  free_ = {free_.bytes - bytes, free_.entries - entries};
  unreported_ = {unreported_.bytes + bytes, unreported_.entries + entries};
  if (must_report || unreported_.entries >= total_.entries / 4 ||
      unreported_.bytes >= total_.bytes / 4)
    write.receipt = std::exchange(unreported_, {});
}

void SendSpace::give_back(Receipt receipt) {
  free_ = {free_.bytes + receipt.bytes, free_.entries + receipt.entries};
}

Flow::Flow(const Local& local)
    : local_(local), space_(local.send_entries, local.send_bytes), offered_(half()) {}

Hello Flow::hello() const {
  return {.credits = local_.credits,
          .mapping_count_code = wire::rsocket::mapping_count_code(local_.mappings.size()),
          .tables = {reinterpret_cast<std::uintptr_t>(local_.offers.data()), local_.tables_key,
                     offer_slots},
          .first_buffer = {local_.ring.address, local_.ring.key, half()}};
}

Result<> Flow::start(const Hello& peer) {
  if (peer.version != wire::rsocket::protocol_version)
    return fail(EOPNOTSUPP, "the peer is not an rsocket of version 1: it says {}", peer.version);
  if (peer.credits == 0 || peer.first_buffer.length == 0 || peer.tables.length < offer_slots) {
    return fail(EPROTO, "the peer offers {} credits, {} bytes and {} slots for further buffers",
                peer.credits, peer.first_buffer.length, peer.tables.length);
  }
  peer_tables_ = peer.tables;
  if (peer.has_mappings)
    peer_mapping_slots_ = wire::rsocket::mapping_count(peer.mapping_count_code);
  swap_bytes_ = peer.big_endian != wire::rsocket::host_is_big_endian;
  target_ = peer.first_buffer;
  limit_ = peer.credits;
  return {};
}

Result<> Flow::received(Notice notice) {
  switch (notice.kind) {
    case Notice::Kind::data:
      if (notice.value > offered_ - arrived_) {
        return fail(EPROTO, "the peer claims to have written {} bytes where {} were on offer",
                    notice.value, offered_ - arrived_);
      }
      arrived_ += notice.value;
      ++counted_;
      break;
    case Notice::Kind::mapping: ++counted_; break;
    case Notice::Kind::grant:
      limit_ = notice.value;
      offer_expected_ = true;
      take_next_offer();
      break;
    case Notice::Kind::control:
      peer_closed_ |= notice.value == Notice::disconnect;
      peer_finished_ |= peer_closed_ || notice.value == Notice::shutdown;
      break;
    default: return fail(EPROTO, "the peer sent a notice of unknown kind {}", raw(notice.kind));
  }
  return {};
}

void Flow::take_next_offer() {
  if (target_.length != 0 || !offer_expected_) return;
  Region& slot = local_.offers[next_slot_];
  // The length is the last part to be written.
  const std::uint32_t length = std::atomic_ref{slot.length}.load(std::memory_order_acquire);
  offer_expected_ = length != 0;
  if (length == 0) return;
  target_ = {slot.address, slot.key, length};
  slot.length = 0;
  next_slot_ = (next_slot_ + 1) % offer_slots;
}

bool Flow::has_room() const {
  return space_.entries() >= kept_for_grants.entries + notice_entries() &&
         space_.bytes() > kept_for_grants.bytes;
}

std::uint32_t Flow::fitting(std::size_t length) const {
  return std::min<std::size_t>(
      {length, largest_write, space_.adjoining_bytes(), space_.bytes() - kept_for_grants.bytes});
}

Write Flow::write(Region target, std::optional<Notice> notice, bool must_report) {
  Write write{.target = target, .notice = notice};
  space_.take(write, notice && target.length != 0 ? notice_entries() : 1, must_report);
  return write;
}

template <class Entry>
Write Flow::table_write(std::uint64_t address, const Entry& entry, std::optional<Notice> notice,
                        MutableBytes staging) {
  const Write result = write({address, peer_tables_.key, sizeof entry}, notice);
  const Entry as_read = swap_bytes_ ? entry.byte_swapped() : entry;
  std::memcpy(&staging[result.staged_at], &as_read, sizeof as_read);
  return result;
}

std::optional<Write> Flow::data(std::size_t length) {
  if (!writable()) return std::nullopt;
  const Region piece{target_.address, target_.key, std::min(fitting(length), target_.length)};
  target_.address += piece.length;
  target_.length -= piece.length;
  take_next_offer();
  ++sent_;
  return write(piece, Notice{Notice::Kind::data, piece.length});
}

Result<std::optional<Write>> Flow::mapped_data(std::uint64_t offset, std::size_t length) {
  for (const auto [start, region] : local_.mappings) {
    if (offset < start || offset - start >= region.length) continue;
    if (!has_room()) return std::nullopt;
    const std::uint32_t skipped = offset - start;
    return write(
        {region.address + skipped, region.key, std::min(fitting(length), region.length - skipped)},
        std::nullopt);
  }
  return fail(EINVAL, "the peer has mapped nothing at offset {:#x}", offset);
}

std::optional<Write> Flow::probe() {
  if (!has_room()) return std::nullopt;
  return write({peer_tables_.address, peer_tables_.key, 0}, std::nullopt, true);
}

std::optional<Write> Flow::mapping(std::uint32_t slot, Mapping entry, MutableBytes staging) {
  if (!has_room()) return std::nullopt;
  // No notice follows. rdma-core ignores it, and never returns the credit that it would cost.
  return table_write(
      peer_tables_.address + peer_tables_.length * sizeof(Region) + slot * sizeof(Mapping), entry,
      std::nullopt, staging);
}

std::optional<Write> Flow::due(MutableBytes staging) {
  if (space_.entries() < notice_entries() || space_.bytes() == 0) return std::nullopt;
  const Region nothing{peer_tables_.address, peer_tables_.key, 0};
  if (ending_)
    return write(nothing, Notice{Notice::Kind::control, *std::exchange(ending_, {})}, true);
  if (peer_finished_) return std::nullopt;

  // The second half waits for the first data, since on iWARP the accepting side may not speak
  // first.
  const bool half_is_free = arrived_ != 0 && offered_ - consumed_ <= half();
  const std::uint16_t used = counted_ - counted_at_grant_;
  if (!half_is_free && used < (local_.credits + 1) / 2) return std::nullopt;

  counted_at_grant_ = counted_;
  const Notice grant{Notice::Kind::grant, static_cast<std::uint16_t>(counted_ + local_.credits)};
  if (!half_is_free) return write(nothing, grant);
  const std::uint64_t number = offered_ / half();
  offered_ += half();
  return table_write(peer_tables_.address + number % peer_tables_.length * sizeof(Region),
                     Region{local_.ring.address + number % 2 * half(), local_.ring.key, half()},
                     grant, staging);
}

}  // namespace verbena::rsocket
