#pragma once

#include <span>

#include "base/result.h"
#include "verbs/completion_queue.h"
#include "verbs/region.h"
#include "verbs/route.h"
#include "verbs/work_queue.h"

namespace verbena::verbs {

/// An address handle. Programs hold the C struct, so it can be converted back.
struct AddressHandle : ibv_ah {
  Use<Domain> domain;
  Route route;
};

/// Where a datagram goes.
struct Destination {
  Route route;
  Qpn qpn;
  std::uint32_t qkey;
};

struct SendWork {
  std::uint64_t id;
  union {
    struct {
      std::uint64_t address, compare, swap_or_add;
    } remote;
    Binding binding;
  };
  std::uint32_t rkey;
  /// Immediate data in host byte order, or the key to invalidate.
  std::uint32_t immediate;
  std::uint32_t srq_number;
  std::uint32_t length;
  /// The transport sets these when it starts the request.
  Psn first_psn;
  std::uint32_t packets;
  std::uint8_t opcode;
  /// IBV_SEND flags.
  std::uint8_t flags;
  std::uint8_t entry_count;

  bool is_atomic() const {
    return opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
  }
  bool has_immediate() const {
    return opcode == IBV_WR_SEND_WITH_IMM || opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
  }
  /// Its response carries data, so an ACK cannot complete it.
  bool fetches() const { return opcode == IBV_WR_RDMA_READ || is_atomic(); }
  /// It acts on this device's keys, and sends nothing.
  bool is_local() const { return opcode == IBV_WR_BIND_MW || opcode == IBV_WR_LOCAL_INV; }
  bool is_inline() const { return (flags & IBV_SEND_INLINE) != 0; }

  std::uint8_t* extra() { return reinterpret_cast<std::uint8_t*>(this + 1); }
  std::span<ibv_sge> entries() { return {reinterpret_cast<ibv_sge*>(extra()), entry_count}; }
};

bool supports(ibv_qp_type type, ibv_wr_opcode opcode);

/// The head is the oldest request that has not completed.
class SendQueue : public WorkQueue<SendWork> {
 public:
  SendQueue(const ibv_qp_init_attr& init, CompletionQueue& completions);
  SendQueue(const SendQueue&) = delete;
  ~SendQueue() { completions_->release(reaped_); }

  std::uint32_t max_entries() const { return max_entries_; }
  std::uint32_t max_inline() const { return data_bytes_; }
  bool signals_all() const { return signal_all_; }
  CompletionQueue& completions() const { return *completions_; }
  /// The requests that still hold a slot, completed or not.
  std::uint32_t slots_in_use() const {
    return tail() - reaped_->through.load(std::memory_order_acquire);
  }
  Destination& destination_of(SendWork& datagram) const {
    return *reinterpret_cast<Destination*>(datagram.extra() + data_bytes_);
  }

  Result<> post(const ibv_send_wr& request);
  /// Whether `post` would take the request, were `ahead` others posted first.
  Result<> check(const ibv_send_wr& request, std::uint32_t ahead = 0) const;
  /// Completes the head. False if the CQ has overrun.
  bool complete(ibv_wc_status status, Qpn qpn);
  /// Forgets every request.
  void reset();

 private:
  static void copy_data(const ibv_send_wr& request, SendWork& work);

  Use<CompletionQueue> completions_;
  Reaped* reaped_;
  ibv_qp_type type_;
  std::uint16_t data_bytes_;
  std::uint8_t max_entries_;
  bool signal_all_;
};

}  // namespace verbena::verbs
