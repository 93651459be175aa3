#pragma once

#include <infiniband/verbs.h>

#include "base/mutex.h"
#include "base/result.h"
#include "verbs/users.h"
#include "wire/ids.h"

namespace verbena::verbs {

struct Window;

inline constexpr unsigned remote_access =
    IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;

/// The memory behind a key. It does not change while it is in the KeyTable.
struct Region {
  const Domain* domain = nullptr;
  std::uint8_t* memory = nullptr;
  /// The address by which work requests name the first byte.
  std::uint64_t iova = 0;
  std::uint64_t length = 0;
  unsigned access = 0;
  std::uint32_t key = 0;
  /// For a memory region: counts the windows that are bound to it.
  Shared* windows = nullptr;
  /// For a memory window.
  Window* window = nullptr;

  std::uint8_t* at(std::uint64_t address) const {
    return reinterpret_cast<std::uint8_t*>(reinterpret_cast<std::uintptr_t>(memory) + address -
                                           iova);
  }
  /// It is a memory region whose pages were checked once and for all.
  bool is_plain() const { return window == nullptr && (access & IBV_ACCESS_ON_DEMAND) == 0; }
};

/// The rules of ibv_reg_mr that do not depend on the process's mappings.
Result<> check_region(const Region& region);

/// A memory window: a key that work requests point at part of a region, and take away again.
struct Window {
  /// What stands in the KeyTable.
  Region anchor;
  ibv_mw_type type = IBV_MW_TYPE_1;

  Mutex mutex;
  Region view;
  bool bound = false;
  /// The only QP through which a type 2 window can be reached.
  Qpn qp{};
  Use<Shared> region;
};

/// What a work request asks of a window.
struct Binding {
  std::uint64_t address, length;
  std::uint32_t window_key, region_key;
  unsigned access;
};

}  // namespace verbena::verbs
