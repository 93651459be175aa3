#include "engine/connection_manager.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>

#include "base/duration.h"
#include "engine/connection_channel.h"
#include "engine/engine.h"
#include "engine/tap.h"
#include "engine/udp_link.h"
#include "node/port_table.h"

namespace verbena::engine {
namespace {

bool ipv6_binds_only_ipv6() {
  // Not open() and read(), which are cancellation points.
  const Fd sysctl{static_cast<int>(
      syscall(SYS_openat, AT_FDCWD, "/proc/sys/net/ipv6/bindv6only", O_RDONLY | O_CLOEXEC))};
  char digit = '0';
  if (sysctl) syscall(SYS_read, sysctl.get(), &digit, 1);
  return digit == '1';
}

}  // namespace

Result<std::unique_ptr<ConnectionManager>> ConnectionManager::create(Engine& engine) {
  cma::Config config{.ipv6_only = ipv6_binds_only_ipv6(),
                     .loopback_has_device = !engine.interfaces().network_enabled()};
  config.cm.prefix = engine.node().self().slot();
  config.cm.ca_guid = engine.device().guid();
  const ibv_port_attr port = engine.port().attributes();
  config.lids = {Lid{port.lid}, port.lmc};
  config.cm.connect_timeout =
      TRY(duration_setting(Setting::connect_timeout)).value_or(Duration::max());
  auto manager = std::make_unique<ConnectionManager>(engine, config);
  manager->alarm_ = TRY(
      Alarm::create(engine.reactor(), std::bind_front(&ConnectionManager::advance, manager.get())));
  return manager;
}

ConnectionManager::ConnectionManager(Engine& engine, const cma::Config& config)
    : engine_(engine),
      router_(engine),
      agent_(router_, engine.node().ports(), engine.port().resolver(), Random::from_system(),
             config, engine.udp_link() ? &engine.udp_link()->ledger() : nullptr) {}

Result<std::unique_ptr<cma::Channel>> ConnectionManager::create_channel() {
  return std::make_unique<ConnectionChannel>(*this, TRY(EventSignal::create(engine_.progress())));
}

void ConnectionManager::end_turn() {
  const Time deadline = std::min(agent_.manager().deadline(), router_.deadline());
  mutex_.unlock();
  alarm_->ring_by(deadline);
}

void ConnectionManager::advance(Time time) {
  const Turn turn{*this};
  router_.advance(time);
  agent_.manager().advance(time);
}

void ConnectionManager::on_message(node::Member from, Bytes message) {
  Envelope envelope;
  if (message.size() != sizeof envelope) return;
  std::memcpy(&envelope, message.data(), sizeof envelope);
  receive(envelope.address.seen_from_far_end(peer_of(from)), envelope.mad,
          envelope.from_lobby ? node::Member{} : from);
}

void ConnectionManager::on_member_gone(node::Member member) {
  const Turn turn{*this};
  agent_.manager().peer_gone({.peer = peer_of(member)}, now());
}

void ConnectionManager::on_wire_message(const mad::Address& from, const wire::Mad& mad) {
  receive(from, mad, {});
}

void ConnectionManager::receive(const mad::Address& from, const wire::Mad& mad,
                                node::Member sender) {
  if (engine_.tap().is_on()) return engine_.tap().receive(from, mad, sender);
  receive_untapped(from, mad);
}

void ConnectionManager::receive_untapped(const mad::Address& from, const wire::Mad& mad) {
  const Turn turn{*this};
  agent_.manager().receive(from, mad, now());
}

void ConnectionManager::on_host_unreachable(const mad::Address& host) {
  const Turn turn{*this};
  agent_.manager().peer_gone(host, now());
}

void ConnectionManager::on_interfaces_changed(const net::Changes& changes) {
  const Turn turn{*this};
  for (const int device : changes.readdressed) agent_.device_changed(device);
  for (const int device : changes.deleted) agent_.device_removed(device, now());
}

}  // namespace verbena::engine
