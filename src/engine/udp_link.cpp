// The UDP link's sockets, and its line to the watcher.

#include "engine/udp_link.h"

#include <dlfcn.h>

#include "base/clock.h"
#include "base/trace.h"
#include "engine/engine.h"

namespace verbena::engine {

namespace {

using SocketKind = UdpSockets::Entry::Kind;

std::string_view library_folder() {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&library_folder), &library);
  const std::string_view path = library.dli_fname != nullptr ? library.dli_fname : "";
  return path.substr(0, path.rfind('/'));
}

}  // namespace

UdpLink::UdpLink(Engine& engine, node::SharedMemory ledger)
    : engine_(engine), ledger_(std::move(ledger)), management_(engine.interfaces()) {
  for (auto& path : paths_) path = std::make_shared<UdpPath>(engine.interfaces());
}

Result<std::unique_ptr<UdpLink>> UdpLink::create(Engine& engine) {
  auto link = std::make_unique<UdpLink>(engine, TRY(node::Ledger::create_memory()));
  UdpLink* self = link.get();
  TRY(link->sockets_.open());
  TRY(link->attach());
  link->reattach_ =
      TRY(Alarm::create(engine.reactor(), [self](Time time) { self->attach_again(time); }));
  TRY(engine.reactor().watch_once(link->sockets_.descriptor(), [self] {
    self->armed_ = false;
    // If another thread is receiving, sleep until it is done: it may need this processor.
    std::ignore = std::unique_lock{self->receiving_};
    self->engine_.progress().serve();
  }));
  return link;
}

void UdpLink::arm() {
  if (!armed_.exchange(true)) engine_.reactor().rearm(sockets_.descriptor());
}

Result<> UdpLink::attach() {
  const node::Note enrol{.kind = node::Note::Kind::enrol, .member = engine_.node().self()};
  auto [line, ports] = TRY(node::WatcherLine::attach(
      library_folder(), {enrol, ledger_.descriptor()}, engine_.interfaces()));
  line_ = std::move(line);
  for (auto& [address, socket] : ports) add_port(address, std::move(socket));
  return sockets_.add({SocketKind::line, line_.descriptor()});
}

void UdpLink::add_port(const net::LocalAddress& address, Fd socket) {
  const int descriptor = socket.get();
  if (!sockets_.add(
          {SocketKind::port, descriptor, std::move(socket), address.gid, address.device.index}))
    return;
  VERBENA_TRACE(trace::Topic::network, "receiving RoCEv2 at {} on {}", to_string(address.gid),
                address.device.name.data());
}

void UdpLink::lose_watcher() {
  // With its socket gone, the kernel has renumbered ours, and they would keep the next one out.
  sockets_.remove_if([](const UdpSockets::Entry& entry) {
    return entry.kind == SocketKind::port || entry.kind == SocketKind::line;
  });
  line_.close();
  VERBENA_TRACE(trace::Topic::network, "the watcher has ended, so another is started");
  reattach_->ring_by(now());
}

void UdpLink::attach_again(Time time) {
  const std::lock_guard lock{receiving_};
  if (const Result<> attached = attach(); !attached) {
    trace::tell_user("cut off from the network for now: " + attached.error().why);
    return reattach_->ring_by(time + 1s);
  }
  VERBENA_TRACE(trace::Topic::network, "the watcher is back");
}

void UdpLink::on_interfaces_changed(const net::Changes& changes) {
  const std::lock_guard lock{receiving_};
  for (const net::LocalAddress& address : changes.removed) {
    if (!address.exposed) continue;
    sockets_.remove_if([&](const UdpSockets::Entry& entry) {
      return entry.kind == SocketKind::port && entry.address == address.gid &&
             entry.device == address.device.index;
    });
    std::ignore = line_.send({.kind = node::Note::Kind::close_port, .address = address});
  }
  for (const net::LocalAddress& address : changes.added) {
    if (!address.exposed) continue;
    std::ignore = line_.send({.kind = node::Note::Kind::open_port, .address = address});
    sockets_.for_each([&](const UdpSockets::Entry& entry) {
      if (entry.kind == SocketKind::group && entry.address.is_ipv4() == address.gid.is_ipv4())
        std::ignore = net::join_group(entry.owned, entry.address, address.device);
    });
  }
}

// The watcher would notice our end, but in a container it may end with us.
void UdpLink::leave_network() {
  if (ledger_.was_used()) node::WatcherLine::take_leave(engine_.node().self());
}

Result<> UdpLink::join(const Gid& group) {
  std::vector<net::LocalAddress> addresses = engine_.interfaces().addresses();
  std::erase_if(addresses, [&](const net::LocalAddress& address) {
    return !address.exposed || address.gid.is_ipv4() != group.is_ipv4();
  });
  if (addresses.empty()) return {};
  Fd socket = TRY(net::open_group(group, addresses.front().device));
  for (const net::LocalAddress& address : addresses)
    TRY(net::join_group(socket, group, address.device));
  const int descriptor = socket.get();
  return sockets_.add({SocketKind::group, descriptor, std::move(socket), group});
}

void UdpLink::leave(const Gid& group) {
  sockets_.remove_if([&](const UdpSockets::Entry& entry) {
    return entry.kind == SocketKind::group && entry.address == group;
  });
}

void UdpLink::after_fork(bool in_child) {
  if (in_child) {
    sockets_.abandon();
    line_.close();
    ledger_.abandon();
  }
  sockets_.unlock();
}

}  // namespace verbena::engine
