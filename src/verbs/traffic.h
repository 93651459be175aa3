#pragma once

#include <infiniband/verbs.h>

#include <cstdint>

namespace verbena::verbs {

/// What a QP has done since it was created. The QP's lock guards it.
struct Traffic {
  /// Payload bytes, by the way that they moved: a read sends from the QP that answers it.
  std::uint64_t sent = 0, received = 0;
  /// The parts of those that moved by direct access, which the peer's QP never saw.
  std::uint64_t sent_directly = 0, received_directly = 0;
  /// Packets that were sent again.
  std::uint64_t retries = 0;
  /// Failed work requests that were not merely flushed, and requests of the peer that were refused.
  std::uint32_t errors = 0;
  ibv_wc_status last_error = IBV_WC_SUCCESS;

  void count_error(ibv_wc_status status) {
    ++errors;
    last_error = status;
  }
};

}  // namespace verbena::verbs
