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

std::span<const ibv_sge> entries_of(const ibv_send_wr& request) {
  if (request.opcode == IBV_WR_BIND_MW || request.opcode == IBV_WR_LOCAL_INV) return {};
  return {request.sg_list, static_cast<unsigned>(request.num_sge)};
}

bool carries_inline(const ibv_send_wr& request) {
  return (request.send_flags & IBV_SEND_INLINE) != 0 &&
         !SendWork{.opcode = static_cast<std::uint8_t>(request.opcode)}.fetches();
}

Result<> check_inline(std::span<const ibv_sge> entries, std::uint32_t most) {
  std::uint64_t length = 0;
  for (const ibv_sge& entry : entries) {
    if (entry.addr == 0 && entry.length != 0)
      return fail(EINVAL, "the address of the inline data is null");
    length += entry.length;
  }
  if (length <= most) return {};
  return fail(EINVAL,
              "{} bytes of inline data, but the QP was created for {}; raise cap.max_inline_data, "
              "or leave out IBV_SEND_INLINE",
              length, most);
}

ibv_wc_opcode completion_opcode(unsigned opcode) {
  switch (opcode) {
    case IBV_WR_RDMA_WRITE:
    case IBV_WR_RDMA_WRITE_WITH_IMM: return IBV_WC_RDMA_WRITE;
    case IBV_WR_RDMA_READ: return IBV_WC_RDMA_READ;
    case IBV_WR_ATOMIC_CMP_AND_SWP: return IBV_WC_COMP_SWAP;
    case IBV_WR_ATOMIC_FETCH_AND_ADD: return IBV_WC_FETCH_ADD;
    case IBV_WR_BIND_MW: return IBV_WC_BIND_MW;
    case IBV_WR_LOCAL_INV: return IBV_WC_LOCAL_INV;
    default: return IBV_WC_SEND;
  }
}

}  // namespace

bool supports(ibv_qp_type type, ibv_wr_opcode opcode) {
  const bool reliable = type == IBV_QPT_RC || type == IBV_QPT_XRC_SEND;
  switch (opcode) {
    case IBV_WR_SEND:
    case IBV_WR_SEND_WITH_IMM: return reliable || type == IBV_QPT_UC || type == IBV_QPT_UD;
    case IBV_WR_RDMA_WRITE:
    case IBV_WR_RDMA_WRITE_WITH_IMM:
    case IBV_WR_BIND_MW:
    case IBV_WR_LOCAL_INV: return reliable || type == IBV_QPT_UC;
    case IBV_WR_SEND_WITH_INV:
    case IBV_WR_RDMA_READ:
    case IBV_WR_ATOMIC_CMP_AND_SWP:
    case IBV_WR_ATOMIC_FETCH_AND_ADD: return reliable;
    default: return false;
  }
}

SendQueue::SendQueue(const ibv_qp_init_attr& init, CompletionQueue& completions)
    : WorkQueue(init.cap.max_send_wr,
                data_bytes(init.cap) + (init.qp_type == IBV_QPT_UD ? sizeof(Destination) : 0)),
      completions_(&completions),
      reaped_(new Reaped),
      type_(init.qp_type),
      data_bytes_(data_bytes(init.cap)),
      max_entries_(std::max(init.cap.max_send_sge, 1U)),
      signal_all_(init.sq_sig_all != 0) {}

