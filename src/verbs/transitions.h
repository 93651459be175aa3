#pragma once

// The rules of ibv_modify_qp.

#include <infiniband/verbs.h>

#include "base/result.h"

namespace verbena::verbs {

/// Checks the move from `current`, the attribute mask, and each value that the mask names, except
/// for the address vectors.
Result<> check_modification(ibv_qp_type type, ibv_qp_state current, const ibv_qp_attr& wanted,
                            int mask);

/// Copies the attributes that the mask names, except the state.
void copy_attributes(const ibv_qp_attr& from, int mask, ibv_qp_attr& to);

constexpr std::uint32_t mtu_bytes(ibv_mtu mtu) { return 128U << mtu; }

}  // namespace verbena::verbs
