// Resolving addresses and routes.

#include <cstring>

#include "base/trace.h"
#include "cma/agent.h"

namespace verbena::cma {
namespace {

constexpr std::uint32_t flow_label_mask = 0xf'ffff;
constexpr std::uint8_t roce_packet_lifetime = 16;

/// Linux's choice, which spreads connections over UDP source ports.
std::uint32_t flow_label_of(const Id& id) {
  const std::uint32_t own = id.source.family == Family::ipv6 ? id.source.flow_info : 0;
  if ((own & flow_label_mask) != 0) return own & flow_label_mask;
  return (id.source.port * 31U + id.destination.port) & flow_label_mask;
}

wire::PathRecord proposed_path(const Id& id) {
  // The ACK timeout is twice the lifetime, which is one more in the exponent.
  const std::uint8_t timeout = id.ack_timeout.value_or(0);
  return {.dgid = id.neighbour.gid,
          .sgid = id.attachment->gid,
          .flow_label = flow_label_of(id),
          .hop_limit = id.neighbour.hop_limit,
          .traffic_class = id.type_of_service,
          .reversible = true,
          .pkey = id.attachment->pkey,
          .mtu_selector = wire::Selector::exactly,
          .mtu = id.neighbour.mtu,
          .rate_selector = wire::Selector::exactly,
          .packet_lifetime_selector = wire::Selector::exactly,
          .packet_lifetime = timeout != 0 ? static_cast<std::uint8_t>((timeout - 1) & 0x3f)
                                          : roce_packet_lifetime};
}

/// What Linux asks the subnet administrator for.
wire::PathRecord path_query(const Id& id) {
  wire::PathRecord query{.service_id = id.destination.service(id.space),
                         .dgid = id.neighbour.gid,
                         .sgid = id.attachment->gid,
                         .pkey = id.attachment->pkey};
  if (id.source.family == Family::ipv4) {
    query.qos_class = id.type_of_service;
  } else {
    query.traffic_class = id.source.flow_info >> 20 & 0xff;
  }
  return query;
}

Answer<Resolution> ask_for_address(Resolver& resolver, Ticket ticket, const SocketAddress& from,
                                   SocketAddress to, Duration timeout) {
  if (from.family != to.family) {
    return fail(EINVAL, "{} and {} are of different address families", to_string(from),
                to_string(to));
  }
  // As for a socket, the wildcard means this host.
  if (to.is_wildcard())
    to.host = from.is_wildcard() ? Address::loopback(to.family).host : from.host;
  return resolver.resolve_address(ticket, from, to, timeout);
}

void take_source(Address& source, const Resolution& resolution) {
  source.host = resolution.source;
  source.scope = source.is_link_local() ? resolution.attachment.device : 0;
}

void explain_late_failure(const Id& id, const char* what, const Error& error) {
  if (error.ours) trace::tell_user(error.why);
  VERBENA_TRACE(trace::Topic::connection_failure, "no {} for {}: {}", what,
                to_string(id.destination), error.why);
}

}  // namespace

Ticket Agent::new_ticket(Id& id) {
  id.serial = ++last_serial_;
  return {raw(id.handle), id.serial};
}

Id* Agent::asker(Ticket ticket, State state) const {
  Id* id = ids_.find(Handle{ticket.handle});
  return id && id->serial == ticket.serial && id->state == state ? id : nullptr;
}

Result<> Agent::resolve_address(Id& id, const sockaddr* source, const sockaddr& destination,
                                Duration timeout) {
  const SocketAddress to = TRY(SocketAddress::from(destination));
  SocketAddress from{Address::wildcard(to.family)};
  from.scope = to.scope;
  from.pkey = to.pkey;
  if (source && source->sa_family != AF_UNSPEC) from = TRY(SocketAddress::from(*source));

  if (id.state == State::bound) {
    from = id.source;
  } else if (id.state != State::idle) {
    return wrong_state(id, "an ID that is new or only bound");
  }

  const Ticket ticket = new_ticket(id);
  const Answer<Resolution> resolution = ask_for_address(resolver_, ticket, from, to, timeout);
  if (id.state == State::idle) {
    // An ephemeral port is held on the one address that will use it.
    if (resolution && *resolution && from.port == 0) take_source(from, **resolution);
    TRY(claim_port(id, from, to));
  }
  id.destination = to;
  if (resolution && !*resolution) {
    // The kernel fails the call for want of a route, but seeks an IP route's RDMA device later.
    const Error& error = resolution->error();
    if (error.code != ENODEV || to.family == Family::ib) return Failure{error};
  }
  id.state = State::resolving_address;
  if (resolution) answer(ticket, *resolution);
  return {};
}

void Agent::answer(Ticket ticket, const Result<Resolution>& resolution) {
  Id* id = asker(ticket, State::resolving_address);
  if (!id) return;
  const auto give_up = [&](const Error& error) {
    explain_late_failure(*id, "address", error);
    id->state = State::bound;
    raise(*id, EventType::addr_error, -error.code);
  };
  if (!resolution) return give_up(resolution.error());
  if (id->space == PortSpace::ipoib && resolution->attachment.device != 0)
    return give_up({EINVAL, "the IPoIB port space needs an InfiniBand port"});

  if (!id->attachment) {
    id->attachment = resolution->attachment;
    take_source(id->source, *resolution);
  }
  id->neighbour = resolution->neighbour;
  id->state = State::address_resolved;
  raise(*id, EventType::addr_resolved);
}

Result<> Agent::resolve_route(Id& id, Duration timeout) {
  if (id.state != State::address_resolved) return wrong_state(id, "a resolved address");
  if (timeout == 0s) return fail(EINVAL, "the timeout must not be zero");
  const Ticket ticket = new_ticket(id);
  const Answer<Paths> paths = resolver_.resolve_route(
      ticket, config_.is_infiniband() ? path_query(id) : proposed_path(id), timeout);
  if (paths && !*paths) return Failure{paths->error()};
  id.state = State::resolving_route;
  if (paths) answer(ticket, *paths);
  return {};
}

void Agent::answer(Ticket ticket, const Result<Paths>& paths) {
  Id* id = asker(ticket, State::resolving_route);
  if (!id) return;
  if (paths && !paths->empty()) {
    id->paths.assign(paths->begin(), paths->begin() + std::min(paths->size(), max_paths));
    id->state = State::route_resolved;
    raise(*id, EventType::route_resolved);
    return;
  }
  const Error error = paths ? Error{ENODATA, "the subnet has no path to it"} : paths.error();
  explain_late_failure(*id, "route", error);
  id->state = State::address_resolved;
  raise(*id, EventType::route_error, -error.code);
}

Result<> Agent::set_paths(Id& id, Bytes value, Time now) {
  if (value.size() % sizeof(ibv_path_data) != 0)
    return fail(EINVAL, "{} bytes are not a whole number of ibv_path_data", value.size());
  std::optional<wire::PathRecord> primary, alternate;
  for (; !value.empty(); value = value.subspan(sizeof(ibv_path_data))) {
    ibv_path_data data;
    std::memcpy(&data, value.data(), sizeof data);
    const auto path = wire::decode<wire::PathRecord>(bytes_of(data.path));
    if (!primary && data.flags == primary_path_flags) primary = path;
    if (!alternate && (data.flags | IBV_PATH_FLAG_GMP) == alternate_path_flags) alternate = path;
  }
  if (!primary && alternate && id.connection && config_.is_infiniband())
    return propose_alternate(id, *alternate, now);
  if (!primary) return fail(EINVAL, "no path has exactly the flags GMP, PRIMARY and BIDIRECTIONAL");
  if (id.state != State::address_resolved) return wrong_state(id, "a resolved address");

  id.paths = {*primary};
  if (alternate) id.paths.push_back(*alternate);
  id.state = State::route_resolved;
  raise(id, EventType::route_resolved);
  return {};
}

}  // namespace verbena::cma
