#include "rdmacm/multicast.h"

#include <algorithm>
#include <cstring>

#include "rdmacm/addressing.h"
#include "rdmacm/checks.h"
#include "rdmacm/events.h"
#include "rdmacm/socket_address.h"

namespace verbena::rdmacm {

Result<> join_group(rdma_cm_id* public_id, const sockaddr* group, bool send_only, void* context) {
  LockedId id = TRY(LockedId::from(public_id));
  TRY(valid_address(group, "the group"));
  std::list<Membership> joining{{.id = &*id, .context = context, .send_only = send_only}};
  Membership& membership = joining.front();
  std::memcpy(&membership.group, group, size_of(*group));
  membership.handle = TRY(id.backend().join(id->handle, &membership, *group, send_only));
  id->memberships.splice(id->memberships.begin(), joining);
  return complete(id);
}

Result<> join_group(rdma_cm_id* public_id, const rdma_cm_join_mc_attr_ex* attributes,
                    void* context) {
  constexpr std::uint32_t needed = RDMA_CM_JOIN_MC_ATTR_ADDRESS | RDMA_CM_JOIN_MC_ATTR_JOIN_FLAGS;
  const std::uint32_t mask = TRY(required(attributes, "the attribute structure"))->comp_mask;
  if ((mask & ~needed) != 0) return fail(EOPNOTSUPP, "comp_mask {:#x} has unknown bits", mask);
  if (mask != needed) return fail(EINVAL, "comp_mask must name both the address and the flags");
  if (attributes->join_flags >= RDMA_MC_JOIN_FLAG_RESERVED) {
    return fail(EINVAL, "join_flags {} is unknown", attributes->join_flags);
  }
  return join_group(public_id, attributes->addr,
                    attributes->join_flags == RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER, context);
}

Result<> leave_group(rdma_cm_id* public_id, const sockaddr* group) {
  LockedId id = TRY(LockedId::from(public_id));
  const std::size_t size = size_of(*TRY(valid_address(group, "the group")));
  const auto membership = std::ranges::find_if(id->memberships, [&](const Membership& joined) {
    return !joined.left && std::memcmp(&joined.group, group, size) == 0;
  });
  if (membership == id->memberships.end()) {
    return fail(EADDRNOTAVAIL, "the ID has not joined {}", to_string(to_address(*group)));
  }
  detach(*membership);
  const std::uint32_t reported = TRY(id.backend().leave(membership->handle));
  membership->left = true;
  const auto* kept = static_cast<Event*>(id->event);
  if (kept != nullptr && kept->membership == &*membership) id.drop_event();
  id.await_acknowledgements("rdma_leave_multicast", reported, &*membership);
  id->memberships.erase(membership);
  return {};
}

Result<> attach(Membership& membership, const ibv_ah_attr& group) {
  membership.gid = group.grh.dgid;
  membership.lid = group.dlid;
  ibv_qp* qp = membership.id->qp;
  if (qp == nullptr || membership.send_only) return {};
  TRY(verb_status(ibv_attach_mcast(qp, &membership.gid, membership.lid), "ibv_attach_mcast"));
  membership.attached = true;
  return {};
}

void detach(Membership& membership) {
  ibv_qp* qp = membership.id->qp;
  if (std::exchange(membership.attached, false) && qp != nullptr) {
    ibv_detach_mcast(qp, &membership.gid, membership.lid);
  }
}

}  // namespace verbena::rdmacm
