// QPs connected by hand, for the verbs scenarios. Like the rdma_cm fixture, it frees nothing.
#pragma once

#include <infiniband/verbs.h>

#include <vector>

#include "address.h"
#include "describe.h"
#include "scenario.h"

namespace differential {

inline constexpr int remote_access =
    IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
inline constexpr int full_access = IBV_ACCESS_LOCAL_WRITE | remote_access;
inline constexpr std::uint32_t qkey = 0x1111;
inline constexpr std::uint32_t grh_size = 40;
inline constexpr std::uint32_t memory_size = 1 << 18;
// Neither device hands out this key.
inline constexpr std::uint32_t bad_key = 0x7fff'fe01;

ibv_context* open_device();
ibv_device_attr limits_of(ibv_context* device);
ibv_ah_attr path_to_host(ibv_context* device, const char* gid = host_gid);
int move_to(ibv_qp* qp, ibv_qp_state state);
// A QP in SQD refuses most changes until its send queue has drained.
void await_drain(ibv_qp* qp);
// The attributes that a move to `state` from the state before it requires.
int required_mask(ibv_qp_type type, ibv_qp_state state);

// A send work request, signalled, that owns its scatter list.
struct Request {
  Request&& with_flags(unsigned flags) &&;
  Request&& with_list(std::vector<ibv_sge> pieces) &&;
  Request&& with_immediate(std::uint32_t value) &&;
  ibv_send_wr* work();

  ibv_send_wr wr{};
  std::vector<ibv_sge> list;
};

// Where a one-sided operation aims.
struct Remote {
  std::uint64_t address;
  std::uint32_t key;
};

struct EndOptions {
  ibv_qp_type type = IBV_QPT_RC;
  bool signal_all = false;
  bool shared_receive_queue = false;
  bool completion_channel = false;
  int completions = 256;
};

// A QP in RESET with a device context of its own, so that its asynchronous events are its own.
// Its memory is filled with the first letter of its name.
struct End {
  explicit End(const std::string& name, EndOptions options = {});

  // Takes the QP through each state up to `state`, with `attr`.
  void ready(ibv_qp_state state = IBV_QPS_RTS);
  int modify(ibv_qp_state state, int mask);

  ibv_sge piece(std::uint32_t length = 8, std::uint32_t offset = 0) const;
  Remote at_offset(std::uint32_t offset = 0) const;
  // Another region over the same memory.
  ibv_mr* region(int access, std::size_t length = memory_size) const;

  Request send(std::uint64_t id, std::uint32_t length = 8) const;
  Request write(std::uint64_t id, Remote to, std::uint32_t length = 8) const;
  Request read(std::uint64_t id, Remote from, std::uint32_t length = 8) const;
  Request fetch_add(std::uint64_t id, Remote at, std::uint64_t addend = 1) const;
  Request compare_swap(std::uint64_t id, Remote at, std::uint64_t compare,
                       std::uint64_t swap) const;

  int post(Request request) const;
  // One call for them all. Prints its outcome, and the request that it refuses.
  void post_chain(std::vector<Request> requests) const;
  int receive(std::uint64_t id, std::uint32_t length = 64, std::uint32_t offset = 0) const;
  int receive_list(std::uint64_t id, std::vector<ibv_sge> list) const;
  void show_memory(std::uint32_t length = 16, std::uint32_t offset = 0) const;

  ibv_context* device = open_device();
  ibv_pd* pd = MUST(ibv_alloc_pd(device));
  ibv_comp_channel* channel = nullptr;
  ibv_cq* sent = nullptr;
  ibv_cq* received = nullptr;
  ibv_srq* srq = nullptr;
  ibv_qp* qp = nullptr;
  ibv_qp_cap granted{};
  char* memory = nullptr;
  ibv_mr* mr = nullptr;
  ibv_qp_attr attr{};
};

// Two ends that point at each other, `a` and `b`.
struct Link {
  // `adjust` may change either end's attributes before both move to RTS.
  explicit Link(EndOptions options = {}, const std::function<void(Link&)>& adjust = {});

  End a;
  End b;
};

}  // namespace differential
