#include "net/interfaces.h"

#include <arpa/inet.h>

#include <algorithm>
#include <boost/container_hash/hash.hpp>
#include <map>

#include "base/trace.h"
#include "net/netlink.h"
#include "wire/ip.h"

namespace verbena::net {

namespace {

constexpr std::uint32_t largest_mtu = 4096;

Gid ipv4_loopback() { return Gid::from_ipv4(htonl(INADDR_LOOPBACK)); }

/// Programs that are not told a GID index take the first entry, or the first IPv4 one.
auto preference(const LocalAddress& address) {
  return std::tuple{!address.exposed, address.gid.is_link_local(), address.device.loopback,
                    !address.device.running, !address.gid.is_ipv4()};
}

/// Equals keep the kernel's order, which has a device's primary address first.
void order_by(std::vector<LocalAddress>& addresses, auto key) {
  std::multimap<decltype(key(LocalAddress{})), LocalAddress> ordered;
  for (const LocalAddress& address : addresses) ordered.emplace(key(address), address);
  addresses.clear();
  for (const auto& entry : ordered) addresses.push_back(entry.second);
}

std::uint64_t owner_key(const LocalAddress& address) {
  std::size_t key = hash_value(address.gid);
  boost::hash_combine(key, address.device.index);
  return key | 1;
}

/// Gives each address the entry that it has already, or else the first whose address is gone.
void assign_indexes(std::vector<LocalAddress>& addresses, GidIndexes& shared) {
  std::vector<std::uint64_t> keys;
  keys.reserve(addresses.size());
  for (const LocalAddress& address : addresses) keys.push_back(owner_key(address));
  const auto claim = [&](std::uint64_t key) {
    for (std::size_t i = 0; i < gid_table_size; ++i)
      if (shared.owners[i] == key) return i;
    for (std::size_t i = 0;; i = (i + 1) % gid_table_size) {
      std::uint64_t owner = shared.owners[i];
      if (std::ranges::find(keys, owner) == keys.end())
        shared.owners[i].compare_exchange_strong(owner, key);
      if (shared.owners[i] == key) return i;
    }
  };
  // A member with an older view of the addresses can take an entry back.
  const auto settled = [&](const LocalAddress& a) {
    return shared.owners[a.gid_index] == owner_key(a);
  };
  do {
    for (LocalAddress& address : addresses) address.gid_index = claim(owner_key(address));
  } while (!std::ranges::all_of(addresses, settled));
}

std::vector<std::string> names_in(std::string_view list) {
  std::vector<std::string> names;
  for (std::size_t start = 0, end = 0; start < list.size(); start = end + 1) {
    end = std::min(list.find(',', start), list.size());
    names.emplace_back(list.substr(start, end - start));
  }
  return names;
}

std::vector<LocalAddress> missing_from(const std::vector<LocalAddress>& others,
                                       std::vector<LocalAddress> addresses) {
  std::erase_if(addresses, [&](const LocalAddress& address) {
    return std::ranges::any_of(others, [&](const LocalAddress& other) {
      return other.gid == address.gid && other.device.index == address.device.index;
    });
  });
  return addresses;
}

}  // namespace

struct Interfaces::Table {
  std::vector<Device> devices;
  std::vector<LocalAddress> by_gid;
  std::array<const LocalAddress*, gid_table_size> by_index{};
  std::uint32_t active_mtu = largest_mtu;
  bool port_active = true;

