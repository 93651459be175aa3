#include "verbs/send_queue.h"

#include <endian.h>

#include <cstring>

#include "verbs/limits.h"
#include "verbs/names.h"

namespace verbena::verbs {
namespace {

// The scatter list and inline data share their place in a request.
std::size_t data_bytes(const ibv_qp_cap& cap) {
  const std::size_t entries = (cap.max_inline_data + sizeof(ibv_sge) - 1) / sizeof(ibv_sge);
  return std::max<std::size_t>({entries, cap.max_send_sge, 1}) * sizeof(ibv_sge);
}

bool supports(ibv_qp_type type, ibv_wr_opcode opcode) {
  switch (opcode) {
    case IBV_WR_SEND:
    case IBV_WR_SEND_WITH_IMM: return true;
    case IBV_WR_RDMA_WRITE:
    case IBV_WR_RDMA_WRITE_WITH_IMM: return type != IBV_QPT_UD;
    case IBV_WR_RDMA_READ:
    case IBV_WR_ATOMIC_CMP_AND_SWP:
    case IBV_WR_ATOMIC_FETCH_AND_ADD: return type == IBV_QPT_RC;
    default: return false;
  }
}

ibv_wc_opcode completion_opcode(unsigned opcode) {
  switch (opcode) {
    case IBV_WR_RDMA_WRITE:
    case IBV_WR_RDMA_WRITE_WITH_IMM: return IBV_WC_RDMA_WRITE;
    case IBV_WR_RDMA_READ: return IBV_WC_RDMA_READ;
    case IBV_WR_ATOMIC_CMP_AND_SWP: return IBV_WC_COMP_SWAP;
    case IBV_WR_ATOMIC_FETCH_AND_ADD: return IBV_WC_FETCH_ADD;
    default: return IBV_WC_SEND;
  }
}

}  // namespace

SendQueue::SendQueue(const ibv_qp_init_attr& init, CompletionQueue& completions)
    : WorkQueue(init.cap.max_send_wr,
                data_bytes(init.cap) + (init.qp_type == IBV_QPT_UD ? sizeof(Destination) : 0)),
      completions_(&completions),
      reaped_(new Reaped),
      type_(init.qp_type),
      data_bytes_(data_bytes(init.cap)),
      max_entries_(std::max(init.cap.max_send_sge, 1U)),
      signal_all_(init.sq_sig_all != 0) {}

Result<> SendQueue::check(const ibv_send_wr& request) const {
  if (!supports(type_, request.opcode)) {
    return fail(EINVAL, "a {} QP does not take opcode {}", name_of(type_), raw(request.opcode));
  }
  if (static_cast<unsigned>(request.num_sge) > max_entries_) {
    return fail(EINVAL, "num_sge is {}, but the QP was created for {}", request.num_sge,
                max_entries_);
  }
  if (request.num_sge != 0 && request.sg_list == nullptr) return fail(EINVAL, "sg_list is null");
  if (type_ == IBV_QPT_UD && request.wr.ud.ah == nullptr) return fail(EINVAL, "wr.ud.ah is null");
  if (slots_in_use() < depth()) return {};
  return fail(ENOMEM,
              "the send queue is full, at {} requests; a slot is freed only when a signalled "
              "completion at or after it is polled",
              depth());
}

Result<> SendQueue::post(const ibv_send_wr& request) {
  TRY(check(request));
  const std::span<const ibv_sge> entries{request.sg_list, static_cast<unsigned>(request.num_sge)};
  std::uint64_t length = 0;
  for (const ibv_sge& entry : entries) length += entry.length;

  SendWork& work = vacancy();
  work.id = request.wr_id;
  work.opcode = request.opcode;
  work.flags = request.send_flags | (signal_all_ ? IBV_SEND_SIGNALED : 0);
  work.immediate = be32toh(request.imm_data);
  // A length past the limit has to stay there, to fail when the request starts.
  work.length = std::min<std::uint64_t>(length, UINT32_MAX);
  work.entry_count = entries.size();
  if (work.fetches()) work.flags &= ~IBV_SEND_INLINE;

  if (type_ == IBV_QPT_UD) {
    destination_of(work) = {static_cast<const AddressHandle*>(request.wr.ud.ah)->route,
                            Qpn{request.wr.ud.remote_qpn & raw(multicast_qpn)},
                            request.wr.ud.remote_qkey};
  } else if (work.is_atomic()) {
    const auto& atomic = request.wr.atomic;
    const bool swaps = request.opcode == IBV_WR_ATOMIC_CMP_AND_SWP;
    work.remote_address = atomic.remote_addr;
    work.rkey = atomic.rkey;
    work.compare = swaps ? atomic.compare_add : 0;
    work.swap_or_add = swaps ? atomic.swap : atomic.compare_add;
  } else {
    work.remote_address = request.wr.rdma.remote_addr;
    work.rkey = request.wr.rdma.rkey;
  }

  if (!work.is_inline()) {
    for (ibv_sge* out = work.entries().data(); const ibv_sge& entry : entries) *out++ = entry;
  } else if (length > max_inline()) {
    return fail(EINVAL, "{} bytes of inline data, but the QP was created for {}", length,
                max_inline());
  } else {
    for (std::uint8_t* out = work.extra(); const ibv_sge& entry : entries) {
      if (entry.length == 0) continue;
      if (entry.addr == 0) return fail(EINVAL, "the address of the inline data is null");
      std::memcpy(out, reinterpret_cast<const void*>(entry.addr), entry.length);
      out += entry.length;
    }
  }
  push();
  return {};
}

bool SendQueue::complete(ibv_wc_status status, Qpn qpn) {
  const SendWork& work = front();
  pop();
  if (status == IBV_WC_SUCCESS && (work.flags & IBV_SEND_SIGNALED) == 0) return true;
  const bool immediate =
      work.opcode == IBV_WR_SEND_WITH_IMM || work.opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
  return completions_->push_send({.wr_id = work.id,
                                  .status = status,
                                  .opcode = completion_opcode(work.opcode),
                                  .byte_len = status == IBV_WC_SUCCESS ? work.length : 0,
                                  .qp_num = raw(qpn),
                                  .wc_flags = immediate ? unsigned{IBV_WC_WITH_IMM} : 0},
                                 *reaped_, head());
}

void SendQueue::reset() {
  completions_->release(std::exchange(reaped_, new Reaped));
  clear();
}

}  // namespace verbena::verbs
