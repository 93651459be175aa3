// Joining and leaving multicast groups.

#include "base/trace.h"
#include "cma/agent.h"

namespace verbena::cma {
namespace {
constexpr std::uint8_t multicast_hop_limit = 64;

Gid infiniband_group(const Id& id, const Address& group) {
  // The SA makes a new group, and chooses its MGID.
  if (group.is_wildcard()) return {};
  if (group.family == Family::ib || wire::is_assigned_group(group.host)) return group.host;
  return wire::ip_group_gid(group.host, id.attachment->pkey, id.space != PortSpace::udp);
}

}  // namespace

Result<JoinHandle> Agent::join(Id& id, Owner owner, const sockaddr& group, bool send_only) {
  const SocketAddress address = TRY(SocketAddress::from(group));
  const Attachment& attachment = *TRY(attachment_of(id));
  if (id.state != State::bound && id.state != State::address_resolved)
    return wrong_state(id, "an ID that is bound or has resolved an address");
  if (!id.is_datagram())
    return fail(EINVAL, "only an ID for a UD QP can join a group; create it with RDMA_PS_UDP");
  if (!address.host.is_multicast() && !(config_.is_infiniband() && address.is_wildcard()))
    return fail(EINVAL, "{} is not a multicast address", to_string(address.host));
  if (joins_.full())
    return fail_setup(ENOMEM, "a process may have {} joins at most", joins_.size());

  Join& join = joins_.emplace(id, owner);
  join.serial = ++last_serial_;
  join.group = {
      .path = {.dgid = config_.is_infiniband() ? infiniband_group(id, address) : address.host,
               .sgid = attachment.gid,
               .hop_limit = multicast_hop_limit,
               .pkey = attachment.pkey},
      .qkey = RDMA_UDP_QKEY,
      .send_only = send_only};
  const Answer<Group> joined = resolver_.join(join.ticket(), join.group);
  if (joined && !*joined) {
    joins_.erase(join.handle);
    return Failure{joined->error()};
  }
  id.joins.push_back(join);
  if (joined) answer(join.ticket(), *joined);
  return join.handle;
}

void Agent::answer(Ticket ticket, const Result<Group>& group) {
  Join* join = joins_.find(JoinHandle{ticket.handle});
  if (!join || join->serial != ticket.serial || join->id.state == State::device_removed) return;
  Id& id = join->id;
  Event* event = group ? raise(id, EventType::multicast_join)
                       : raise(id, EventType::multicast_error, -group.error().code);
  if (!event) return;
  id.events.back().join = join;
  event->owner = join->owner;
  if (!group) {
    VERBENA_TRACE(trace::Topic::connection_failure, "cannot join {}: {}",
                  to_string(join->group.path.dgid), group.error().why);
    return;
  }
  join->group = *group;
  event->param.ud.ah_attr = address_handle(id, group->path);
  event->param.ud.qp_num = raw(multicast_qpn);
  event->param.ud.qkey = group->qkey;
}

void Agent::end_join(Join& join) {
  Id& id = join.id;
  resolver_.leave(join.ticket(), join.group);
  id.events.remove_and_dispose_if([&](const QueuedEvent& queued) { return queued.join == &join; },
                                  std::default_delete<QueuedEvent>{});
  id.queue->on_removed();
  joins_.erase(join.handle);
}

Result<std::uint32_t> Agent::leave(const EventQueue& queue, JoinHandle handle) {
  Join* join = joins_.find(handle);
  if (!join) return fail(ENOENT, "the group has been left already");
  TRY(find(queue, join->id.handle));
  const std::uint32_t reported = join->events_reported;
  end_join(*join);
  return reported;
}

}  // namespace verbena::cma
