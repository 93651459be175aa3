// The part of KeyTable that binds, reads and invalidates memory windows.

#include "base/trace.h"
#include "verbs/keys.h"

namespace verbena::verbs {
namespace {

bool refuse_window(std::uint32_t key, std::string_view why) {
  VERBENA_TRACE(trace::Topic::completion, "memory window {:#x}: {}", key, why);
  return false;
}

}  // namespace

// Another thread may bind the window anew at any time, so the caller gets a copy.
const Region* KeyTable::view_of(Window& window, const Reach& reach) {
  static thread_local Region copy;
  const std::lock_guard lock{window.mutex};
  const bool right_qp = window.type == IBV_MW_TYPE_1 || window.qp == reach.qp;
  if (!window.bound || !right_qp || (reach.access & remote_access) == 0) return nullptr;
  copy = window.view;
  return &copy;
}

Window* KeyTable::window_of(const Domain& domain, std::uint32_t key) const {
  const Region* anchor = region_of(key);
  const bool found = anchor != nullptr && anchor->key >> 8 == key >> 8 && anchor->domain == &domain;
  return found ? anchor->window : nullptr;
}

bool KeyTable::bind(const Domain& domain, Qpn qp, std::uint32_t new_key,
                    const Binding& binding) const {
  const std::uint32_t key = binding.window_key;
  Window* window = window_of(domain, key);
  if (window == nullptr) return refuse_window(key, "it is not in the QP's protection domain");
  const bool zero_based = (binding.access & IBV_ACCESS_ZERO_BASED) != 0;
  const bool type_1 = window->type == IBV_MW_TYPE_1;
  if (type_1 && zero_based) return refuse_window(key, "type 1 cannot be zero-based");
  if (!type_1 && binding.length == 0) return refuse_window(key, "type 2 cannot be empty");

  const Region* region = nullptr;
  if (binding.length != 0) {
    const bool writes =
        (binding.access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) != 0;
    const Reach wanted{binding.region_key, binding.address, binding.length,
                       IBV_ACCESS_MW_BIND | (writes ? unsigned{IBV_ACCESS_LOCAL_WRITE} : 0)};
    region = find(domain, wanted);
    if (region == nullptr) return refuse_window(key, "the bind " + explain(domain, wanted));
  }

  const std::lock_guard lock{window->mutex};
  if (!type_1 && window->bound) return refuse_window(key, "it must be invalidated first");
  window->bound = region != nullptr;
  window->qp = qp;
  window->region = Use{region != nullptr ? region->windows : nullptr};
  if (region == nullptr) return true;
  window->view = {
      .domain = &domain,
      .memory = region->at(binding.address),
      .iova = zero_based ? 0 : binding.address,
      .length = binding.length,
      .access = (binding.access & remote_access) | (region->access & IBV_ACCESS_ON_DEMAND),
      .key = (key & ~0xffU) | (new_key & 0xff),
      .window = window};
  return true;
}

bool KeyTable::invalidate(const Domain& domain, Qpn qp, std::uint32_t key) const {
  Window* window = window_of(domain, key);
  if (window == nullptr || window->type == IBV_MW_TYPE_1) {
    return refuse_window(key, "only a type 2 window in the QP's domain can be invalidated");
  }
  const std::lock_guard lock{window->mutex};
  if (window->bound && (window->view.key != key || window->qp != qp)) {
    return refuse_window(key, "it is bound with another key, or through another QP");
  }
  window->bound = false;
  window->region = {};
  return true;
}

}  // namespace verbena::verbs
