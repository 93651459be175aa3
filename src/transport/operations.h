#pragma once

// Which opcode each packet of a message has.

#include <infiniband/verbs.h>

#include "wire/opcode.h"

namespace verbena::transport {

/// For a send or an RDMA write.
constexpr wire::Operation request_operation(unsigned work_opcode, bool first, bool last) {
  using enum wire::Operation;
  if (last && work_opcode == IBV_WR_SEND_WITH_INV)
    return first ? send_only_invalidate : send_last_invalidate;
  const bool write = work_opcode == IBV_WR_RDMA_WRITE || work_opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
  const bool immediate =
      work_opcode == IBV_WR_SEND_WITH_IMM || work_opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
  // Writes are numbered like sends, and each "with immediate" comes right after its plain form.
  const wire::Operation as_send =
      last ? (first ? send_only : send_last) : (first ? send_first : send_middle);
  return static_cast<wire::Operation>(raw(as_send) + (write ? raw(write_first) : 0) +
                                      (last && immediate ? 1 : 0));
}
static_assert(request_operation(IBV_WR_RDMA_WRITE_WITH_IMM, false, true) ==
              wire::Operation::write_last_immediate);

constexpr wire::Operation read_response_operation(bool first, bool last) {
  using enum wire::Operation;
  if (last) return first ? read_response_only : read_response_last;
  return first ? read_response_first : read_response_middle;
}

}  // namespace verbena::transport
