#include "acm/core.h"
#include "acm/log.h"
#include "base/clock.h"
#include "net/netlink.h"

namespace verbena::acm {

using wire::AcmOperation;
using wire::AcmStatus;
using wire::AcmType;

void Core::on_request(ClientId client, wire::AcmMessage& message) {
  log(Level::request, "client {} asks for operation {}", raw(client), message.header.opcode);
  const AcmStatus status = [&] {
    switch (message.header.operation()) {
      case AcmOperation::resolve:
        ++counters_[wire::AcmCounter::resolve];
        if (message.entries().empty()) return AcmStatus::bad_destination_type;
        return message.slots[0].type == AcmType::path ? resolve_path(client, message)
                                                      : resolve_address(client, message);
      case AcmOperation::performance: return report_performance(client, message);
      case AcmOperation::endpoint: return report_endpoint(client, message);
      case AcmOperation::path_failed: return take_failure(client, message);
      case AcmOperation::statistics: return report_statistics(client, message);
      case AcmOperation::services: return find_services(client, message);
      case AcmOperation::host: return describe_host(client, message);
      case AcmOperation::locate: return locate(client, message);
      case AcmOperation::join: return join_for(client, message);
    }
    return AcmStatus::invalid;
  }();
  if (status != AcmStatus::success) answer(client, message.header.answer(status), {});
}

void Core::on_client_gone(ClientId client) {
  if (const auto node = memberships_.extract(client)) {
    node.mapped().first->groups().leave(node.mapped().second, now());
  }
}

AcmStatus Core::resolve_path(ClientId client, wire::AcmMessage& message) {
  const wire::PathRecord path = message.slots[0].path();
  const bool ask_sa = (message.slots[0].flags & wire::acm_flag::query_sa) != 0;
  if (ask_sa && message.entries().size() != 1) return AcmStatus::invalid;
  if (!ask_sa && path.dgid.is_zero() && path.dlid == Lid{}) return AcmStatus::bad_destination;
  const Source source = source_of(path);
  if (source.endpoint == nullptr) return AcmStatus::bad_source;

  message.header.data = {};
  const Request request{client, message, *source.endpoint, source.address};
  Provider& provider = *source.endpoint->port.provider();
  if (ask_sa) {
    provider.query(request);
  } else {
    provider.resolve(request);
  }
  return AcmStatus::success;
}

AcmStatus Core::resolve_address(ClientId client, wire::AcmMessage& message) {
  std::optional<std::uint8_t> source_index, destination_index;
  const auto entries = message.entries();
  for (std::uint8_t index = 0; const wire::AcmEntry& entry : entries) {
    const bool is_address = entry.type > AcmType::none && entry.type <= AcmType::lid;
    if (entry.flags & wire::acm_flag::source) {
      if (std::exchange(source_index, index)) return AcmStatus::bad_source;
      if (!is_address) return AcmStatus::bad_source_type;
    }
    if (entry.flags & wire::acm_flag::destination) {
      if (std::exchange(destination_index, index)) return AcmStatus::bad_destination;
      if (!is_address) return AcmStatus::bad_destination_type;
    }
    ++index;
  }
  if (!destination_index) return AcmStatus::bad_destination_type;
  if (!source_index && entries.size() == message.slots.size()) return AcmStatus::invalid;

  const wire::AcmEntry& destination = entries[*destination_index];
  const Source source = source_index ? source_of(entries[*source_index].address())
                                     : choose_source(destination.address());
  if (source.endpoint == nullptr) return AcmStatus::bad_source;
  message.header.data = {!source_index, source_index.value_or(entries.size()), *destination_index};
  if (!source_index) {
    // Stock librdmacm reads the source of a successful answer without checking that there is one.
    const bool is_usable =
        source.address != nullptr &&
        (source.address->address.type == destination.type || !destination.address().is_ip());
    if (is_usable) {
      message.slots[entries.size()] =
          wire::AcmEntry::of(source.address->address, wire::acm_flag::source);
    } else if (destination.address().is_ip() &&
               (destination.flags & wire::acm_flag::all_paths) == 0) {
      return AcmStatus::bad_source;
    }
  }
  source.endpoint->port.provider()->resolve({client, message, *source.endpoint, source.address});
  return AcmStatus::success;
}

Core::Source Core::source_of(const wire::PathRecord& path) {
  for (const auto& port : ports_) {
    if (port->provider() == nullptr) continue;
    const PortAttributes& attributes = port->attributes();
    const auto in_subnet = [&](const Gid& gid) {
      return wire::prefix_of(gid) == attributes.info.gid_prefix;
    };
    const bool is_own = !path.sgid.is_zero() ? attributes.has_gid(path.sgid)
                        : path.slid != Lid{} ? attributes.has_lid(path.slid)
                                             : path.dgid.is_zero() || path.dgid.is_multicast() ||
                                                   in_subnet(path.dgid);
    // ibsim admits few processes, so one daemon answers for all the hosts of its subnet.
    const bool is_guest = !is_own && port->simulator() != nullptr && in_subnet(path.sgid);
    if (!is_own && !is_guest) continue;
    for (Endpoint& endpoint : port->endpoints()) {
      if (is_guest || path.pkey == Pkey{} ||
          wire::partition_of(path.pkey) == wire::partition_of(endpoint.pkey)) {
        return {&endpoint, endpoint.addresses.empty() ? nullptr : &endpoint.addresses.front()};
      }
    }
  }
  return {};
}

Core::Source Core::source_of(const wire::AcmAddress& address) {
  for (const auto& port : ports_) {
    for (Endpoint& endpoint : port->endpoints()) {
      const auto found = std::ranges::find(endpoint.addresses, address, &LocalAddress::address);
      if (found != endpoint.addresses.end()) return {&endpoint, &*found};
    }
  }
  return {};
}

Core::Source Core::choose_source(const wire::AcmAddress& destination) {
  if (const Source own = source_of(destination); own.endpoint != nullptr) return own;
  const auto host = configuration_.hosts.find(destination);
  const bool is_listed = host != configuration_.hosts.end();

  if (destination.is_ip()) {
    if (routed_sources_.size() >= options().max_paths) routed_sources_.clear();
    const auto [place, is_new] = routed_sources_.try_emplace(destination.ip());
    if (is_new)
      place->second =
          net::read_route(destination.ip(), {}, 0).value_or(net::KernelRoute{}).preferred_source;
    const Source routed = source_of(wire::AcmAddress::from_ip(place->second));
    // An address that is routed elsewhere is not on this subnet, and must not wait for multicast.
    if (routed.endpoint != nullptr || !is_listed) return routed;
  }

  Source source = source_of(wire::PathRecord{.dgid = is_listed ? host->second : Gid{}});
  if (source.endpoint == nullptr) return {};
  for (const LocalAddress& local : source.endpoint->addresses) {
    if (local.address.type == destination.type) return {source.endpoint, &local};
  }
  return source;
}

std::vector<Endpoint*> Core::endpoints(unsigned port_number) {
  std::vector<Endpoint*> all;
  for (const auto& port : ports_) {
    if (port_number != 0 && port->number() != port_number) continue;
    for (Endpoint& endpoint : port->endpoints()) all.push_back(&endpoint);
  }
  return all;
}

}  // namespace verbena::acm
