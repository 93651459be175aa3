#include "ibverbs/inventory.h"

namespace verbena::ibverbs {

Owned::Owned(Inventory& inventory, Kind kind) : inventory_(inventory), kind_(kind) {
  const std::lock_guard lock{inventory_.mutex_};
  inventory_.list_of(kind_).push_back(*this);
}

Owned::~Owned() {
  const std::lock_guard lock{inventory_.mutex_};
  inventory_.list_of(kind_).erase(Inventory::List::s_iterator_to(*this));
}

void Inventory::destroy_all() {
  for (List& list : lists_) {
    while (!list.empty()) delete &list.front();
  }
}

}  // namespace verbena::ibverbs
