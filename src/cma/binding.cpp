// Binding, listening and the options of an ID.

#include <cstring>

#include "cma/agent.h"

namespace verbena::cma {
namespace {

constexpr std::uint16_t first_unprivileged_port = 1024;

/// Completes the service ID of an AF_IB address with a port space that its mask allows.
Result<> choose_port_space(SocketAddress& address, PortSpace own) {
  const std::uint64_t mask = address.service_mask & RDMA_IB_IP_PS_MASK;
  for (const PortSpace space : {PortSpace::ib, PortSpace::tcp, PortSpace::udp}) {
    const std::uint64_t service = wire::ip_service_id(raw(space), address.port);
    if ((own == space || own == PortSpace::ib) && ((address.service_id ^ service) & mask) == 0) {
      address.service_id = service;
      address.service_mask = ~std::uint64_t{0};
      return {};
    }
  }
  return fail(EPROTONOSUPPORT, "service ID {:#x} is outside the ID's port space, {}",
              address.service_id, to_string(own));
}

template <class T>
Result<T> option_value(Bytes value) {
  if (value.size() != sizeof(T))
    return fail(EINVAL, "the option's value has {} bytes, not {}", sizeof(T), value.size());
  T copy;
  std::memcpy(&copy, value.data(), sizeof copy);
  return copy;
}

}  // namespace

Binding Agent::binding_of(const Id& id) const {
  const bool by_default =
      id.source.family == Family::ipv4 || (id.source.family == Family::ipv6 && config_.ipv6_only);
  return {.local = id.source,
          .peer = id.destination,
          .space = id.bound_space(),
          .base_lid = config_.lids.base,
          .lmc = config_.lids.lmc,
          .reuse_address = id.reuse_address,
          .family_only = id.family_only.value_or(by_default),
          .listening = id.state == State::listening};
}

Result<> Agent::amend_binding(Id& id) {
  return id.claim ? ports_.amend(*id.claim, binding_of(id)) : Result<>{};
}

Result<> Agent::claim_port(Id& id, SocketAddress source, const SocketAddress& destination) {
  if (id.state != State::idle) return wrong_state(id, "an ID that is not bound");
  if (source.is_link_local() && source.scope == 0)
    return fail(EINVAL,
                "the link-local address {} needs a scope ID; set sin6_scope_id to the index of its "
                "interface",
                to_string(source));

  std::optional<Attachment> attachment;
  if (!(config_.loopback_has_device ? source.is_wildcard() : source.is_any())) {
    attachment = TRY(resolver_.attach(source, source.is_link_local() ? source.scope : 0));
    if (id.space == PortSpace::ipoib && attachment->device != 0)
      return fail(EINVAL, "the IPoIB port space needs an InfiniBand port");
  }
  if (source.family == Family::ib) TRY(choose_port_space(source, id.space));
  if (source.port != 0 && source.port < first_unprivileged_port && !resolver_.is_privileged())
    return fail(EACCES, "port {} needs the capability CAP_NET_BIND_SERVICE; use a higher port",
                source.port);

  id.source = source;
  id.destination = destination;
  const Result<PortRegistry::Claim> claim = ports_.claim(binding_of(id));
  if (!claim) {
    id.source = id.destination = {};
    return Failure{claim.error()};
  }
  id.claim = *claim;
  id.source.port = claim->port;
  if (source.family == Family::ib) id.source.service_id |= claim->port;
  id.attachment = attachment;
  id.state = State::bound;
  return {};
}

Result<> Agent::bind(Id& id, const sockaddr& address) {
  const SocketAddress source = TRY(SocketAddress::from(address));
  return claim_port(id, source, {Address::wildcard(source.family)});
}

Result<> Agent::listen(Id& id, int backlog) {
  const int room = backlog > 0 && backlog < config_.max_backlog ? backlog : config_.max_backlog;
  if (id.state == State::idle) {
    const SocketAddress any{Address::wildcard(Family::ipv4)};
    TRY(claim_port(id, any, any));
  }
  if (id.state != State::bound) return wrong_state(id, "an ID that is new or only bound");

  auto new_backlog = std::make_unique<Backlog>(room);
  const auto entry = listeners_.emplace(id.source.service(id.space), &id);
  // A listener shares its port with nobody.
  Binding binding = binding_of(id);
  binding.reuse_address = false;
  binding.listening = true;
  if (Result<> amended = ports_.amend(*id.claim, binding); !amended) {
    listeners_.erase(entry);
    return amended;
  }
  id.reuse_address = false;
  id.backlog = std::move(new_backlog);
  id.state = State::listening;
  return {};
}

Result<> Agent::set_id_option(Id& id, int name, Bytes value) {
  switch (name) {
    case RDMA_OPTION_ID_TOS: id.type_of_service = TRY(option_value<std::uint8_t>(value)); return {};
    case RDMA_OPTION_ID_REUSEADDR: {
      const bool reuse = TRY(option_value<int>(value)) != 0;
      if (id.state == State::listening || (!reuse && id.state != State::idle))
        return wrong_state(id, reuse ? "an ID that does not listen" : "an ID that is not bound");
      id.reuse_address = reuse;
      return amend_binding(id);
    }
    case RDMA_OPTION_ID_AFONLY: {
      const bool only = TRY(option_value<int>(value)) != 0;
      if (id.state != State::idle && id.state != State::bound)
        return wrong_state(id, "an ID that is new or only bound");
      id.family_only = only;
      return amend_binding(id);
    }
    case RDMA_OPTION_ID_ACK_TIMEOUT: {
      const std::uint8_t timeout = TRY(option_value<std::uint8_t>(value));
      if (id.qp_type != IBV_QPT_RC && id.qp_type != IBV_QPT_XRC_SEND)
        return fail(EINVAL, "only a reliable QP has an ACK timeout");
      id.ack_timeout = timeout;
      return {};
    }
    default: return fail(ENOSYS, "the level RDMA_OPTION_ID has no option {}", name);
  }
}

Result<> Agent::set_option(Id& id, int level, int name, Bytes value, Time now) {
  if (level == RDMA_OPTION_ID) return set_id_option(id, name, value);
  if (level == RDMA_OPTION_IB && name == RDMA_OPTION_IB_PATH) return set_paths(id, value, now);
  return fail(ENOSYS, "there is no option {} at level {}", name, level);
}

}  // namespace verbena::cma
