#include "rdmacm/queues.h"

#include <cstring>

#include "rdmacm/checks.h"
#include "rdmacm/multicast.h"
#include "rdmacm/qp_states.h"

namespace verbena::rdmacm {
namespace {

Result<> create_cq(Id& id, std::uint32_t entries, ibv_comp_channel*& channel, ibv_cq*& cq) {
  if (entries == 0) return {};
  channel = TRY(verb_object(ibv_create_comp_channel(id.verbs), "ibv_create_comp_channel"));
  cq = TRY(verb_object(
      ibv_create_cq(id.verbs, static_cast<int>(entries), static_cast<rdma_cm_id*>(&id), channel, 0),
      "ibv_create_cq"));
  return {};
}

// Programs may store their own queues in the ID, one for both directions, and expect them to go.
template <class T>
void destroy_pair(T*& receive, T*& send, int (*destroy)(T*)) {
  if (send != nullptr && send != receive) destroy(send);
  if (receive != nullptr) destroy(receive);
  receive = send = nullptr;
}

void destroy_cqs(Id& id) {
  if (id.qp_type == IBV_QPT_XRC_RECV && id.srq != nullptr) return;
  if (id.recv_cq_channel != nullptr || id.send_cq_channel != nullptr || id.recv_cq != nullptr) {
    const Uncancellable closing_descriptors;
    destroy_pair(id.recv_cq, id.send_cq, ibv_destroy_cq);
    destroy_pair(id.recv_cq_channel, id.send_cq_channel, ibv_destroy_comp_channel);
  }
}

// A member that the program gave, and did not leave null.
template <class T>
bool is_given(std::uint32_t mask, std::uint32_t bit, const T* member) {
  return (mask & bit) != 0 && member != nullptr;
}

Result<> check_qp_request(const Id& id, const ibv_qp_init_attr_ex& wanted) {
  if (id.qp != nullptr) return fail(EINVAL, "the ID already has QP {}", id.qp->qp_num);
  if (is_given(wanted.comp_mask, IBV_QP_INIT_ATTR_PD, wanted.pd) &&
      wanted.pd->context != id.verbs) {
    return fail(EINVAL, "the PD was not allocated on the ID's own context, id->verbs");
  }
  const auto differ = [](const ibv_cq* a, const ibv_cq* b) { return a && b && a != b; };
  if (differ(id.recv_cq, wanted.recv_cq) || differ(id.send_cq, wanted.send_cq)) {
    return fail(EINVAL, "the ID already has another completion queue");
  }
  return {};
}

Result<> build_qp(const LockedId& id, ibv_qp_init_attr_ex& wanted) {
  if (!is_given(wanted.comp_mask, IBV_QP_INIT_ATTR_PD, wanted.pd)) wanted.pd = id->pd;
  wanted.comp_mask |= IBV_QP_INIT_ATTR_PD;
  if (id->qp_type == IBV_QPT_XRC_RECV) {
    if (!is_given(wanted.comp_mask, IBV_QP_INIT_ATTR_XRCD, wanted.xrcd)) {
      wanted.xrcd = TRY(id->device->xrcd());
    }
    wanted.comp_mask |= IBV_QP_INIT_ATTR_XRCD;
  }
  if (wanted.recv_cq == nullptr) {
    if (!id->recv_cq) TRY(create_cq(*id, wanted.cap.max_recv_wr, id->recv_cq_channel, id->recv_cq));
    wanted.recv_cq = id->recv_cq;
  }
  if (wanted.send_cq == nullptr) {
    if (!id->send_cq) TRY(create_cq(*id, wanted.cap.max_send_wr, id->send_cq_channel, id->send_cq));
    wanted.send_cq = id->send_cq;
  }
  if (wanted.srq == nullptr) wanted.srq = id->srq;

  id->qp = TRY(verb_object(ibv_create_qp_ex(id->verbs, &wanted), "ibv_create_qp"));
  TRY(prepare_new_qp(id));
  id->pd = id->qp->pd;
  return {};
}

Result<> build_srq(Id& id, ibv_srq_init_attr_ex& wanted) {
  if (!is_given(wanted.comp_mask, IBV_SRQ_INIT_ATTR_PD, wanted.pd)) wanted.pd = id.pd;
  wanted.comp_mask |= IBV_SRQ_INIT_ATTR_PD;
  if (wanted.srq_type == IBV_SRQT_XRC) {
    if (!is_given(wanted.comp_mask, IBV_SRQ_INIT_ATTR_XRCD, wanted.xrcd)) {
      wanted.xrcd = TRY(id.device->xrcd());
    }
    if (!is_given(wanted.comp_mask, IBV_SRQ_INIT_ATTR_CQ, wanted.cq)) {
      if (!id.recv_cq) TRY(create_cq(id, wanted.attr.max_wr, id.recv_cq_channel, id.recv_cq));
      wanted.cq = id.recv_cq;
    }
    wanted.comp_mask |= IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ;
  }
  id.srq = TRY(verb_object(ibv_create_srq_ex(id.verbs, &wanted), "ibv_create_srq"));
  return {};
}

// Each extended structure starts with the members of its plain one.
template <class Plain, class Extended>
Result<> through_extended(Plain* plain, Extended extended, std::invocable<Extended*> auto create) {
  constexpr std::size_t shared = offsetof(Extended, comp_mask);
  static_assert(shared <= sizeof(Plain));
  std::memcpy(&extended, TRY(required(plain, "the attribute structure")), shared);
  Result<> created = create(&extended);
  std::memcpy(plain, &extended, shared);
  return created;
}

}  // namespace

Result<> create_qp(rdma_cm_id* public_id, ibv_qp_init_attr_ex* attributes) {
  const LockedId id = TRY(LockedId::with_device(public_id));
  TRY(check_qp_request(*id, *TRY(required(attributes, "the attribute structure"))));
  const std::pair given_cqs{attributes->send_cq, attributes->recv_cq};
  Result<> built = build_qp(id, *attributes);
  if (!built) {
    if (id->qp != nullptr) ibv_destroy_qp(std::exchange(id->qp, nullptr));
    destroy_cqs(*id);
    std::tie(attributes->send_cq, attributes->recv_cq) = given_cqs;
  }
  return built;
}

Result<> create_qp(rdma_cm_id* public_id, ibv_pd* pd, ibv_qp_init_attr* attributes) {
  return through_extended(attributes,
                          ibv_qp_init_attr_ex{.comp_mask = IBV_QP_INIT_ATTR_PD, .pd = pd},
                          [&](auto* extended) { return create_qp(public_id, extended); });
}

// Needs no channel, so a program may destroy that first.
Result<> destroy_qp(rdma_cm_id* public_id) {
  Id& id = *TRY(own_id(public_id));
  std::unique_lock lock{id.mutex};
  if (id.qp == nullptr) return fail(EINVAL, "the ID has no QP");
  for (Membership& membership : id.memberships) detach(membership);
  ibv_qp* qp = std::exchange(id.qp, nullptr);
  // Destroying waits for the program to acknowledge verbs events, perhaps after a call on this ID.
  lock.unlock();
  const int status = ibv_destroy_qp(qp);
  Result<> destroyed = verb_status(status, "ibv_destroy_qp");
  destroy_cqs(id);
  return destroyed;
}

Result<> create_srq(rdma_cm_id* public_id, ibv_srq_init_attr_ex* attributes) {
  const LockedId id = TRY(LockedId::with_device(public_id));
  if ((TRY(required(attributes, "the attribute structure"))->comp_mask & IBV_SRQ_INIT_ATTR_TYPE) ==
      0) {
    return fail(EINVAL, "comp_mask lacks IBV_SRQ_INIT_ATTR_TYPE");
  }
  Result<> built = build_srq(*id, *attributes);
  if (!built && id->qp == nullptr) destroy_cqs(*id);
  return built;
}

Result<> create_srq(rdma_cm_id* public_id, ibv_pd* pd, ibv_srq_init_attr* attributes) {
  const bool xrc = TRY(own_id(public_id))->qp_type == IBV_QPT_XRC_RECV;
  return through_extended(
      attributes,
      ibv_srq_init_attr_ex{.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD,
                           .srq_type = xrc ? IBV_SRQT_XRC : IBV_SRQT_BASIC,
                           .pd = pd},
      [&](auto* extended) { return create_srq(public_id, extended); });
}

Result<> destroy_srq(rdma_cm_id* public_id) {
  Id& id = *TRY(own_id(public_id));
  std::unique_lock lock{id.mutex};
  if (id.srq == nullptr) return fail(EINVAL, "the ID has no SRQ");
  ibv_srq* srq = std::exchange(id.srq, nullptr);
  const bool cqs_in_use = id.qp != nullptr;
  lock.unlock();
  Result<> destroyed = verb_status(ibv_destroy_srq(srq), "ibv_destroy_srq");
  if (!cqs_in_use) destroy_cqs(id);
  return destroyed;
}

}  // namespace verbena::rdmacm
