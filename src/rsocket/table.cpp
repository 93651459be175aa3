#include "rsocket/table.h"

namespace verbena::rsocket {

int Table::add(std::shared_ptr<Descriptor> descriptor) {
  const int number = descriptor->number();
  Shard& shard = shards_[number % shard_count];
  const std::size_t index = number / shard_count;
  const std::lock_guard lock{shard.mutex};
  if (index >= shard.entries.size()) shard.entries.resize(index + 1);
  shard.entries[index] = std::move(descriptor);
  return number;
}

std::shared_ptr<Descriptor> Table::with_entry(int number, auto action) {
  if (number < 0) return nullptr;
  Shard& shard = shards_[number % shard_count];
  const std::size_t index = number / shard_count;
  const std::lock_guard lock{shard.mutex};
  return index < shard.entries.size() ? action(shard.entries[index]) : nullptr;
}

std::shared_ptr<Descriptor> Table::find(int number) {
  return with_entry(number, [](auto& entry) { return entry; });
}

bool Table::remove(const Descriptor& descriptor) {
  return with_entry(descriptor.number(), [&](auto& entry) {
           return entry.get() == &descriptor ? std::move(entry) : nullptr;
         }) != nullptr;
}

std::vector<std::shared_ptr<Descriptor>> Table::all() {
  std::vector<std::shared_ptr<Descriptor>> open;
  for (Shard& shard : shards_) {
    const std::lock_guard lock{shard.mutex};
    for (const auto& entry : shard.entries) {
      if (entry) open.push_back(entry);
    }
  }
  return open;
}

}  // namespace verbena::rsocket
