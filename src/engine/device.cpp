#include "engine/device.h"

#include "base/clock.h"
#include "base/trace.h"
#include "engine/broken_path.h"
#include "engine/engine.h"
#include "engine/faults.h"
#include "engine/mappings.h"
#include "engine/outbound_link.h"
#include "engine/tap.h"
#include "engine/udp_link.h"
#include "verbs/transitions.h"

namespace verbena::engine {

[[gnu::always_inline]] inline bool Device::Delivery::enter(Qpn number) {
  if (current_ == nullptr || current_->endpoint.number() != number) {
    leave();
    current_ = device_.qps_.find(number);
    if (current_ == nullptr) return false;
    current_->mutex.lock();
  }
  return true;
}

bool Device::Delivery::deliver_to(Qpn number, const transport::Packet& packet) {
  return enter(number) && current_->endpoint.receive(packet);
}

bool Device::Delivery::deliver_through_tap(const transport::Packet& packet) {
  const Qpn number = packet.headers.bth.dest_qp;
  wire::GlobalRoute came;
  if (packet.route != nullptr) {
    came = packet.route->global;
  } else if (enter(number) && current_->endpoint.state() >= IBV_QPS_RTR) {
    came = current_->endpoint.route().global;
    std::swap(came.source, came.destination);
  } else {
    return false;
  }
  bool taken = true;
  tap_->receive(packet, came, [&] { taken = deliver_untapped(packet); });
  return taken;
}

bool Device::Delivery::deliver_to_group(const transport::Packet& packet) {
  if (!packet.headers.has(wire::trait::deth)) return false;
  bool taken = false;
  for (const Qpn number : device_.attachments_.of(packet.route->global.destination)) {
    taken |= deliver_to(number, packet);
  }
  return taken;
}

void Device::Delivery::leave() {
  Qp* qp = std::exchange(current_, nullptr);
  if (qp == nullptr) return;
  const std::lock_guard lock{qp->mutex, std::adopt_lock};
  qp->endpoint.advance();
}

Qpn Device::Delivery::finish_and_await_reply(node::Ledger& ledger) {
  Qp* qp = std::exchange(current_, nullptr);
  if (qp == nullptr) return {};
  const std::lock_guard lock{qp->mutex, std::adopt_lock};
  transport::Endpoint& endpoint = qp->endpoint;
  if (!endpoint.advance_and_await_reply()) return {};
  if (const auto ack = endpoint.held_ack())
    ledger.owe({endpoint.route().global, endpoint.route().device, *ack});
  return endpoint.number();
}

Result<std::unique_ptr<Device>> Device::create(Engine& engine, Guid guid) {
  auto device = std::make_unique<Device>(engine, guid, Random::from_system());
  device->alarm_ = TRY(
      Alarm::create(engine.reactor(), [self = device.get()](Time time) { self->on_alarm(time); }));
  return device;
}

Device::Device(Engine& engine, Guid guid, Random random)
    : engine_(engine),
      guid_(guid),
      keys_(random.split(),
            [](const void* start, std::size_t length, bool writable) {
              return check_mapped(start, length, writable).has_value();
            }),
      qps_(engine.node(), random.next()),
      attachments_(engine) {}

Device::~Device() = default;

void Device::deregister(const verbs::Region& region) {
  keys_.remove(region);
  // In this order, since a responder that still has the region may yet grant it.
  wait_for_readers(Guarded::objects);
  engine_.local_links().revoke_key(region.key);
}

Result<std::unique_ptr<Qp>> Device::create_qp(const ibv_qp_init_attr& init,
                                              const verbs::QueuePair::Parts& parts) {
  const Qpn number = TRY(qps_.reserve());
  try {
    auto qp = std::make_unique<Qp>(init, parts, number, static_cast<Host&>(*this));
    qps_.publish(*qp);
    return qp;
  } catch (const std::bad_alloc&) {
    qps_.release(number);
    throw;
  }
}

void Device::withdraw(Qp& qp) {
  for (const Gid& group : groups_of(qp)) std::ignore = detach(qp, group);
  qps_.release(qp.endpoint.number());
  wait_for_readers(Guarded::objects);
  const std::lock_guard lock{timers_mutex_};
  qp.cancel_deadline();
}

Result<> Device::modify(Qp& qp, const ibv_qp_attr& wanted, int mask) {
  const Locked locked{qp};
  return apply(qp.endpoint, wanted, mask);
}

Result<> Device::apply(transport::Endpoint& endpoint, const ibv_qp_attr& wanted, int mask) {
  TRY(verbs::check_modification(endpoint.type(), endpoint.state(), wanted, mask));
  if ((mask & IBV_QP_PKEY_INDEX) != 0) TRY(check_pkey_index(wanted.pkey_index));
  const verbs::Route route =
      (mask & IBV_QP_AV) != 0 ? TRY(route_of(wanted.ah_attr)) : verbs::Route{};
  const verbs::Route alternate =
      (mask & IBV_QP_ALT_PATH) != 0 ? TRY(route_of(wanted.alt_ah_attr)) : verbs::Route{};
  const bool loads_alternate = (mask & IBV_QP_ALT_PATH) != 0 && engine_.port().migrates_paths();
  if (loads_alternate) TRY(check_pkey_index(wanted.alt_pkey_index));
  ibv_qp_attr effective = wanted;
  effective.ah_attr.grh.hop_limit = route.global.hop_limit;
  effective.dest_qp_num &= 0xff'ffff;  // Adapters drop the high bits.
  const bool was_unconnected = endpoint.state() == IBV_QPS_INIT && endpoint.type() != IBV_QPT_UD;
  if ((mask & IBV_QP_DEST_QPN) != 0) TRY(prepare_link(route, Qpn{effective.dest_qp_num}));
  endpoint.modify(effective, mask, route, loads_alternate ? &alternate : nullptr);
  if (was_unconnected && endpoint.state() == IBV_QPS_RTR && tap_.load() != nullptr)
    engine_.faults().on_connected(endpoint.number());
  return {};
}

// A lack of descriptors would otherwise show only later, as a peer that does not answer.
Result<> Device::prepare_link(const verbs::Route& route, Qpn destination) {
  const node::Member owner = engine_.node().owner_of(destination);
  if (!owner || engine_.port().reach(route, owner) != Port::Reach::local) return {};
  const Result<> linked = engine_.local_links().dial(owner);
  if (linked || linked.error().code == ECONNREFUSED) return {};
  return fail_setup(linked.error().code, "cannot link to a local process: {}", linked.error().why);
}

Result<> Device::check_pkey_index(unsigned index) {
  const std::size_t size = engine_.port().pkeys().size();
  if (index < size) return {};
  return fail(EINVAL, "the P_Key index is {}, and the port's table has {} entries", index, size);
}

Result<verbs::Route> Device::route_of(const ibv_ah_attr& address) {
  if (address.port_num != verbs::limits::port) {
    return fail(EINVAL, "the address names port {}, and the device has only port 1",
                address.port_num);
  }
  return engine_.port().route_of(address);
}

std::shared_ptr<transport::Path> Device::path_to(const verbs::Route& route, Qpn destination,
                                                 unsigned lane) {
  return engine_.tap().around(link_to(route, destination, lane));
}

std::shared_ptr<transport::Path> Device::link_to(const verbs::Route& route, Qpn destination,
                                                 unsigned lane) {
  const auto network = [&] {
    return engine_.udp_link() ? engine_.udp_link()->path(lane) : nullptr;
  };
  const node::Member owner = engine_.node().owner_of(destination);
  const Port::Reach reach = engine_.port().reach(route, owner);
  if (reach == Port::Reach::group) {
    if (destination != multicast_qpn) return nullptr;
    return std::make_shared<MulticastPath>(engine_.node(), engine_.local_links(), lane, network());
  }
  if (reach == Port::Reach::network) return network();
  if (!owner) return nullptr;
  auto found = engine_.local_links().lane_to(owner, lane);
  if (found && reach == Port::Reach::astray) return std::make_shared<BrokenPath>(std::move(*found));
  if (found) return std::move(*found);
  if (found.error().code != ECONNREFUSED) {
    trace::tell_user(fmt::format("cannot link to a local process: {}", found.error().why));
  }
  return nullptr;
}

std::uint32_t Device::port_mtu() { return engine_.port().mtu(); }

Pkey Device::pkey_at(std::uint16_t index) { return engine_.port().pkeys()[index]; }

Result<> Device::attach(Qp& qp, const Gid& group, Lid lid) {
  if (qp.endpoint.type() != IBV_QPT_UD) return fail(EINVAL, "only a UD QP can receive multicast");
  if (!group.is_multicast()) return fail(EINVAL, "{} is not a multicast group", to_string(group));
  TRY(engine_.port().check_group_lid(lid));
  return attachments_.attach(group, qp.endpoint.number());
}

Result<> Device::detach(Qp& qp, const Gid& group) {
  return attachments_.detach(group, qp.endpoint.number());
}

std::vector<Gid> Device::groups_of(Qp& qp) {
  if (qp.endpoint.type() != IBV_QPT_UD) return {};
  return attachments_.groups_of(qp.endpoint.number());
}

void Device::add_port_observer(verbs::Observer& observer) {
  const std::lock_guard lock{observers_mutex_};
  port_observers_.push_back(&observer);
}

void Device::remove_port_observer(verbs::Observer& observer) {
  const std::lock_guard lock{observers_mutex_};
  std::erase(port_observers_, &observer);
}

void Device::report_port_event(ibv_event_type event) {
  const std::lock_guard lock{observers_mutex_};
  for (verbs::Observer* observer : port_observers_) observer->on_event(event);
}

template <class Act>
void Device::with_qp(Qpn number, Act act) {
  const ReadSection section{Guarded::objects};
  if (Qp* qp = qps_.find(number)) {
    const std::lock_guard lock{qp->mutex};
    act(qp->endpoint);
  }
}

Result<> Device::modify(Qpn number, const ibv_qp_attr& wanted, int mask) {
  Result<> result = fail(ENOENT, "this process has no QP {:#x}", raw(number));
  with_qp(number, [&](transport::Endpoint& endpoint) { result = apply(endpoint, wanted, mask); });
  return result;
}

void Device::attach_tap(Tap& tap) { tap_ = &tap; }

void Device::resume(Qpn qp) {
  with_qp(qp, [](transport::Endpoint& endpoint) { endpoint.resume(); });
}

void Device::stop_awaiting_reply(Qpn qp) {
  with_qp(qp, [](transport::Endpoint& endpoint) { endpoint.stop_awaiting_reply(); });
}

void Device::on_bounce(node::Member from, Qpn requester, Qpn responder) {
  with_qp(requester, [&](transport::Endpoint& endpoint) {
    if (endpoint.is_lossless() && engine_.tap().may_lose(from)) endpoint.renew_path();
    endpoint.on_bounce(from.handle(), responder);
  });
}

void Device::on_member_gone(node::Member member) {
  for_each_qp([&](transport::Endpoint& endpoint) { endpoint.on_peer_died(member.handle()); });
}

void Device::for_each_qp(const std::function<void(transport::Endpoint&)>& act) {
  for (const Qpn number : qps_.numbers()) with_qp(number, std::cref(act));
}

Time Device::now() { return verbena::now(); }

void Device::wake_at(Qpn qp, Time deadline) {
  const std::lock_guard lock{timers_mutex_};
  if (Qp* found = qps_.find(qp)) timers_.schedule(*found, deadline);
  alarm_->ring_by(deadline);
}

void Device::on_alarm(Time time) {
  // An answer that has arrived is no silence.
  engine_.progress().serve();
  for (;;) {
    std::unique_lock lock{timers_mutex_};
    const Qp* due = timers_.pop_due(time);
    if (due == nullptr) return alarm_->ring_by(timers_.deadline());
    const Qpn number = due->endpoint.number();
    lock.unlock();
    with_qp(number, [&](transport::Endpoint& endpoint) { endpoint.on_timer(time); });
  }
}

}  // namespace verbena::engine