Result<> SendQueue::check(const ibv_send_wr& request, std::uint32_t ahead) const {
  if (!supports(type_, request.opcode)) {
    return fail(EINVAL, "{} QPs do not take {}{}", name_of(type_), name_of(request.opcode),
                supports(IBV_QPT_RC, request.opcode) ? "; use an RC QP" : "");
  }
  const auto entries = entries_of(request);
  if (entries.size() > max_entries_) {
    return fail(EINVAL, "num_sge is {}, but the QP was created for {}; raise cap.max_send_sge",
                request.num_sge, max_entries_);
  }
  if (!entries.empty() && entries.data() == nullptr) return fail(EINVAL, "sg_list is null");
  if (carries_inline(request)) TRY(check_inline(entries, max_inline()));
  if (type_ == IBV_QPT_UD && request.wr.ud.ah == nullptr) return fail(EINVAL, "wr.ud.ah is null");
  if (request.opcode == IBV_WR_BIND_MW && request.bind_mw.mw == nullptr) {
    return fail(EINVAL, "bind_mw.mw is null");
  }
  if (slots_in_use() + ahead < depth()) return {};
  return fail(ENOMEM,
              "the send queue is full, at {} requests; a slot is freed only when a signalled "
              "completion at or after it is polled",
              depth());
}

Result<> SendQueue::post(const ibv_send_wr& request) {
  TRY(check(request));
  SendWork& work = vacancy();
  work.id = request.wr_id;
  work.opcode = request.opcode;
  work.flags = (request.send_flags & ~IBV_SEND_INLINE) | (signal_all_ ? IBV_SEND_SIGNALED : 0);
  work.immediate = work.has_immediate() ? be32toh(request.imm_data) : request.invalidate_rkey;
  work.srq_number = request.qp_type.xrc.remote_srqn;
  copy_data(request, work);

  if (type_ == IBV_QPT_UD) {
    destination_of(work) = {static_cast<const AddressHandle*>(request.wr.ud.ah)->route,
                            Qpn{request.wr.ud.remote_qpn & raw(multicast_qpn)},
                            request.wr.ud.remote_qkey};
  } else if (work.is_atomic()) {
    const auto& atomic = request.wr.atomic;
    const bool swaps = request.opcode == IBV_WR_ATOMIC_CMP_AND_SWP;
    work.remote = {atomic.remote_addr, swaps ? atomic.compare_add : 0,
                   swaps ? atomic.swap : atomic.compare_add};
    work.rkey = atomic.rkey;
  } else if (request.opcode == IBV_WR_BIND_MW) {
    const auto& [mr, address, length, access] = request.bind_mw.bind_info;
    work.binding = {address, length, request.bind_mw.mw->rkey, mr != nullptr ? mr->lkey : 0,
                    access};
    work.rkey = request.bind_mw.rkey;
  } else {
    work.remote.address = request.wr.rdma.remote_addr;
    work.rkey = request.wr.rdma.rkey;
  }
  push();
  return {};
}

void SendQueue::copy_data(const ibv_send_wr& request, SendWork& work) {
  const auto entries = entries_of(request);
  const bool is_inline = carries_inline(request);
  work.entry_count = entries.size();
  if (is_inline) work.flags |= IBV_SEND_INLINE;
  std::uint64_t length = 0;
  for (std::size_t i = 0; i < entries.size(); length += entries[i++].length) {
    if (!is_inline) {
      work.entries()[i] = entries[i];
    } else if (entries[i].length != 0) {
      std::memcpy(work.extra() + length, reinterpret_cast<void*>(entries[i].addr),
                  entries[i].length);
    }
  }
  // A length past the limit has to stay there, to fail when the request starts.
  work.length = std::min<std::uint64_t>(length, UINT32_MAX);
}

bool SendQueue::complete(ibv_wc_status status, Qpn qpn) {
  const SendWork& work = front();
  pop();
  if (status == IBV_WC_SUCCESS && (work.flags & IBV_SEND_SIGNALED) == 0) return true;
  return completions_->push_send({.wr_id = work.id,
                                  .status = status,
                                  .opcode = completion_opcode(work.opcode),
                                  .byte_len = status == IBV_WC_SUCCESS ? work.length : 0,
                                  .qp_num = raw(qpn),
                                  .wc_flags = work.has_immediate() ? unsigned{IBV_WC_WITH_IMM} : 0},
                                 *reaped_, head());
}

void SendQueue::reset() {
  completions_->release(std::exchange(reaped_, new Reaped));
  clear();
}

}  // namespace verbena::verbs
