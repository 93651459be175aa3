#include "engine/qp_table.h"

#include <algorithm>

namespace verbena::engine {

Qpn QpTable::number_at(std::size_t index) const {
  return static_cast<Qpn>(owned_[index / node::qpns_per_block].number * node::qpns_per_block +
                          index % node::qpns_per_block);
}

Result<> QpTable::add_block() {
  // Everything that can run out of memory comes before the first change.
  auto places = verbs::make_zeroed<Place>(node::qpns_per_block);
  owned_.reserve(owned_.size() + 1);
  reserved_.reserve((owned_.size() + 1) * node::qpns_per_block);
  const unsigned number = owned_.empty() ? node_.self().slot() : TRY(node_.claim_block());
  owned_.push_back({number, std::move(places)});
  reserved_.resize(owned_.size() * node::qpns_per_block);
  blocks_[number] = owned_.back().places.get();
  return {};
}

Result<Qpn> QpTable::reserve() {
  const std::lock_guard lock{mutex_};
  if (count_ == verbs::limits::queue_pairs) {
    return fail(ENOMEM, "the limit of {} QPs is reached; destroy those that are not in use",
                verbs::limits::queue_pairs);
  }
  // An eighth stays free, which keeps the search short and numbers from coming round at once.
  if (count_ >= reserved_.size() / 8 * 7) TRY(add_block());
  do {
    cursor_ = (cursor_ + 1) % reserved_.size();
  } while (reserved_[cursor_]);
  reserved_[cursor_] = true;
  ++count_;
  return number_at(cursor_);
}

void QpTable::release(Qpn number) {
  const std::lock_guard lock{mutex_};
  place_of(number)->store(nullptr);
  const auto block = std::ranges::find(owned_, node::block_of(number), &Block::number);
  reserved_[(block - owned_.begin()) * node::qpns_per_block + raw(number) % node::qpns_per_block] =
      false;
  --count_;
}

std::vector<Qpn> QpTable::numbers() {
  const std::lock_guard lock{mutex_};
  std::vector<Qpn> numbers;
  numbers.reserve(count_);
  for (std::size_t index = 0; numbers.size() < count_; ++index) {
    if (reserved_[index]) numbers.push_back(number_at(index));
  }
  return numbers;
}

}  // namespace verbena::engine
