#pragma once

// Sends, writes that are read back, and atomics that must each run once, over one connection. The
// process ends at the first wrong byte.

#include <fmt/core.h>
#include <rdma/rdma_cma.h>

#include <array>
#include <cstring>
#include <span>
#include <vector>

namespace checked_traffic {

inline constexpr std::uint32_t depth = 12;

template <class... Args>
void say(fmt::format_string<Args...> text, Args&&... args) {
  std::puts(fmt::format(text, std::forward<Args>(args)...).c_str());
  std::fflush(stdout);
}

inline void require(bool holds, std::string_view what) {
  if (holds) return;
  say("failed: {}", what);
  std::exit(1);
}

inline std::uint64_t mix(std::uint64_t n) {
  n = (n + 1) * 0x9e37'79b9'7f4a'7c15;
  return (n ^ n >> 29) * 0xbf58'476d'1ce4'e5b9 >> 16;
}

/// What the connecting side will do. Step n is a send, a write with a read, or an atomic, in turn.
struct Plan {
  std::uint32_t steps, largest, seed;

  std::uint32_t size_of(std::uint32_t step) const {
    const std::uint64_t choice = mix(step);
    return step % 3 == 2 ? 8 : 1 + choice / 4 % (choice % 4 == 0 ? 64 : largest);
  }
  void fill(std::uint32_t step, std::span<std::uint64_t> words) const {
    std::uint64_t value = mix(std::uint64_t{seed} << 32 | step);
    for (std::uint64_t& word : words.first((size_of(step) + 7) / 8))
      word = value += 0x1'0305'070b'0d11'13;
  }
};

struct Target {
  std::uint64_t address;
  std::uint32_t rkey;
};

rdma_conn_param terms(const auto& private_data) {
  return {&private_data, sizeof private_data, 8, 8, 0, 7, 7};
}

/// Each receive and each step has one completion, whose `wr_id` points here. A write that fails has
/// another, whose `wr_id` is 0.
struct Connection {
  rdma_cm_id* id = nullptr;
  bool active = false;
  Plan plan{};
  Target target{};
  /// Slots: `depth` to send from or receive into, `depth` to read or be written into, one spare.
  std::vector<std::uint64_t> memory;
  ibv_mr* region = nullptr;
  std::uint32_t started = 0, finished = 0;

  std::size_t slot_words() const { return (plan.largest + 7) / 8; }
  std::span<std::uint64_t> slot(std::uint32_t index) {
    return std::span{memory}.subspan(index * slot_words(), slot_words());
  }
  ibv_sge entry(std::uint32_t index, std::uint32_t size) {
    return {reinterpret_cast<std::uintptr_t>(slot(index).data()), size, region->lkey};
  }
  bool holds_step(std::uint32_t index, std::uint32_t step) {
    plan.fill(step, slot(2 * depth));
    return std::memcmp(slot(index).data(), slot(2 * depth).data(), plan.size_of(step)) == 0;
  }

  [[nodiscard]] bool prepare(ibv_pd* domain, ibv_cq* cq) {
    memory.resize((2 * depth + 1) * slot_words());
    region = ibv_reg_mr(domain, memory.data(), memory.size() * 8,
                        IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
                            IBV_ACCESS_REMOTE_ATOMIC);
    ibv_qp_init_attr queues{
        .send_cq = cq, .recv_cq = cq, .cap = {2 * depth, depth, 1, 1}, .qp_type = IBV_QPT_RC};
    require(region != nullptr, "ibv_reg_mr");
    return rdma_create_qp(id, domain, &queues) == 0;
  }

  /// Posts the receives, and returns where the peer may write.
  Target offer() {
    for (std::uint32_t index = 0; index < depth; ++index) post_receive(index);
    return {entry(0, 0).addr, region->rkey};
  }

  bool shorten_rnr_timer() const {
    ibv_qp_attr prompt{.min_rnr_timer = 10};
    return ibv_modify_qp(id->qp, &prompt, IBV_QP_MIN_RNR_TIMER) == 0;
  }

  void post_receive(std::uint32_t index) {
    ibv_sge place = entry(index, plan.largest);
    ibv_recv_wr request{
        .wr_id = reinterpret_cast<std::uintptr_t>(this), .sg_list = &place, .num_sge = 1};
    ibv_recv_wr* refused = nullptr;
    require(ibv_post_recv(id->qp, &request, &refused) == 0, "ibv_post_recv");
  }

  void post(ibv_wr_opcode opcode, std::uint32_t step, std::uint32_t index) {
    ibv_sge place = entry(index, plan.size_of(step));
    const bool ends_step = opcode != IBV_WR_RDMA_WRITE;
    ibv_send_wr request{.wr_id = ends_step ? reinterpret_cast<std::uintptr_t>(this) : 0,
                        .sg_list = &place,
                        .num_sge = 1,
                        .opcode = opcode,
                        .send_flags = ends_step ? unsigned{IBV_SEND_SIGNALED} : 0};
    if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
      // Steps that write never use the slot of an atomic, since `depth` is a multiple of three.
      request.wr.atomic = {target.address + (depth + 2) * slot_words() * 8, 1, 0, target.rkey};
    } else {
      request.wr.rdma = {target.address + (depth + step % depth) * slot_words() * 8, target.rkey};
    }
    ibv_send_wr* refused = nullptr;
    require(ibv_post_send(id->qp, &request, &refused) == 0, "ibv_post_send");
  }

  void start_steps() {
    for (; started < plan.steps && started - finished < depth; ++started) {
      const std::uint32_t index = started % depth;
      plan.fill(started, slot(index));
      constexpr std::array opcodes{IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_ATOMIC_FETCH_AND_ADD};
      post(opcodes[started % 3], started, index);
      if (started % 3 == 1) post(IBV_WR_RDMA_READ, started, depth + index);
    }
  }

  void finish_step() {
    const std::uint32_t step = finished++, index = step % depth;
    if (step % 3 == 1) require(holds_step(depth + index, step), "a read differs from the write");
    if (step % 3 == 2) require(slot(index)[0] == step / 3, "an atomic ran twice, or not at all");
    start_steps();
  }

  void finish_receive(std::uint32_t size) {
    const std::uint32_t step = 3 * finished, index = finished++ % depth;
    require(size == plan.size_of(step) && holds_step(index, step), "a message is wrong");
    post_receive(index);
  }
};

}  // namespace checked_traffic
