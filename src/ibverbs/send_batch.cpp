// The ibv_wr_* calls. They build an ordinary list of work requests, which is posted whole or not at
// all.

#include <vector>

#include "ibverbs/objects.h"

namespace verbena::ibverbs {

struct SendBatch {
  /// Held from ibv_wr_start to ibv_wr_complete or ibv_wr_abort.
  Mutex building;
  std::vector<ibv_send_wr> requests;
  /// These two move as they grow, so until the end a request's `sg_list` is an index into
  /// `entries`, and an inline entry's address an index into `inline_bytes`.
  std::vector<ibv_sge> entries;
  std::vector<std::uint8_t> inline_bytes;
  /// `send_ops_flags`.
  std::uint64_t operations = 0;
  /// The calls that build have no way to fail.
  int error = 0;
};

namespace {

template <class Build>
void build(ibv_qp_ex* qp, Build step) try {
  step(*ours(qp).batch);
} catch (const std::bad_alloc&) {
  ours(qp).batch->error = ENOMEM;
}

template <class Fill>
void begin_request(ibv_qp_ex* qp, ibv_wr_opcode opcode, Fill fill) {
  build(qp, [&](SendBatch& batch) {
    ibv_send_wr& request = batch.requests.emplace_back();
    request.wr_id = qp->wr_id;
    request.opcode = opcode;
    request.send_flags = qp->wr_flags & ~IBV_SEND_INLINE;
    fill(request);
  });
}

template <class Fill>
void amend_request(ibv_qp_ex* qp, Fill fill) {
  build(qp, [&](SendBatch& batch) {
    if (batch.requests.empty()) {
      batch.error = EINVAL;
    } else {
      fill(batch, batch.requests.back());
    }
  });
}

template <ibv_wr_opcode Opcode>
void begin_plain(ibv_qp_ex* qp, std::uint32_t immediate_or_key) {
  begin_request(qp, Opcode, [&](ibv_send_wr& request) { request.imm_data = immediate_or_key; });
}

template <ibv_wr_opcode Opcode, class... Immediate>
void begin_rdma(ibv_qp_ex* qp, std::uint32_t rkey, std::uint64_t address, Immediate... immediate) {
  begin_request(qp, Opcode, [&](ibv_send_wr& request) {
    request.wr.rdma = {address, rkey};
    ((request.imm_data = immediate), ...);
  });
}

template <ibv_wr_opcode Opcode, class... Swap>
void begin_atomic(ibv_qp_ex* qp, std::uint32_t rkey, std::uint64_t address,
                  std::uint64_t compare_or_add, Swap... swap) {
  begin_request(qp, Opcode, [&](ibv_send_wr& request) {
    request.wr.atomic = {address, compare_or_add, (swap + ... + 0), rkey};
  });
}

void set_entries(ibv_qp_ex* qp, std::size_t count, const ibv_sge* list) {
  amend_request(qp, [&](SendBatch& batch, ibv_send_wr& request) {
    request.sg_list = reinterpret_cast<ibv_sge*>(batch.entries.size());
    request.num_sge = static_cast<int>(count);
    batch.entries.insert(batch.entries.end(), list, list + count);
  });
}

void set_inline(ibv_qp_ex* qp, std::size_t count, const ibv_data_buf* list) {
  amend_request(qp, [&](SendBatch& batch, ibv_send_wr& request) {
    ibv_sge entry{.addr = batch.inline_bytes.size()};
    for (const auto& [address, length] : std::span{list, count}) {
      if (length > verbs::limits::inline_bytes) return void(batch.error = EINVAL);
      const auto* bytes = static_cast<const std::uint8_t*>(address);
      batch.inline_bytes.insert(batch.inline_bytes.end(), bytes, bytes + length);
      entry.length += length;
    }
    request.send_flags |= IBV_SEND_INLINE;
    set_entries(qp, 1, &entry);
  });
}

void end_batch(ibv_qp_ex* qp) {
  SendBatch& batch = *ours(qp).batch;
  batch.requests.clear();
  batch.entries.clear();
  batch.inline_bytes.clear();
  batch.error = 0;
  batch.building.unlock();
}

Result<> post_batch(ibv_qp* qp, SendBatch& batch) {
  if (batch.error != 0) return fail(batch.error, "a request could not be built");
  ibv_send_wr* list = nullptr;
  for (auto request = batch.requests.rbegin(); request != batch.requests.rend(); ++request) {
    if ((batch.operations >> request->opcode & 1) == 0)
      return fail(EOPNOTSUPP, "opcode {} is not among the QP's send_ops_flags", +request->opcode);
    request->next = std::exchange(list, &*request);
    request->sg_list = batch.entries.data() + reinterpret_cast<std::size_t>(request->sg_list);
    if ((request->send_flags & IBV_SEND_INLINE) != 0 && request->num_sge != 0) {
      request->sg_list->addr += reinterpret_cast<std::uintptr_t>(batch.inline_bytes.data());
    }
  }
  const engine::Device::Locked endpoint{TRY(checked(qp))->shared};
  if (batch.requests.size() > 1) TRY(endpoint->check_sends(list));
  return post_sends(endpoint, list);
}

int complete_batch(ibv_qp_ex* qp) {
  const int error = with_error_number("ibv_wr_complete",
                                      [&] { return post_batch(&qp->qp_base, *ours(qp).batch); });
  end_batch(qp);
  return error;
}

}  // namespace

Result<> check_send_operations(ibv_qp_type type, std::uint64_t operations) {
  // Each IBV_QP_EX_WITH flag is the bit that its opcode numbers.
  for (unsigned opcode = 0; opcode < 64; ++opcode) {
    if ((operations >> opcode & 1) == 0) continue;
    if (opcode < IBV_WR_TSO && verbs::supports(type, static_cast<ibv_wr_opcode>(opcode))) continue;
    return fail(EOPNOTSUPP, "this type of QP does not take opcode {}", opcode);
  }
  return {};
}

void install_send_batch(QueuePair& qp, std::uint64_t operations) {
  qp.batch = std::make_shared<SendBatch>();
  qp.batch->operations = operations;
  qp.wr_start = [](ibv_qp_ex* self) { ours(self).batch->building.lock(); };
  qp.wr_complete = complete_batch;
  qp.wr_abort = end_batch;

  qp.wr_send = [](ibv_qp_ex* self) { begin_plain<IBV_WR_SEND>(self, 0); };
  qp.wr_send_imm = begin_plain<IBV_WR_SEND_WITH_IMM>;
  qp.wr_send_inv = begin_plain<IBV_WR_SEND_WITH_INV>;
  qp.wr_local_inv = begin_plain<IBV_WR_LOCAL_INV>;
  qp.wr_rdma_read = begin_rdma<IBV_WR_RDMA_READ>;
  qp.wr_rdma_write = begin_rdma<IBV_WR_RDMA_WRITE>;
  qp.wr_rdma_write_imm = begin_rdma<IBV_WR_RDMA_WRITE_WITH_IMM>;
  qp.wr_atomic_cmp_swp = begin_atomic<IBV_WR_ATOMIC_CMP_AND_SWP>;
  qp.wr_atomic_fetch_add = begin_atomic<IBV_WR_ATOMIC_FETCH_AND_ADD>;
  // No QP can ask for these two, so the batch will be refused.
  qp.wr_send_tso = [](ibv_qp_ex* self, auto...) { begin_plain<IBV_WR_TSO>(self, 0); };
  qp.wr_atomic_write = [](ibv_qp_ex* self, auto...) { begin_plain<IBV_WR_ATOMIC_WRITE>(self, 0); };
  qp.wr_bind_mw = [](ibv_qp_ex* self, ibv_mw* mw, std::uint32_t rkey,
                     const ibv_mw_bind_info* info) {
    begin_request(self, IBV_WR_BIND_MW,
                  [&](ibv_send_wr& request) { request.bind_mw = {mw, rkey, *info}; });
  };

  qp.wr_set_ud_addr = [](ibv_qp_ex* self, ibv_ah* ah, std::uint32_t qpn, std::uint32_t qkey) {
    amend_request(self, [&](SendBatch&, ibv_send_wr& request) { request.wr.ud = {ah, qpn, qkey}; });
  };
  qp.wr_set_xrc_srqn = [](ibv_qp_ex* self, std::uint32_t number) {
    amend_request(self, [&](SendBatch&, ibv_send_wr& request) { request.qp_type.xrc = {number}; });
  };
  qp.wr_set_sge_list = set_entries;
  qp.wr_set_sge = [](ibv_qp_ex* self, std::uint32_t lkey, std::uint64_t address,
                     std::uint32_t length) {
    const ibv_sge entry{address, length, lkey};
    set_entries(self, 1, &entry);
  };
  qp.wr_set_inline_data_list = set_inline;
  qp.wr_set_inline_data = [](ibv_qp_ex* self, void* address, std::size_t length) {
    const ibv_data_buf buffer{address, length};
    set_inline(self, 1, &buffer);
  };
}

extern "C" ibv_qp_ex* ibv_qp_to_qp_ex(ibv_qp* qp) {
  return with_pointer(__func__, [&]() -> Result<ibv_qp_ex*> {
    QueuePair* extended = TRY(checked(qp));
    if (extended->batch == nullptr) return fail(EOPNOTSUPP, "the QP has no send_ops_flags");
    return extended;
  });
}

}  // namespace verbena::ibverbs
