#include "acm/core.h"

#include <linux/rtnetlink.h>
#include <sys/socket.h>
#include <unistd.h>

#include "acm/builtin_provider.h"
#include "acm/log.h"
#include "acm/route_file.h"
#include "base/clock.h"
#include "net/netlink.h"

namespace verbena::acm {
namespace {

std::string short_host_name() {
  std::array<char, 56> name{};
  gethostname(name.data(), name.size() - 1);
  return {name.data(), std::strcspn(name.data(), ".")};
}

bool names_port(const Assignment& line, const Device& device, unsigned port) {
  return same_word(line.device, device.name) && line.port == port;
}

}  // namespace

Core::Core(EventLoop& loop, const Configuration& configuration, Complain complain)
    : loop_(loop), configuration_(configuration), complain_(std::move(complain)) {}

Core::~Core() = default;

Result<void> Core::check() {
  if (options().route_preload == Options::RoutePreload::file)
    check_routes(options().route_data_file, complain_);
  devices_ = find_devices();
  // Without an adapter, the files are presumably another host's.
  if (!devices_.empty()) check_assigned_ports();
  for (const Device& device : devices_) {
    for (const Device::InfinibandPort port : device.ports) {
      const auto read = device.read_port(port.number);
      // ibsim's sysfs shows only the first P_Key.
      if (read && read->is_active() && !device.simulated)
        check_assigned_partitions(device, port.number, read->pkeys);
    }
  }
  return plugins_.load_assigned();
}

void Core::check_assigned_ports() {
  if (!configuration_.assignments) return;
  for (const Assignment& line : *configuration_.assignments) {
    bool exists = false;
    std::string all;
    for (const Device& device : devices_) {
      for (const Device::InfinibandPort port : device.ports) {
        exists |= names_port(line, device, port.number);
        all += fmt::format("{}{} port {}", all.empty() ? "" : ", ", device.name, port.number);
      }
    }
    if (exists) continue;
    complain(at_line(configuration_.address_file, line.line,
                     fmt::format("{} port {} is not one of this host's InfiniBand ports: {}",
                                 line.device, line.port, all)));
  }
}

void Core::check_assigned_partitions(const Device& device, unsigned port,
                                     std::span<const Pkey> pkeys) {
  if (!configuration_.assignments) return;
  for (const Assignment& line : *configuration_.assignments) {
    if (!names_port(line, device, port) || line.pkey == Pkey{}) continue;
    const Pkey partition = wire::partition_of(line.pkey);
    // Empty entries of the table are in partition 0, which is none.
    if (partition != wire::partition_of({}) &&
        std::ranges::count(pkeys, partition, wire::partition_of) != 0) {
      continue;
    }
    complain(at_line(configuration_.address_file, line.line,
                     fmt::format("{} port {} is not in partition {:#06x}, so {} is not served",
                                 device.name, port, raw(line.pkey), line.local.text)));
  }
}

Result<void> Core::open_ports(const paths::Files& files) {
  TRY(plugins_.load_assigned());
  umad_debug(options().umad_debug_level);
  devices_ = find_devices();
  if (devices_.empty()) {
    return fail(ENODEV,
                "this host has no InfiniBand port. To try the daemon on a simulated subnet, run it "
                "under ibsim");
  }
  check_assigned_ports();
  unlink(files.table().c_str());
  if (!options().acme_plus_kernel_only)
    table_ = TRY(paths::TableWriter::create(files.table(), options().max_paths));

  network_changes_ = TRY(net::subscribe_to_changes());
  for (const int group : {RTNLGRP_IPV4_ROUTE, RTNLGRP_IPV6_ROUTE}) {
    setsockopt(network_changes_.get(), SOL_NETLINK, NETLINK_ADD_MEMBERSHIP, &group, sizeof group);
  }
  watches_.emplace_back(loop_, network_changes_.get(),
                        [this](std::uint32_t) { on_network_change(); });
  ipoib_ = read_ipoib_addresses();

  Result<void> refused;
  for (const Device& device : devices_) {
    if (device.verbs) {
      watches_.emplace_back(loop_, device.verbs->async_fd,
                            [this, &device](std::uint32_t) { on_device_event(device); });
    }
    for (const Device::InfinibandPort identity : device.ports) {
      refused = Port::open(*this, device, identity).transform([&](auto port) {
        ports_.push_back(std::move(port));
      });
      if (!refused) log(Level::notice, "{}", refused.error().why);
    }
  }
  if (ports_.empty()) return refused;
  while (!std::ranges::all_of(ports_, &Port::has_started)) run_once();
  const auto is_refused = [](const auto& port) { return port->refusal().has_value(); };
  if (std::ranges::all_of(ports_, is_refused)) return Failure{*ports_.front()->refusal()};
  return {};
}

void Core::serve(Fd clients, Fd kernel) {
  RequestHandler& handler = *this;
  server_.emplace(loop_, std::move(clients), handler);
  if (kernel) kernel_.emplace(loop_, std::move(kernel), handler);
}

void Core::run_once() { run_until(never); }

void Core::run_until(Time deadline) {
  if (table_) deadline = std::min(deadline, next_lease_);
  for (const auto& port : ports_) deadline = std::min(deadline, port->deadline());
  loop_.run_once(deadline);
  const Time time = now();
  for (const auto& port : ports_) port->advance(time);
  if (table_) update_table(time);
}

void Core::stop() {
  for (const auto& port : ports_) port->stop(now());
  const Time limit = now() + 500ms;
  const auto is_idle = [](const auto& port) { return port->sa().is_idle(); };
  while (now() < limit && !std::ranges::all_of(ports_, is_idle)) run_until(limit);
  ports_.clear();
  table_.reset();
}

void Core::update_table(Time now) {
  if (now >= next_lease_) {
    table_->renew_lease(now);
    next_lease_ = now + paths::Table::lease / 3;
  }
  paths::KeyRules rules{.sa_has_qos = false};
  unsigned active = 0;
  for (const auto& port : ports_) {
    if (port->provider() == nullptr) continue;
    rules.sa_has_qos |= port->sa_has_qos();
    rules.source = ++active == 1 ? port->gid() : Gid{};
    rules.pkey = port->endpoints().front().pkey;
  }
  if (std::exchange(rules_, rules) != rules) table_->set_rules(rules);
}

void Core::answer(ClientId client, const wire::AcmHeader& header, Bytes body) {
  if (header.operation() == wire::AcmOperation::resolve &&
      header.status != wire::AcmStatus::success) {
    ++counters_[header.status == wire::AcmStatus::no_data ? wire::AcmCounter::no_data
                                                          : wire::AcmCounter::error];
  }
  if (KernelRequests::owns(client)) {
    if (kernel_) kernel_->answer(client, header, body);
  } else if (server_) {
    server_->answer(client, header, body);
  }
}

Result<std::unique_ptr<Provider>> Core::make_provider(Port& port) {
  check_assigned_partitions(port.device(), port.number(), port.attributes().pkeys);
  const auto assigned = options().providers.find(port.attributes().info.gid_prefix);
  const std::string& name =
      assigned != options().providers.end() ? assigned->second : options().default_provider;
  if (same_word(name, builtin_provider_name)) return make_builtin_provider(*this, port);
  return plugins_.make_provider(name, port);
}

std::vector<LocalAddress> Core::addresses_of(const Endpoint& endpoint) const {
  Port& port = endpoint.port;
  const bool is_default = &endpoint == &port.endpoints().front();
  const auto in_partition = [&](Pkey pkey) {
    return pkey == Pkey{} ? is_default
                          : wire::partition_of(pkey) == wire::partition_of(endpoint.pkey);
  };

  std::vector<LocalAddress> addresses;
  for (const IpoibAddress& ipoib : ipoib_) {
    const auto is_its = [&](const Gid& gid) {
      return wire::guid_of(gid) == wire::guid_of(ipoib.port);
    };
    if (std::ranges::any_of(port.attributes().gids, is_its) && in_partition(ipoib.pkey)) {
      addresses.push_back({wire::AcmAddress::from_ip(ipoib.ip), to_string(ipoib.ip)});
    }
  }
  if (configuration_.assignments) {
    for (const Assignment& line : *configuration_.assignments) {
      if (names_port(line, port.device(), port.number()) && in_partition(line.pkey)) {
        addresses.push_back(line.local);
      }
    }
  } else if (is_default) {
    // The names that `ib_acme -A` would write: HOST for the first port, and HOST-N for each.
    const auto index =
        std::ranges::find(ports_, &port, &std::unique_ptr<Port>::get) - ports_.begin();
    const auto add = [&](const std::string& name) {
      if (const auto address = wire::AcmAddress::parse(name)) addresses.push_back({*address, name});
    };
    if (index == 0) add(short_host_name());
    add(fmt::format("{}-{}", short_host_name(), index + 1));
  }
  return addresses;
}

void Core::on_device_event(const Device& device) {
  ibv_async_event event{};
  if (ibv_get_async_event(device.verbs.get(), &event) != 0) return;
  ibv_ack_async_event(&event);
  log(Level::detail, "{}: {}", device.name, ibv_event_type_str(event.event_type));
  for (const auto& port : ports_) {
    if (&port->device() != &device) continue;
    const bool is_its = event.element.port_num == static_cast<int>(port->number());
    port->refresh(now());
    // A link that went down and came back has missed reports, though it looks the same.
    if (is_its && (event.event_type == IBV_EVENT_CLIENT_REREGISTER ||
                   event.event_type == IBV_EVENT_PORT_ACTIVE)) {
      port->reregister(now());
    }
  }
}

void Core::on_network_change() {
  if (!net::discard_notifications(network_changes_.get())) return;
  routed_sources_.clear();
  if (table_) table_->withdraw_addresses();
  ipoib_ = read_ipoib_addresses();
  for (const auto& port : ports_) port->update_addresses();
}

}  // namespace verbena::acm
