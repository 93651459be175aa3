#include "acm/core.h"
#include "acm/log.h"
#include "base/clock.h"
#include "paths/host.h"

namespace verbena::acm {
namespace {

/// A message's length has sixteen bits.
constexpr std::size_t longest_body = UINT16_MAX - sizeof(wire::AcmHeader);

Bytes request_body(const wire::AcmMessage& message) {
  return message.bytes().subspan(sizeof message.header);
}

std::optional<wire::Name> requested_name(const wire::AcmMessage& message) {
  wire::Name name;
  if (request_body(message).size() != sizeof name) return std::nullopt;
  std::memcpy(&name, request_body(message).data(), sizeof name);
  return name;
}

/// Does nothing once the body is full.
bool append(std::vector<std::uint8_t>& body, Bytes part) {
  if (body.size() + part.size() > longest_body) return false;
  body.insert(body.end(), part.begin(), part.end());
  return true;
}

}  // namespace

using wire::AcmStatus;

void Core::succeed(ClientId client, const wire::AcmHeader& request, Bytes body) {
  answer(client, request.answer(AcmStatus::success, body.size()), body);
}

void Core::refuse(ClientId client, const wire::AcmHeader& request, const Error& error) {
  log(Level::detail, "client {}: {}", raw(client), error.why);
  answer(client, request.answer(status_for(error)), {});
}

AcmStatus Core::report_performance(ClientId client, const wire::AcmMessage& message) {
  const std::size_t index = message.header.data[1];
  const bool names_source =
      !message.entries().empty() && (message.slots[0].flags & wire::acm_flag::source) != 0;
  Counters counters = counters_;
  if (index != 0 || names_source) {
    const std::vector<Endpoint*> all = endpoints();
    const Endpoint* endpoint = index == 0 ? source_of(message.slots[0].address()).endpoint
                               : index <= all.size() ? all[index - 1]
                                                     : nullptr;
    if (endpoint == nullptr) return AcmStatus::bad_source;
    counters = endpoint->port.provider()->counters(*endpoint);
  }
  for (std::uint64_t& value : counters.values) value = htobe64(value);
  wire::AcmHeader header = message.header.answer(AcmStatus::success, sizeof counters.values);
  header.data[0] = counters.values.size();
  answer(client, header, bytes_of(counters.values));
  return AcmStatus::success;
}

AcmStatus Core::report_endpoint(ClientId client, const wire::AcmMessage& message) {
  const std::size_t index = message.header.data[0];
  const std::vector<Endpoint*> all = endpoints(message.header.data[1]);
  if (index == 0 || index > all.size()) return AcmStatus::invalid;
  const Endpoint& endpoint = *all[index - 1];
  const Device& device = endpoint.port.device();

  wire::AcmEndpoint summary{
      .device = device.guid,
      .port = static_cast<std::uint8_t>(endpoint.port.number()),
      .port_count = static_cast<std::uint8_t>(device.port_count),
      .pkey = endpoint.pkey,
      .provider = wire::to_name(endpoint.port.provider()->name().substr(0, 63))};
  std::vector<std::uint8_t> body(wire::size_of<wire::AcmEndpoint>);
  for (const LocalAddress& local : endpoint.addresses) {
    if (append(body, bytes_of(wire::to_name(local.text)))) ++summary.address_count;
  }
  wire::encode_at(summary, body.data());
  succeed(client, message.header, body);
  return AcmStatus::success;
}

AcmStatus Core::report_statistics(ClientId client, const wire::AcmMessage& message) {
  paths::Statistics all{{.clients = server_->client_count(),
                         .requests = counters_[wire::AcmCounter::resolve],
                         .kernel_requests = kernel_ ? kernel_->count() : 0,
                         .no_data = counters_[wire::AcmCounter::no_data],
                         .errors = counters_[wire::AcmCounter::error],
                         .table_bytes = table_ ? table_->resident_bytes() : 0}};
  for (const auto& port : ports_) {
    if ((all.ports.size() + 2) * sizeof(paths::Statistics::Port) > longest_body) break;
    all.ports.push_back({wire::to_name(port->device().name), port->number(), port->figures()});
  }
  succeed(client, message.header, all.encode());
  return AcmStatus::success;
}

AcmStatus Core::take_failure(ClientId client, const wire::AcmMessage& message) {
  const auto path = wire::decode<wire::PathRecord>(request_body(message));
  if (!path || path->dgid.is_zero()) return AcmStatus::invalid;
  const Source source = source_of(*path);
  if (source.endpoint == nullptr) return AcmStatus::bad_source;
  log(Level::detail, "a connection to {} at LID {} failed", to_string(path->dgid), raw(path->dlid));
  source.endpoint->port.provider()->on_path_failed(path->dgid);
  succeed(client, message.header, {});
  return AcmStatus::success;
}

AcmStatus Core::find_services(ClientId client, const wire::AcmMessage& message) {
  const auto name = requested_name(message);
  if (!name) return AcmStatus::invalid;
  const Source source = source_of(wire::PathRecord{});
  if (source.endpoint == nullptr) return AcmStatus::bad_source;
  const auto done = [this, client, request = message.header](const auto& records, Time) {
    if (!records) return refuse(client, request, records.error());
    std::vector<std::uint8_t> body;
    for (const wire::ServiceRecord& record : records->list) append(body, wire::encode(record));
    succeed(client, request, body);
  };
  sa::find_services(source.endpoint->port.sa(), {.name = *name}, wire::service_component::name,
                    now(), done);
  return AcmStatus::success;
}

AcmStatus Core::locate(ClientId client, const wire::AcmMessage& message) {
  if (message.entries().empty()) return AcmStatus::invalid;
  const auto host = configuration_.hosts.find(message.slots[0].address());
  if (host == configuration_.hosts.end()) return AcmStatus::no_data;
  succeed(client, message.header, host->second.bytes);
  return AcmStatus::success;
}

Port* Core::simulated_port() {
  for (const auto& port : ports_) {
    if (port->simulator() != nullptr && port->provider() != nullptr) return port.get();
  }
  return nullptr;
}

AcmStatus Core::describe_host(ClientId client, const wire::AcmMessage& message) {
  const auto name = requested_name(message);
  if (!name) return AcmStatus::invalid;
  Port* port = simulated_port();
  if (port == nullptr) return AcmStatus::bad_source;
  const auto done = [this, client, port, request = message.header](const auto& nodes, Time time) {
    if (!nodes) return refuse(client, request, nodes.error());
    read_host(client, request, *port, nodes->list.front(), time);
  };
  sa::find_nodes(
      port->sa(), {.port_guid = wire::guid_of(port->gid()), .description = *name},
      name->front() == 0 ? wire::node_component::port_guid : wire::node_component::description,
      now(), done);
  return AcmStatus::success;
}

void Core::read_host(ClientId client, const wire::AcmHeader& request, Port& port,
                     const wire::NodeRecord& node, Time now) {
  // The SA gives P_Key tables only to those who know its key.
  port.simulator()->read_port(node.lid, now, [=, this](const Result<PortAttributes>& read, Time) {
    if (!read) return refuse(client, request, read.error());
    paths::Host host{node, read->info, read->pkeys};
    for (const auto& [address, gid] : configuration_.hosts) {
      if (gid == host.gid() && address.is_ip()) host.addresses.push_back(address.ip());
    }
    std::ranges::sort(host.addresses);
    host.addresses.resize(std::min<std::size_t>(host.addresses.size(), 256));
    succeed(client, request, host.encode());
  });
}

AcmStatus Core::join_for(ClientId client, const wire::AcmMessage& message) {
  const auto join = wire::decode<wire::AcmJoin>(request_body(message));
  if (!join || memberships_.contains(client)) return AcmStatus::invalid;
  if (!join->record.mgid.is_multicast() && !join->record.mgid.is_zero()) return AcmStatus::invalid;
  // On a real port the kernel counts the members, and joining for any user would need trust in all.
  Port* port = simulated_port();
  if (port == nullptr) return AcmStatus::bad_source;
  const auto answered = std::make_shared<bool>(false);
  const auto done = [=, this, request = message.header](const Result<wire::McMemberRecord>& record,
                                                        Time) {
    if (std::exchange(*answered, true)) return;
    if (!record) return refuse(client, request, record.error());
    succeed(client, request, wire::encode(wire::AcmJoin{*record}));
  };
  memberships_.emplace(
      client, std::pair{port, port->groups().join(join->record, join->components, now(), done)});
  return AcmStatus::success;
}

}  // namespace verbena::acm
