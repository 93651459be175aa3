#pragma once

#include "sim/network.h"
#include "verbs/region.h"

namespace verbena::sim {

class Qp;

/// The work requests and the memory of one QP, and the promises about them. It outlives the QP.
/// Each request under way has slots of its own, so that all its bytes can be checked.
class Transfers {
 public:
  static constexpr std::uint32_t depth = 4, mtu = 256, most_inline = 64;

  Transfers(Run& run, const Network& network, const End& end);

  verbs::Region region(const verbs::Domain& domain);
  std::uint32_t key = 0;

  /// Posts any request, in any state. A faulty one has a wrong key, address or length.
  void post_send(Qp& qp, bool faulty);
  /// Returns whether there was room for any.
  bool post_receives(Qp& qp);
  /// The program moves the QP to this state.
  void on_move(ibv_qp_state state);

  void on_completion(Qp& qp, const ibv_wc& completion);
  /// For a QP in the error state.
  void check_flushed() const;
  /// For a QP that exists, once all is quiet.
  void check_settled() const;
  bool has_only_succeeded() const { return !failed_ && finished_ != 0; }

 private:
  static constexpr std::uint32_t slot_size = 3 * mtu + 48, receive_size = slot_size - 8;
  using Slot = std::array<std::uint8_t, slot_size>;
  struct Memory {
    std::uint64_t counter;
    std::array<Slot, depth> local, written, received;
    Slot readable;
  };
  enum class Mistake { none, local_key, remote_key, remote_address, too_long };
  struct Work {
    ibv_wr_opcode opcode;
    std::uint32_t length;
    /// Chooses its bytes, and is its immediate data.
    std::uint32_t pattern;
    bool signalled;
    Mistake mistake = Mistake::none;
    /// The counter that an atomic must find.
    std::uint64_t original = 0;

    bool is_send() const { return opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM; }
    bool is_write() const { return opcode <= IBV_WR_RDMA_WRITE_WITH_IMM; }
    bool is_atomic() const { return opcode >= IBV_WR_ATOMIC_CMP_AND_SWP; }
    bool takes_receive() const { return is_send() || opcode == IBV_WR_RDMA_WRITE_WITH_IMM; }
  };

  Transfers& peer() const;
  Work invent_work(bool faulty);
  void aim(ibv_send_wr& request, const Work& work) const;
  void on_received(const ibv_wc& completion);
  void check_success(std::size_t index);
  void check_failure(Qp& qp, const Work& work, ibv_wc_status status);
  void expect(bool holds, const char* otherwise) const;

  Run& run_;
  const Network& network_;
  const End& end_;
  Memory memory_{};
  std::vector<Work> sent_;
  /// How many of `sent_` are known to have ended, and how many the peer's receives have passed.
  std::size_t finished_ = 0, delivered_ = 0;
  std::uint64_t atomics_ = 0, receives_posted_ = 0, receives_completed_ = 0;
  bool stopped_ = false, failed_ = false, made_mistake_ = false, ran_out_of_receives_ = false;
};

}  // namespace verbena::sim
