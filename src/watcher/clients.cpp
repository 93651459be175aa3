// The watcher's clients and their ports.

#include <unistd.h>

#include <algorithm>
#include <thread>

#include "base/clock.h"
#include "node/ledger.h"
#include "node/socket.h"
#include "watcher/watcher.h"

namespace verbena::watcher {

using Kind = node::Note::Kind;

Watcher::Watcher(Fd listener, node::Node& node, engine::Reactor& reactor)
    : listener_(std::move(listener)),
      node_(node),
      reactor_(reactor),
      first_call_by_(now() + 5s),
      lobby_([this](const auto& from, const auto& request) { return offer(from, request); },
             [this](const auto& to, const auto& answer) { transmit(to, answer); }) {}

Result<> Watcher::start() {
  alarm_ = TRY(engine::Alarm::create(reactor_, [this](Time) { catch_up(); }));
  alarm_->ring_by(first_call_by_);
  TRY(watch(node_.door_descriptor(), [this] { node_.serve(); }));
  return watch(listener_.get(), [this] { admit_clients(); });
}

Result<> Watcher::watch(int descriptor, std::function<void()> handler) {
  return reactor_.watch(descriptor, [this, handler = std::move(handler)] {
    handler();
    catch_up();
  });
}

void Watcher::admit_clients() {
  for (;;) {
    Result<Fd> socket = node::accept_from(listener_.get());
    // Out of descriptors, the listener stays readable.
    if (!socket && socket.error().code != EAGAIN) std::this_thread::sleep_for(10ms);
    if (!socket) return;
    first_call_by_ = {};
    Client& client = clients_.emplace_back(node::WatcherLine{std::move(*socket)});
    if (!watch(client.line.descriptor(), [this, &client] { listen_to(client); }))
      clients_.pop_back();
  }
}

void Watcher::listen_to(Client& client) {
  for (int turn = 0; turn < 256; ++turn) {
    auto incoming = client.line.receive();
    if (incoming) {
      obey(client, std::move(*incoming));
      continue;
    }
    // A process of another version learns of the mismatch from any note.
    if (incoming.error().code == EPROTO)
      std::ignore = client.line.send({.kind = Kind::port_refused});
    if (incoming.error().code != EAGAIN) hang_up(client);
    return;
  }
}

void Watcher::obey(Client& client, node::WatcherLine::Incoming incoming) {
  const node::Note& note = incoming.note;
  const PortKey key = key_of(note.address.gid, note.address.device.index);
  switch (note.kind) {
    case Kind::enrol:
      client.member = note.member;
      client.ledger = std::move(incoming.descriptor);
      members_[client.member] = &client;
      break;
    case Kind::lease: client.lease = std::move(incoming.descriptor); break;
    case Kind::leave:
      if (const auto leaver = members_.find(note.member); leaver != members_.end())
        disconnect_for(*leaver->second);
      unsent_.flush();
      std::ignore = client.line.send(note);
      break;
    case Kind::open_port:
      if (const Result<int> socket = open_port(client, note.address)) {
        std::ignore =
            client.line.send({.kind = Kind::port_opened, .address = note.address}, {}, *socket);
      } else {
        const std::string& why = socket.error().why;
        std::ignore = client.line.send(
            {.kind = Kind::port_refused, .error = socket.error().code, .address = note.address},
            {reinterpret_cast<const std::uint8_t*>(why.data()), why.size()});
      }
      break;
    case Kind::close_port:
      if (client.ports.erase(key) != 0) ports_.at(key).unseat(client.member);
      ports_may_be_unused_ = true;
      break;
    case Kind::packet: route(incoming.tail, note.origin); break;
    case Kind::mad: route(note.sender, mad_in(incoming)); break;
    case Kind::port_opened:
    case Kind::port_refused: break;
  }
}

Result<int> Watcher::open_port(Client& client, const net::LocalAddress& address) {
  const PortKey key = key_of(address.gid, address.device.index);
  if (!ports_.contains(key)) {
    const SharedPort& port = ports_.emplace(key, TRY(SharedPort::open(address))).first->second;
    ports_may_be_unused_ = true;
    TRY(watch(port.own_socket(), [this, &port] { read_port(port); }));
    TRY(watch(port.outlet().socket.get(), [this, &port] { read_bounces(port); }));
  }
  client.ports.insert(key);
  return client.member ? ports_.at(key).seat(client.member) : -1;
}

void Watcher::hang_up(Client& client) {
  reactor_.unwatch(client.line.descriptor());
  client.line.close();
  if (!client.lease || !watch(client.lease.get(), [this, &client] { dismiss(client); }))
    dismiss(client);
}

void Watcher::dismiss(Client& client) {
  if (client.lease) reactor_.unwatch(client.lease.get());
  // A member that could not get its ports hangs up and calls again, and its connections go on.
  if (const auto latest = members_.find(client.member);
      latest != members_.end() && latest->second == &client) {
    members_.erase(latest);
    for (auto& [key, port] : ports_) port.unseat(client.member);
    // Noticing the death also frees the member's listeners.
    if (!node_.is_alive(client.member)) disconnect_for(client);
  }
  clients_.remove_if([&](const Client& other) { return &other == &client; });
  ports_may_be_unused_ = true;
}

void Watcher::disconnect_for(Client& client) {
  if (!client.ledger) return;
  auto memory = node::Ledger::adopt_memory(std::move(client.ledger));
  if (!memory) return;
  const node::Ledger ledger{std::move(*memory)};
  if (const auto ack = ledger.owed_ack()) transmit(*ack);
  const std::vector<cm::Record> records = ledger.records();
  if (records.empty()) return;
  for (const cm::Record& record : records) undertaker_.manager().close_for(record, now());
  closing_until_ = now() + 3s;
}

void Watcher::close_unused_ports() {
  ports_may_be_unused_ = false;
  std::erase_if(ports_, [&](const auto& entry) {
    const auto& [key, port] = entry;
    for (const Client& client : clients_)
      if (client.ports.contains(key)) return false;
    reactor_.unwatch(port.own_socket());
    reactor_.unwatch(port.outlet().socket.get());
    return true;
  });
}

void Watcher::catch_up() {
  const Time time = now();
  cm::Manager& manager = undertaker_.manager();
  lobby_.advance(time);
  manager.advance(time);
  unsent_.flush();
  if (has_backlog_) send_backlogs();

  const bool closing = manager.connection_count() != 0 && time < closing_until_;
  if (!closing && ports_may_be_unused_) close_unused_ports();
  if (!closing && clients_.empty() && time >= first_call_by_) _exit(0);
  alarm_->ring_by(std::min({lobby_.deadline(), manager.deadline(), closing ? closing_until_ : never,
                            has_backlog_ ? time + 1ms : never,
                            time < first_call_by_ ? first_call_by_ : never}));
}

}  // namespace verbena::watcher
