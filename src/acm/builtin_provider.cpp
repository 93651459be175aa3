#include "acm/builtin_provider.h"

#include "acm/log.h"
#include "acm/multicast_names.h"
#include "acm/route_file.h"
#include "base/clock.h"
#include "sa/prefetch.h"
#include "wire/rates.h"

namespace verbena::acm {
namespace {

using wire::AcmCounter;
using wire::AcmEntry;
using wire::AcmStatus;

constexpr Duration expiry_period = 10s;

unsigned paths_to_ask_for(const Port& port) {
  // ibsim's library garbles the last 32 bytes of every MAD, where a third path would be.
  const unsigned most = port.device().simulated ? 2 : sa::max_paths;
  return std::min(1U << port.attributes().info.lmc, most);
}

class TableMirror final : public sa::PathDatabase::Mirror {
 public:
  explicit TableMirror(paths::TableWriter* table) : table_(table) {}

  void publish(const sa::PathKey& key, const sa::Paths& paths) override {
    if (table_ != nullptr) table_->publish(key, paths);
  }
  void withdraw(const sa::PathKey& key) override {
    if (table_ != nullptr) table_->withdraw(key);
  }

 private:
  paths::TableWriter* table_;
};

class BuiltinProvider final : public Provider {
 public:
  BuiltinProvider(Services& services, Port& port)
      : services_(services),
        port_(port),
        database_(port.sa(), mirror_,
                  {.capacity = services.options().max_paths,
                   .paths_per_destination = paths_to_ask_for(port),
                   .lifetime = services.options().route_timeout}) {
    database_.set_qos(port.sa_has_qos());
    for (Endpoint& endpoint : port.endpoints()) open_partition(endpoint);
    // Later, the file would bring back paths that have been found stale since.
    if (services.options().route_preload == Options::RoutePreload::file &&
        !port.was_served_before())
      load_route_file();
  }

  ~BuiltinProvider() override {
    // Look-ups that are still waiting for a name are answered while their partition is whole.
    for (Partition& partition : partitions_) partition.names.reset();
    withdraw_addresses();
  }

  std::string_view name() const override { return builtin_provider_name; }
  void add_address(Endpoint&, const LocalAddress&) override { withdraw_addresses(); }
  void remove_address(Endpoint&, const LocalAddress&) override { withdraw_addresses(); }
  Counters counters(const Endpoint& endpoint) override { return partition_of(endpoint).counters; }

  void resolve(const Request& request) override {
    const wire::AcmMessage& message = request.message;
    Partition& partition = partition_of(request.endpoint);
    ++partition.counters[AcmCounter::resolve];
    Lookup lookup{request.client, message.header, &partition, message.slots[0].flags};
    if (message.slots[0].type == wire::AcmType::path) {
      sa::PathKey key = sa::PathKey::of(message.slots[0].path());
      if (key.source.is_zero()) key.source = port_.gid();
      if (key.pkey == Pkey{}) key.pkey = request.endpoint.pkey;
      return find_paths(lookup, key, now());
    }
    const auto [name_source, source_index, destination_index] = message.header.data;
    lookup.flags = message.slots[destination_index].flags;
    lookup.source = message.slots[source_index].address();
    lookup.destination = message.slots[destination_index].address();
    find_port(lookup, now());
  }

  void query(const Request& request) override {
    Partition& partition = partition_of(request.endpoint);
    count(partition, AcmCounter::route_query);
    const Lookup lookup{request.client, request.message.header, &partition};
    sa::get_path(port_.sa(), request.message.slots[0].path(), now(),
                 [this, lookup](const auto& records, Time) {
                   finish(lookup, records.transform([](const auto& found) {
                     return sa::Answer{{found.list.front()}, sa::Origin::subnet_administrator};
                   }));
                 });
  }

  void add_figures(paths::PortFigures& figures) const override {
    const sa::PathDatabase::Counters& counted = database_.counters();
    figures.paths = database_.size();
    figures.hits = counted.hits;
    figures.misses = counted.misses;
    figures.shared_misses = counted.shared_misses;
    figures.absent = counted.absent;
    figures.unconfirmed = counted.unconfirmed;
    figures.invalidated = counted.invalidated;
    figures.evicted = counted.evicted;
    figures.prefetched = prefetched_;
    figures.prefetch_microseconds = prefetch_time_ / 1us;
    for (const Partition& partition : partitions_) {
      figures.name_queries += partition.counters.values[raw(AcmCounter::address_query)];
    }
  }