  const Device* device(int index) const {
    const auto found = std::ranges::find(devices, index, &Device::index);
    return found == devices.end() ? nullptr : &*found;
  }
};

Interfaces::Interfaces() = default;
Interfaces::~Interfaces() = default;

Result<std::unique_ptr<Interfaces>> Interfaces::open(std::string_view exposed, GidIndexes* shared) {
  std::unique_ptr<Interfaces> self{new Interfaces};
  if (shared) self->indexes_ = shared;
  self->exposed_ = names_in(exposed);
  self->notifications_ = TRY(subscribe_to_changes());
  self->table_ = TRY(self->read_table());
  return self;
}

Result<std::unique_ptr<Interfaces::Table>> Interfaces::read_table() {
  auto table = std::make_unique<Table>();
  table->devices = TRY(read_devices());
  std::vector<AssignedAddress> assigned = TRY(read_addresses());
  // Local connections do not cross the loopback device, so they work while it is down.
  const auto loopback = std::ranges::find(table->devices, true, &Device::loopback);
  if (loopback != table->devices.end()) assigned.push_back({ipv4_loopback(), loopback->index});

  const auto is_exposed = [&](const Device& device, const Gid& gid) {
    return std::ranges::any_of(exposed_, [&](const std::string& name) {
      return name == device.name.data() || parse_address(name) == gid;
    });
  };
  std::vector<LocalAddress>& addresses = table->by_gid;
  for (const auto& [gid, index, secondary] : assigned) {
    const Device* device = table->device(index);
    if (!device) continue;
    LocalAddress address{gid, *device, 0, is_exposed(*device, gid)};
    if (secondary)
      address.primary = read_route(gid, {}, 0).value_or(KernelRoute{}).preferred_source;
    if (std::ranges::find(addresses, address) == addresses.end()) addresses.push_back(address);
  }
  if (addresses.size() > gid_table_size) {
    order_by(addresses, [](const LocalAddress& address) {
      return std::pair{!address.gid.is_loopback(), preference(address)};
    });
    VERBENA_TRACE(trace::Topic::network,
                  "only {} of this host's {} addresses fit in the GID table; name those to use "
                  "with --network",
                  gid_table_size, addresses.size());
    addresses.resize(gid_table_size);
  }
  order_by(addresses, preference);
  assign_indexes(addresses, *indexes_);
  order_by(addresses, [](const LocalAddress& address) { return address.gid; });

  table->port_active = !network_enabled();
  for (const LocalAddress& address : addresses) {
    table->by_index[address.gid_index] = &address;
    if (!address.exposed) continue;
    table->active_mtu = std::min(table->active_mtu, wire::rdma_mtu_within(address.device.mtu));
    table->port_active |= address.device.running;
  }
  return table;
}

Result<Changes> Interfaces::refresh() {
  const std::lock_guard one_at_a_time{refreshing_};
  Changes changes;
  if (!discard_notifications(notifications_.get())) return changes;
  std::unique_ptr<Table> fresh = TRY(read_table());
  changes.added = missing_from(table_->by_gid, fresh->by_gid);
  changes.removed = missing_from(fresh->by_gid, table_->by_gid);
  for (const Device& device : fresh->devices) {
    const Device* before = table_->device(device.index);
    if (before && before->mac != device.mac) changes.readdressed.push_back(device.index);
  }
  for (const Device& device : table_->devices)
    if (!fresh->device(device.index)) changes.deleted.push_back(device.index);
  if (fresh->port_active != table_->port_active) changes.port_active = fresh->port_active;
  const std::lock_guard lock{mutex_};
  table_.swap(fresh);
  return changes;
}

std::optional<LocalAddress> Interfaces::at(std::size_t gid_index) const {
  const std::lock_guard lock{mutex_};
  if (gid_index >= gid_table_size || !table_->by_index[gid_index]) return std::nullopt;
  return *table_->by_index[gid_index];
}

std::optional<LocalAddress> Interfaces::find(const Gid& gid, int device) const {
  const std::lock_guard lock{mutex_};
  const auto listed = [&](const Gid& wanted) -> std::optional<LocalAddress> {
    for (LocalAddress address :
         std::ranges::equal_range(table_->by_gid, wanted, {}, &LocalAddress::gid)) {
      address.gid = gid;
      if (device == 0 || address.device.index == device) return address;
    }
    return std::nullopt;
  };
  const auto found = listed(gid);
  return found || !gid.is_ipv4() || !gid.is_loopback() ? found : listed(ipv4_loopback());
}

std::vector<LocalAddress> Interfaces::addresses() const {
  const std::lock_guard lock{mutex_};
  std::vector<LocalAddress> all;
  for (const LocalAddress* address : table_->by_index)
    if (address) all.push_back(*address);
  return all;
}

std::optional<Device> Interfaces::device(int index) const {
  const std::lock_guard lock{mutex_};
  const Device* found = table_->device(index);
  return found ? std::optional{*found} : std::nullopt;
}

std::uint32_t Interfaces::active_mtu() const {
  const std::lock_guard lock{mutex_};
  return table_->active_mtu;
}

bool Interfaces::port_active() const {
  const std::lock_guard lock{mutex_};
  return table_->port_active;
}

Result<Route> Interfaces::route(const Gid& destination, const Gid& source, int scope) const {
  std::optional<LocalAddress> from;
  if (!source.is_zero()) {
    from = find(source, source.is_link_local() ? scope : 0);
    if (!from) return fail(EADDRNOTAVAIL, "{} is not an address of this host", to_string(source));
    if (destination.is_multicast()) return Route{*from, false, active_mtu(), default_hop_limit};
    if (source.is_ipv4() != destination.is_ipv4()) {
      return fail(EINVAL, "{} and {} are of different IP versions", to_string(source),
                  to_string(destination));
    }
    if (destination.is_link_local() && scope == 0) scope = from->device.index;
  }
  if (const auto local = find(destination, destination.is_link_local() ? scope : 0)) {
    if (!from && !local->primary.is_zero()) from = find(local->primary);
    return Route{from.value_or(*local), true, active_mtu(), default_hop_limit};
  }

  const auto needs_option = [&](std::string_view device) {
    return fail_setup(ENODEV, "{} is on another host; to reach it, run with --network {}",
                      to_string(destination), device);
  };
  const Result<KernelRoute> kernel = read_route(destination, source, scope);
  if (!kernel && !network_enabled() && !destination.is_multicast()) {
    return fail_setup(ENETUNREACH, "no route leads to {}, and other hosts need --network IFACE",
                      to_string(destination));
  }
  if (!kernel) return Failure{kernel.error()};
  if (!from) {
    const Gid& preferred = kernel->preferred_source;
    from = find(preferred, preferred.is_link_local() ? kernel->device : 0);
  }
  if (source.is_zero() && !(from && from->exposed)) {
    // --network may name another address of the device than the one that the route prefers.
    const std::vector<LocalAddress> all = addresses();
    const auto other = std::ranges::find_if(all, [&](const LocalAddress& address) {
      return address.exposed && address.device.index == kernel->device &&
             address.gid.is_ipv4() == destination.is_ipv4() &&
             address.gid.is_link_local() == destination.is_link_local();
    });
    if (other != all.end()) from = *other;
  }
  const std::optional<Device> out = device(kernel->device);
  if (!from || !out)
    return fail(ENETUNREACH, "no local address has a route to {}", to_string(destination));
  if (!from->exposed && !destination.is_multicast()) return needs_option(from->device.name.data());
  return Route{
      *from, false,
      std::min(active_mtu(), wire::rdma_mtu_within(kernel->mtu ? kernel->mtu : out->mtu)),
      kernel->hop_limit ? static_cast<std::uint8_t>(kernel->hop_limit) : default_hop_limit};
}

Result<> check_exposed(std::string_view exposed) {
  std::vector<std::string> devices;
  for (const Device& device : TRY(read_devices())) devices.emplace_back(device.name.data());
  const std::vector<AssignedAddress> addresses = TRY(read_addresses());
  for (const std::string& name : names_in(exposed)) {
    if (const std::optional<Gid> gid = parse_address(name)) {
      if (std::ranges::count(addresses, *gid, &AssignedAddress::gid) != 0) continue;
      return fail(EINVAL, "{} is not an address of this host; give your own, not the peer's", name);
    }
    if (std::ranges::count(devices, name) != 0) continue;
    std::string choices;
    for (const std::string& device : devices) choices += (choices.empty() ? "" : ", ") + device;
    return fail(EINVAL, "give an IP address of this host, or one of its interfaces: {}", choices);
  }
  return {};
}

std::optional<Gid> parse_address(std::string_view text) {
  const std::string terminated{text};
  if (in_addr v4{}; inet_pton(AF_INET, terminated.c_str(), &v4) == 1)
    return Gid::from_ipv4(v4.s_addr);
  if (Gid v6; inet_pton(AF_INET6, terminated.c_str(), v6.bytes.data()) == 1) return v6;
  return std::nullopt;
}

}  // namespace verbena::net
