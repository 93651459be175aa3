#include "engine/infiniband_resolver.h"

#include "base/threads.h"
#include "base/trace.h"
#include "engine/connection_manager.h"
#include "engine/engine.h"
#include "engine/nameplate.h"

namespace verbena::engine {
namespace {

cma::Paths primary_and_alternate(const sa::Answer& answer) {
  return {answer.paths.begin(),
          answer.paths.begin() + std::min<std::size_t>(answer.paths.size(), 2)};
}

cma::Group group_as_joined(cma::Group group, const wire::McMemberRecord& record, Lid own_lid) {
  wire::PathRecord& path = group.path;
  path.dgid = record.mgid;
  path.slid = own_lid;
  path.dlid = record.mlid;
  path.flow_label = record.flow_label;
  path.hop_limit = record.hop_limit;
  path.traffic_class = record.traffic_class;
  path.sl = record.sl;
  path.mtu = record.mtu;
  path.rate = record.rate;
  group.qkey = record.qkey;
  return group;
}

/// The port with this GID, if a process is running on it.
const Nameplate* running_port(const node::Node& node, const Gid& gid, Lid expected) {
  for (unsigned slot = node::first_slot; slot <= node::last_slot; ++slot) {
    const node::Member member = node.member_in(slot);
    const Nameplate* port = member ? Nameplate::of(node, member) : nullptr;
    if (port == nullptr || port->gid != gid) continue;
    // A killed process may still be listed, with the LIDs that the port used to have.
    if (port->lids.contains(expected) || node.is_alive(member)) return port;
  }
  return nullptr;
}

}  // namespace

InfinibandResolver::InfinibandResolver(Engine& engine, const paths::Host& host)
    : NodeResolver(engine.node()), engine_(engine), host_(host), gid_(host.gid()) {}

template <class T, class Ask>
cma::Answer<T> InfinibandResolver::answer_later(cma::Ticket ticket, const Ask& ask) {
  const Result<> added = errands_.add([this, ticket, ask] {
    const Result<T> result = ask();
    engine_.connections().with_agent([&](cma::Agent& agent) { agent.answer(ticket, result); });
  });
  if (added) return std::nullopt;
  return Failure{added.error()};
}

Result<cma::Attachment> InfinibandResolver::attachment_in(Pkey partition) const {
  const auto index =
      wire::names_partition(partition) ? index_of_partition(host_.pkeys, partition) : 0;
  if (!index) return fail(ENODEV, "the port is no member of partition {:#x}", raw(partition));
  return cma::Attachment{.gid = gid_, .pkey = host_.pkeys[*index], .pkey_index = *index};
}

bool InfinibandResolver::is_own(const cma::Address& address) const {
  if (address.is_loopback()) return true;
  if (address.family == cma::Family::ib) return address.host == gid_;
  return std::ranges::count(host_.addresses, address.host) != 0;
}

Result<cma::Attachment> InfinibandResolver::attach(const cma::SocketAddress& local,
                                                   std::uint32_t /*device*/) {
  if (is_own(local)) return attachment_in(local.pkey);
  if (local.family == cma::Family::ib)
    return fail(ENODEV, "{} is not the port's GID, {}", to_string(local.host), to_string(gid_));
  return fail(EADDRNOTAVAIL, "the path daemon's hosts file does not give {} to this host",
              to_string(local.host));
}

Result<Gid> InfinibandResolver::source_towards(const cma::Address& destination) const {
  if (destination.family == cma::Family::ib) return gid_;
  if (is_own(destination)) return destination.host;
  const auto found = std::ranges::find(host_.addresses, destination.host.is_ipv4(), &Gid::is_ipv4);
  if (found != host_.addresses.end()) return *found;
  return fail_setup(ENETUNREACH,
                    "the path daemon's hosts file gives {} no address to reach {} from",
                    to_string(gid_), to_string(destination.host));
}

cma::Answer<cma::Resolution> InfinibandResolver::resolve_address(
    cma::Ticket ticket, const cma::SocketAddress& source, const cma::SocketAddress& destination,
    Duration /*timeout*/) {
  auto resolution = [&]() -> Result<cma::Resolution> {
    const bool is_free = source.is_wildcard();
    return cma::Resolution{is_free ? TRY(source_towards(destination)) : source.host,
                           TRY(is_free ? attachment_in(destination.pkey) : attach(source, 0)),
                           {.gid = gid_, .local = true}};
  }();
  if (!resolution || is_own(destination)) return resolution;

  if (destination.family == cma::Family::ib) {
    if (wire::prefix_of(destination.host) != wire::prefix_of(gid_))
      return fail(ENODEV, "{} is in another subnet than the port", to_string(destination.host));
    resolution->neighbour.gid = destination.host;
    return resolution;
  }
  // The hosts file stands in for IPoIB and its ARP.
  return answer_later<cma::Resolution>(
      ticket, [this, known = *resolution, ip = destination.host]() -> Result<cma::Resolution> {
        cma::Resolution whole = known;
        // A group's address only chooses the port to join from.
        if (ip.is_multicast()) return whole;
        const Result<Gid> gid = daemon_.locate(wire::AcmAddress::from_ip(ip));
        if (!gid) return fail_setup(EHOSTUNREACH, "{}", gid.error().why);
        whole.neighbour.gid = *gid;
        return whole;
      });
}

cma::Answer<cma::Paths> InfinibandResolver::resolve_route(cma::Ticket ticket,
                                                          const wire::PathRecord& proposal,
                                                          Duration timeout) {
  const sa::PathKey key = sa::PathKey::of(proposal);
  // The first look opens the table's file.
  const Uncancellable uncancellable;
  if (const auto known = daemon_.find(key)) return primary_and_alternate(*known);
  return answer_later<cma::Paths>(
      ticket, [this, key, deadline = now() + timeout]() -> Result<cma::Paths> {
        const Duration left = deadline - now();
        if (left <= 0s)
          return fail(ETIMEDOUT, "earlier questions to the path daemon took too long");
        return daemon_.resolve(key, left).transform(primary_and_alternate);
      });
}

cma::Answer<cma::Group> InfinibandResolver::join(cma::Ticket ticket, const cma::Group& proposal) {
  const wire::McMemberRecord wanted{.mgid = proposal.path.dgid,
                                    .port_gid = gid_,
                                    .qkey = proposal.qkey,
                                    .pkey = wire::partition_of(proposal.path.pkey),
                                    .join_state = proposal.send_only
                                                      ? wire::join_state::send_only_full_member
                                                      : wire::join_state::full_member};
  // The errand shares it, so a join that is left before its answer ends with the errand.
  const auto connection = std::make_shared<Fd>();
  auto answer = answer_later<cma::Group>(ticket, [=, this]() -> Result<cma::Group> {
    paths::Membership joined = TRY(daemon_.join(wanted, wire::member_component::creation));
    *connection = std::move(joined.connection);
    return group_as_joined(proposal, joined.record, host_.port.lid);
  });
  if (!answer) memberships_.emplace(ticket.serial, connection);
  return answer;
}

void InfinibandResolver::leave(cma::Ticket ticket, const cma::Group& /*group*/) {
  const Uncancellable uncancellable;
  memberships_.erase(ticket.serial);
}

Result<> InfinibandResolver::check_path(const wire::PathRecord& path) const {
  if (!wire::LidRange{host_.port.lid, host_.port.lmc}.contains(path.slid))
    return fail(EINVAL, "its source LID {} is not the port's", raw(path.slid));
  const Pkey ours = TRY(attachment_in(path.pkey)).pkey;
  const Nameplate* far = running_port(engine_.node(), path.dgid, path.dlid);
  if (far == nullptr) return {};
  if (!far->lids.contains(path.dlid))
    return fail(EINVAL, "that port has LID {}, not {}", raw(far->lids.base), raw(path.dlid));
  const auto theirs = index_of_partition(far->pkeys, ours);
  if (theirs && wire::may_communicate(ours, far->pkeys[*theirs])) return {};
  return fail(EINVAL, "that port takes no packet with P_Key {:#x}", raw(ours));
}

bool InfinibandResolver::is_passable(const wire::PathRecord& path) {
  const Result<> checked = check_path(path);
  if (!checked) {
    VERBENA_TRACE(trace::Topic::connection, "the request to {} will be lost: {}",
                  to_string(path.dgid), checked.error().why);
  }
  return checked.has_value();
}

Result<> InfinibandResolver::rearm(Qpn qp, const ibv_qp_attr& attributes, int mask) {
  return engine_.device().modify(qp, attributes, mask);
}

}  // namespace verbena::engine
