#include "acm/port.h"

#include "acm/log.h"
#include "base/clock.h"

namespace verbena::acm {
namespace {

/// Events usually come first. This finds what changes without one.
constexpr Duration refresh_period = 5s;
constexpr Duration join_retry_period = 30s;

/// A provider is made for one such state of its port.
bool same_identity(const PortAttributes& a, const PortAttributes& b) {
  return a.is_active() == b.is_active() && a.info.lid == b.info.lid && a.info.lmc == b.info.lmc &&
         a.gids == b.gids && a.pkeys == b.pkeys;
}

/// The default partition, as a full member if possible.
std::uint16_t sa_pkey_index(const std::vector<Pkey>& pkeys) {
  auto found = std::ranges::find(pkeys, default_pkey);
  if (found == pkeys.end()) found = std::ranges::find(pkeys, default_pkey, wire::partition_of);
  return found == pkeys.end() ? 0 : found - pkeys.begin();
}

}  // namespace

Result<std::unique_ptr<Port>> Port::open(Owner& owner, const Device& device,
                                         Device::InfinibandPort identity) {
  auto umad = TRY(UmadPort::open(device.name, identity.number, owner.options().sa_subscribe));
  if (device.simulated) TRY(umad->register_for_smps());
  return std::unique_ptr<Port>{new Port{owner, device, identity, std::move(umad)}};
}

Port::Port(Owner& owner, const Device& device, Device::InfinibandPort identity,
           std::unique_ptr<UmadPort> umad)
    : owner_(owner),
      device_(device),
      identity_(identity),
      name_(fmt::format("{} port {}", device.name, identity.number)),
      umad_(std::move(umad)),
      queue_(*umad_, Random::from_system(),
             {owner.options().sa_depth, owner.options().timeout, owner.options().retries}),
      hears_reports_(umad_->is_registered_for_reports()),
      // Until the SA says. A route file is meant to serve every service even if it never does.
      sa_has_qos_(owner.options().route_preload != Options::RoutePreload::file) {
  if (device.simulated) simulator_ = std::make_unique<Simulator>(*umad_, identity.guid);
  umad_->start(owner.loop(), [this](const mad::Address& from, Bytes mad) { receive(from, mad); });
}

Port::~Port() {
  deactivate(now());
  queue_.cancel_all(now());
}

void Port::receive(const mad::Address& from, Bytes mad) {
  const auto header = wire::decode<wire::MadHeader>(mad);
  if (!header) return;
  const Time time = now();
  if (header->mad_class != wire::MadClass::sa) {
    if (simulator_) simulator_->receive(from, mad, time);
  } else if (!queue_.receive(from, mad, time) && watch_) {
    watch_->receive(from, mad, time);
  }
}

void Port::refresh(Time now) {
  next_refresh_ = now + refresh_period;
  if (!simulator_) return follow(device_.read_port(number()), now);
  if (std::exchange(reading_, true)) return;
  simulator_->read_port(wire::permissive_lid, now, [this](Result<PortAttributes> read, Time time) {
    reading_ = false;
    if (read) read->gids = {wire::make_gid(read->info.gid_prefix, identity_.guid)};
    // ibsim admits one subnet manager to a port.
    if (!started_ && hears_reports_) {
      hears_reports_ =
          read && !read->info.is_sm && simulator_->claim_reports(device_.name, number());
    }
    follow(std::move(read), time);
  });
}

void Port::follow(Result<PortAttributes> read, Time now) {
  const bool is_first = !std::exchange(started_, true);
  if (!read) return log(is_first ? Level::notice : Level::detail, "{}", read.error().why);
  if (stopped_) return;
  const bool same = same_identity(*read, attributes_);
  const bool same_manager = read->info.sm_lid == attributes_.info.sm_lid;
  if (!same) deactivate(now);
  if (!read->is_active() && (is_first || !same)) log(Level::notice, "{} is not active", name_);

  attributes_ = std::move(*read);
  umad_->set_pkey_index(sa_pkey_index(attributes_.pkeys));
  queue_.set_manager(attributes_.info.sm_lid, attributes_.info.sm_sl);
  if (!same && attributes_.is_active()) return activate(now);
  if (!same_manager) reregister(now);
}

void Port::reregister(Time now) {
  if (watch_) watch_->manager_changed(now);
}

void Port::activate(Time now) {
  for (std::uint16_t index = 0; std::cmp_less(index, attributes_.pkeys.size()); ++index) {
    const Pkey pkey = attributes_.pkeys[index];
    const auto is_known = [&](const Endpoint& other) {
      return wire::partition_of(other.pkey) == wire::partition_of(pkey);
    };
    if (wire::partition_of(pkey) == wire::partition_of({}) ||
        std::ranges::any_of(endpoints_, is_known)) {
      continue;
    }
    endpoints_.push_back({*this, pkey, index});
  }
  if (endpoints_.empty()) return log(Level::notice, "{} is in no partition", name_);

  watch_.emplace(queue_, gid(), hears_reports_, static_cast<Listener&>(*this));
  watch_->start(now);
  auto provider = owner_.make_provider(*this);
  refusal_ = provider ? std::nullopt : std::optional{provider.error()};
  if (!provider) {
    log(Level::notice, "{} is not served: {}", name_, provider.error().why);
    return deactivate(now);
  }
  provider_ = std::move(*provider);
  update_addresses();
  log(Level::notice, "{} is active: GID {}, LID {}, subnet manager at LID {}, provider {}", name_,
      to_string(gid()), raw(attributes_.info.lid), raw(attributes_.info.sm_lid), provider_->name());
  if (!hears_reports_) {
    log(Level::notice, "{} gets no reports from the SA, so paths are confirmed every 20 s", name_);
  }
}

void Port::deactivate(Time now) {
  if (!watch_) return;
  queue_.cancel_all(now);
  if (simulator_) simulator_->cancel_finds(now);
  if (stopped_) watch_->stop(now);
  watch_.reset();
  was_served_ |= provider_ != nullptr;
  provider_.reset();
  endpoints_.clear();
  knows_manager_ = false;
}

void Port::stop(Time now) {
  stopped_ = true;
  deactivate(now);
  groups_.leave_all(now);
}

void Port::update_addresses() {
  for (Endpoint& endpoint : endpoints_) {
    const std::vector<LocalAddress> wanted = owner_.addresses_of(endpoint);
    endpoint.addresses.remove_if([&](const LocalAddress& local) {
      if (std::ranges::find(wanted, local) != wanted.end()) return false;
      provider_->remove_address(endpoint, local);
      return true;
    });
    for (const LocalAddress& local : wanted) {
      if (std::ranges::count(endpoint.addresses, local.address, &LocalAddress::address) != 0)
        continue;
      provider_->add_address(endpoint, endpoint.addresses.emplace_back(local));
      log(Level::detail, "{}, partition {:#06x}, is {}", name_, raw(endpoint.pkey), local.text);
    }
  }
}

void Port::on_doubt(Time /*now*/) {
  if (provider_) provider_->on_doubt();
}

void Port::on_port_changed(const Gid& port, Time /*now*/) {
  ++reports_;
  log(Level::detail, "{}: the SA reports that {} came or went", name_, to_string(port));
  if (provider_) provider_->on_port_changed(port);
}

void Port::on_new_manager(bool sa_has_qos, Time now) {
  sa_has_qos_ = sa_has_qos;
  const bool is_change = std::exchange(knows_manager_, true);
  if (is_change) {
    ++manager_changes_;
    log(Level::notice, "{} has a new subnet manager, at LID {}", name_,
        raw(attributes_.info.sm_lid));
  }
  // Joins made a moment ago, as the port was activated, need no repeating.
  const bool is_first = !is_change && queue_.agent().counters().timeouts == 0;
  if (is_first) {
    groups_.retry_failed(now);
  } else {
    groups_.rejoin(now);
  }
  if (provider_) provider_->on_new_manager(is_first, now);
}

Time Port::deadline() const {
  return std::min({next_refresh_, queue_.deadline(), simulator_ ? simulator_->deadline() : never,
                   watch_ ? watch_->deadline() : never, provider_ ? provider_->deadline() : never});
}

void Port::advance(Time now) {
  if (now >= next_refresh_) refresh(now);
  if (now >= next_join_retry_ && !queue_.sa_is_away()) {
    next_join_retry_ = now + join_retry_period;
    groups_.retry_failed(now);
  }
  queue_.advance(now);
  if (simulator_) simulator_->advance(now);
  if (watch_) watch_->advance(now);
  if (provider_) provider_->advance(now);
}

paths::PortFigures Port::figures() const {
  const mad::Agent& agent = queue_.agent();
  paths::PortFigures figures{.active = provider_ != nullptr,
                             .sa_reachable = provider_ != nullptr && !queue_.sa_is_away(),
                             .subscribed = watch_ && watch_->is_subscribed(),
                             .sa_queries = queue_.counters().queries,
                             .sa_path_queries = queue_.counters().path_queries,
                             .sa_retries = agent.counters().retries,
                             .sa_busy = agent.counters().busy,
                             .sa_timeouts = agent.counters().timeouts,
                             .sa_in_flight = agent.in_flight(),
                             .sa_queued = agent.queued(),
                             .sa_reports = reports_,
                             .manager_changes = manager_changes_};
  if (provider_) provider_->add_figures(figures);
  return figures;
}

}  // namespace verbena::acm