  void on_new_manager(bool /*is_first*/, Time now) override {
    database_.set_qos(port_.sa_has_qos());
    if (services_.options().route_preload != Options::RoutePreload::sa) return;
    prefetched_ = 0;
    sa::FindPort find_port;
    if (Simulator* simulator = port_.simulator())
      find_port = std::bind_front(&Simulator::find_port, simulator);
    for (const Endpoint& endpoint : port_.endpoints()) {
      const auto done = [this, start = now](const Result<std::size_t>& stored, Time end) {
        if (!stored)
          return log(Level::notice, "{}: prefetch: {}", port_.name(), stored.error().why);
        prefetched_ += *stored;
        prefetch_time_ = end - start;
        log(Level::notice, "{}: prefetched {} destinations in {} ms", port_.name(), *stored,
            prefetch_time_ / 1ms);
      };
      sa::prefetch(port_.sa(), database_, port_.gid(), endpoint.pkey, port_.attributes().info.lmc,
                   now, done, find_port);
    }
  }

  void on_doubt() override { database_.doubt_all(); }

  void on_port_changed(const Gid& port) override {
    database_.forget_port(port);
    for_each_name_service([&](NameService& names) { names.forget_port(port); });
  }

  void on_path_failed(const Gid& destination) override {
    database_.doubt_destination(destination);
    for_each_name_service([&](NameService& names) { names.forget_port(destination); });
  }

  Time deadline() const override {
    Time earliest = std::min(next_expiry_, database_.deadline());
    for (const Partition& partition : partitions_) {
      if (partition.names) earliest = std::min(earliest, partition.names->service().deadline());
    }
    return earliest;
  }

  void advance(Time now) override {
    for_each_name_service([&](NameService& names) { names.advance(now); });
    database_.advance(now);
    if (now < next_expiry_) return;
    next_expiry_ = now + expiry_period;
    database_.expire(now);
    for_each_name_service([&](NameService& names) { names.expire(now); });
  }

 private:
  struct Partition {
    Endpoint& endpoint;
    Counters counters;
    std::unique_ptr<MulticastNames> names;
  };

  /// What is needed to answer a request later.
  struct Lookup {
    ClientId client;
    wire::AcmHeader header;
    Partition* partition;
    std::uint32_t flags = 0;
    /// Both empty if the request is a path record.
    wire::AcmAddress source, destination;

    bool can_wait() const { return (flags & wire::acm_flag::no_delay) == 0; }
    bool source_was_chosen() const {
      return destination.type != wire::AcmType::none && header.data[0] != 0;
    }
  };

  void open_partition(Endpoint& endpoint) {
    Partition& partition = partitions_.emplace_back(endpoint);
    if (!port_.device().verbs) {
      return log(Level::detail, "{} has no verbs device, so names come only from the hosts file",
                 port_.name());
    }
    auto names = MulticastNames::open(services_, endpoint, database_, now());
    if (!names)
      return log(Level::notice, "{} cannot use multicast: {}", port_.name(), names.error().why);
    partition.names = std::move(*names);
  }

  Partition& partition_of(const Endpoint& endpoint) {
    return *std::ranges::find_if(partitions_,
                                 [&](const auto& one) { return &one.endpoint == &endpoint; });
  }

  void for_each_name_service(const auto& visit) {
    for (Partition& partition : partitions_) {
      if (partition.names) visit(partition.names->service());
    }
  }

  void count(Partition& partition, AcmCounter counter) {
    ++partition.counters[counter];
    ++services_.counters()[counter];
  }

  /// A path from this port to itself, with the link's own rate and MTU.
  wire::PathRecord own_path(Pkey pkey) const {
    const wire::PortInfo& info = port_.attributes().info;
    return {.dgid = port_.gid(),
            .sgid = port_.gid(),
            .dlid = info.lid,
            .slid = info.lid,
            .reversible = true,
            .pkey = pkey,
            .mtu_selector = wire::Selector::exactly,
            .mtu = info.mtu,
            .rate_selector = wire::Selector::exactly,
            .rate = wire::link_rate_code(info.width, info.speed),
            .packet_lifetime_selector = wire::Selector::exactly};
  }

  void load_route_file() {
    wire::PathRecord from = own_path({});
    from.packet_lifetime = port_.attributes().info.subnet_timeout;
    auto routes = read_routes(services_.options().route_data_file, from,
                              [this](const std::string& problem) { services_.complain(problem); });
    if (!routes) return services_.complain(routes.error().why);
    // The file does not say who shares a partition, so it stands only for the port's first.
    for (sa::Paths& paths : *routes) {
      for (wire::PathRecord& path : paths) path.pkey = port_.endpoints().front().pkey;
      database_.store(paths, sa::Origin::route_file, now());
    }
  }

