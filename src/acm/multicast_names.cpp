#include "acm/multicast_names.h"

#include "acm/log.h"
#include "base/clock.h"
#include "wire/rates.h"

namespace verbena::acm {

MulticastNames::MulticastNames(Services& services, Endpoint& endpoint, sa::PathDatabase& database)
    : services_(services), endpoint_(endpoint), database_(database) {}

Result<std::unique_ptr<MulticastNames>> MulticastNames::open(Services& services, Endpoint& endpoint,
                                                             sa::PathDatabase& database, Time now) {
  const Options& options = services.options();
  const Port& port = endpoint.port;
  std::unique_ptr<MulticastNames> self{new MulticastNames{services, endpoint, database}};
  const auto receive = [names = self.get()](const mad::Address& from, Bytes mad) {
    names->service().receive(from, mad, verbena::now());
  };
  self->qp_ = TRY(DatagramQp::open(
      services.loop(), port.device().verbs.get(),
      {port.number(), endpoint.pkey_index,
       options.resolve_depth + std::max(options.send_depth, 16U), options.recv_depth},
      receive));
  self->names_.emplace(*self->qp_, Random::from_system(),
                       NameService::Limits{{options.timeout, options.retries},
                                           options.resolve_depth,
                                           options.max_paths,
                                           options.addr_timeout},
                       static_cast<NameService::Owner&>(*self));

  self->join(options.min_rate, options.min_mtu, now);
  const wire::PortInfo& info = port.attributes().info;
  const std::uint8_t rate = wire::link_rate_code(info.width, info.speed);
  if (options.route_by_multicast && rate != 0 &&
      (rate != options.min_rate || info.mtu != options.min_mtu)) {
    self->join(rate, info.mtu, now);
  }
  return self;
}

MulticastNames::~MulticastNames() {
  for (const sa::Groups::Holder holder : memberships_) endpoint_.port.groups().leave(holder, now());
}

void MulticastNames::join(std::uint8_t rate, std::uint8_t mtu, Time now) {
  constexpr std::uint8_t site_local = 5;
  const wire::McMemberRecord member{.mgid = wire::acm_group(endpoint_.pkey, rate, mtu),
                                    .port_gid = endpoint_.port.gid(),
                                    .qkey = wire::acm_qkey,
                                    .mtu_selector = wire::Selector::exactly,
                                    .mtu = mtu,
                                    .pkey = endpoint_.pkey,
                                    .rate_selector = wire::Selector::exactly,
                                    .rate = rate,
                                    .scope = site_local,
                                    .join_state = wire::join_state::full_member};
  const auto joined = [this, index = memberships_.size(), group = member.mgid](
                          const Result<wire::McMemberRecord>& record, Time) {
    // Queries go only to the first group. The second just lends its parameters to paths.
    const Result<void> ready = record.and_then(
        [&](const auto& ours) { return index == 0 ? qp_->attach(ours) : Result<void>{}; });
    if (ready) return names_->set_group(index, *record);
    if (ready.error().code == ECANCELED) return;
    log(Level::notice, "{} cannot join {}, so check min_mtu and min_rate: {}",
        endpoint_.port.name(), to_string(group), ready.error().why);
  };
  namespace component = wire::member_component;
  memberships_.push_back(endpoint_.port.groups().join(
      member, component::creation | component::mtu | component::rate | component::scope, now,
      joined));
}

bool MulticastNames::is_local(const wire::AcmAddress& address) const {
  return std::ranges::count(endpoint_.addresses, address, &LocalAddress::address) != 0;
}

void MulticastNames::respond(const mad::Address& to, const wire::Mad& answer, Time now) {
  // The way back may need another service level than the query came with, as on a torus.
  const auto send = [this, to, answer](const Result<sa::Answer>& back, Time) {
    mad::Address address = to;
    if (back) address.sl = back->paths.front().sl;
    qp_->transmit(address, answer, {});
  };
  if (services_.options().route_by_multicast) return qp_->transmit(to, answer, {});
  const sa::PathKey key{
      .destination = to.remote_gid, .source = endpoint_.port.gid(), .pkey = endpoint_.pkey};
  if (const auto known = database_.find(key, now)) return send(*known, now);
  database_.fetch(key, now, send);
}

void MulticastNames::on_heard(const mad::Address& sender, const wire::McMemberRecord& group,
                              Time now) {
  if (!services_.options().route_by_multicast) return;
  const wire::PathRecord path{.dgid = sender.remote_gid,
                              .sgid = endpoint_.port.gid(),
                              .dlid = sender.remote_lid,
                              .slid = endpoint_.port.attributes().info.lid,
                              .flow_label = group.flow_label,
                              .hop_limit = group.hop_limit,
                              .traffic_class = group.traffic_class,
                              .reversible = true,
                              .pkey = endpoint_.pkey,
                              .sl = group.sl,
                              .mtu_selector = group.mtu_selector,
                              .mtu = group.mtu,
                              .rate_selector = group.rate_selector,
                              .rate = group.rate,
                              .packet_lifetime_selector = group.packet_lifetime_selector,
                              .packet_lifetime = group.packet_lifetime};
  database_.store({path}, sa::Origin::multicast, now);
}

void MulticastNames::on_forgotten() {
  if (paths::TableWriter* table = services_.table()) table->withdraw_addresses();
}

}  // namespace verbena::acm
