#include "node/ledger.h"

#include <span>

namespace verbena::node {

namespace {

struct LedgerPages {
  struct Entry {
    std::atomic<bool> in_use;
    cm::Record record;
  };
  std::atomic<bool> owes_ack;
  Ledger::OwedAck ack;
  std::atomic<std::uint32_t> ever_used;
  /// One spare, since a record is replaced by writing the new one first.
  std::array<Entry, cm::Config{}.max_connections + 1> entries;
};

}  // namespace

Result<SharedMemory> Ledger::create_memory() {
  return SharedMemory::create("verbena-ledger", sizeof(LedgerPages));
}

void Ledger::write(const cm::Record& record) {
  const std::lock_guard lock{mutex_};
  auto& pages = memory_.as<LedgerPages>();
  if (vacant_.empty()) {
    if (pages.ever_used == pages.entries.size()) return;
    vacant_.push_back(pages.ever_used++);
  }
  const std::uint32_t entry = vacant_.back();
  vacant_.pop_back();
  pages.entries[entry].record = record;
  pages.entries[entry].in_use.store(true, std::memory_order_release);
  const auto [place, is_new] = entries_.try_emplace(record.local_id, entry);
  if (!is_new) vacate(std::exchange(place->second, entry));
}

void Ledger::erase(cm::CommId local_id) {
  const std::lock_guard lock{mutex_};
  const auto place = entries_.find(local_id);
  if (place == entries_.end()) return;
  vacate(place->second);
  entries_.erase(place);
}

void Ledger::vacate(std::uint32_t entry) {
  memory_.as<LedgerPages>().entries[entry].in_use = false;
  vacant_.push_back(entry);
}

std::vector<cm::Record> Ledger::records() const {
  const std::lock_guard lock{mutex_};
  const auto& pages = memory_.as<LedgerPages>();
  const std::size_t used = std::min<std::size_t>(pages.ever_used, pages.entries.size());
  std::vector<cm::Record> found;
  for (const auto& [in_use, record] : std::span{pages.entries}.first(used))
    if (in_use) found.push_back(record);
  return found;
}

bool Ledger::was_used() const {
  const auto& pages = memory_.as<LedgerPages>();
  return pages.ever_used != 0 || pages.owes_ack;
}

void Ledger::owe(const OwedAck& ack) {
  auto& pages = memory_.as<LedgerPages>();
  pages.ack = ack;
  pages.owes_ack.store(true, std::memory_order_release);
}

void Ledger::settle() { memory_.as<LedgerPages>().owes_ack = false; }

std::optional<Ledger::OwedAck> Ledger::owed_ack() const {
  const auto& pages = memory_.as<LedgerPages>();
  return pages.owes_ack ? std::optional{pages.ack} : std::nullopt;
}

Result<SharedMemory> Ledger::adopt_memory(Fd descriptor) {
  return SharedMemory::adopt(std::move(descriptor), sizeof(LedgerPages));
}

}  // namespace verbena::node