  void find_port(const Lookup& lookup, Time now) {
    Partition& partition = *lookup.partition;
    const Endpoint& endpoint = partition.endpoint;
    const wire::AcmAddress& wanted = lookup.destination;
    sa::PathKey key{.source = port_.gid(), .pkey = endpoint.pkey};
    const auto go_to = [this, key](const Lookup& found, const Result<Gid>& port, Time time) {
      if (!port) return finish(found, Failure{port.error()});
      sa::PathKey full = key;
      full.destination = *port;
      find_paths(found, full, time);
    };

    if (wanted.type == wire::AcmType::gid) return go_to(lookup, wanted.ip(), now);
    if (wanted.type == wire::AcmType::lid) {
      key.destination_lid = static_cast<Lid>(wanted.bytes[0] << 8 | wanted.bytes[1]);
      return find_paths(lookup, key, now);
    }
    if (std::ranges::count(endpoint.addresses, wanted, &LocalAddress::address) != 0) {
      if (services_.options().local_loopback)
        database_.store({own_path(endpoint.pkey)}, sa::Origin::loopback, now);
      return go_to(lookup, port_.gid(), now);
    }
    const Hosts& hosts = services_.configuration().hosts;
    if (const auto host = hosts.find(wanted); host != hosts.end())
      return go_to(lookup, host->second, now);
    if (!partition.names) return finish(lookup, fail(ENODATA, "the hosts file does not list it"));

    NameService& names = partition.names->service();
    if (const auto known = names.find(wanted, now)) return go_to(lookup, *known, now);
    wire::AcmAddress source = lookup.source;
    if (source.type == wire::AcmType::none) {
      source = wire::AcmAddress::from_ip(port_.gid());
      source.type = wire::AcmType::gid;
    }
    NameService::Handler then = [go_to, lookup](const Result<Gid>& port, Time time) {
      go_to(lookup, port, time);
    };
    if (names.ask(source, wanted, now, lookup.can_wait() ? then : nullptr)) {
      count(partition, AcmCounter::address_query);
    }
    if (!lookup.can_wait()) finish(lookup, fail(ENODATA));
  }

  void find_paths(const Lookup& lookup, const sa::PathKey& key, Time now) {
    if (const auto known = database_.find(key, now)) {
      if (*known) count(*lookup.partition, AcmCounter::route_cache);
      return finish(lookup, *known);
    }
    if (lookup.destination.type != wire::AcmType::none)
      count(*lookup.partition, AcmCounter::address_cache);
    sa::PathDatabase::Handler then;
    if (lookup.can_wait())
      then = [this, lookup](const auto& answer, Time) { finish(lookup, answer); };
    if (database_.fetch(key, now, std::move(then)))
      count(*lookup.partition, AcmCounter::route_query);
    if (!lookup.can_wait()) finish(lookup, fail(ENODATA));
  }

  void finish(const Lookup& lookup, const Result<sa::Answer>& answer) {
    if (!answer) {
      const AcmStatus status = status_for(answer.error());
      ++lookup.partition
            ->counters[status == AcmStatus::no_data ? AcmCounter::no_data : AcmCounter::error];
      log(Level::request, "client {}: {}", raw(lookup.client), answer.error().why);
      return services_.answer(lookup.client, lookup.header.answer(status), {});
    }
    wire::AcmMessage message{.header = lookup.header.answer(AcmStatus::success)};
    message.header.data[0] = raw(answer->origin);
    for (const wire::PathRecord& path : answer->paths) {
      message.add(AcmEntry::of(path, wire::path_flags(message.entries().empty())));
      if ((lookup.flags & wire::acm_flag::all_paths) == 0) break;
    }
    if (lookup.source_was_chosen() && lookup.source.type != wire::AcmType::none) {
      message.add(AcmEntry::of(lookup.source, wire::acm_flag::source));
    }
    publish_ends(lookup, answer->paths.front());
    services_.answer(lookup.client, message);
  }

  void publish_ends(const Lookup& lookup, const wire::PathRecord& path) {
    paths::TableWriter* table = services_.table();
    const bool chosen = lookup.source_was_chosen();
    if (table == nullptr || !lookup.destination.is_ip() || !(chosen || lookup.source.is_ip()))
      return;
    const Gid source_ip = lookup.source.is_ip() ? lookup.source.ip() : Gid{};
    table->publish(chosen ? Gid{} : source_ip, lookup.destination.ip(),
                   {source_ip, path.sgid, path.dgid, lookup.partition->endpoint.pkey});
  }

  void withdraw_addresses() {
    if (paths::TableWriter* table = services_.table()) table->withdraw_addresses();
  }

  Services& services_;
  Port& port_;
  TableMirror mirror_{services_.table()};
  sa::PathDatabase database_;
  std::list<Partition> partitions_;
  Time next_expiry_{};
  std::size_t prefetched_ = 0;
  Duration prefetch_time_{};
};

}  // namespace

std::unique_ptr<Provider> make_builtin_provider(Services& services, Port& port) {
  return std::make_unique<BuiltinProvider>(services, port);
}

}  // namespace verbena::acm
