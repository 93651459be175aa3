// What the watcher does with the packets that reach it.

#include "base/clock.h"
#include "cma/request_header.h"
#include "node/port_table.h"
#include "watcher/watcher.h"

namespace verbena::watcher {

namespace {

/// A member that is stopped, or slower than a flood, loses packets past this.
constexpr std::size_t longest_backlog = 4096;

}  // namespace

SharedPort* Watcher::port_at(const Gid& address, int device) {
  const auto found = ports_.find(key_of(address, device));
  return found == ports_.end() ? nullptr : &found->second;
}

void Watcher::read_port(const SharedPort& port) {
  received_.read(port.own_socket());
  for (Bytes packet; !(packet = received_.next()).empty();) route(packet, received_.origin());
}

void Watcher::read_bounces(const SharedPort& port) {
  while (const auto bounce = net::next_bounce(port.outlet())) {
    if (bounce->error != ECONNREFUSED) continue;
    const auto device = static_cast<std::uint32_t>(port.address().device.index);
    undertaker_.manager().peer_gone({.remote_gid = bounce->destination, .device = device}, now());
  }
}

void Watcher::route(Bytes packet, const net::Origin& origin) {
  if (const auto message = net::management_in(packet, origin))
    return route(message->from, message->mad);
  const auto bth = wire::decode<wire::Bth>(packet);
  SharedPort* port = port_at(origin.route.destination, origin.device);
  if (!bth || !port) return;
  const node::Member owner = node_.owner_of(bth->dest_qp);
  // This may be the first packet for a block that the member claimed later.
  if (forward(owner, *port, {.kind = node::Note::Kind::packet, .origin = origin}, packet))
    std::ignore = port->assign(node::block_of(bth->dest_qp), owner);
}

void Watcher::route(const mad::Address& from, const wire::Mad& mad) {
  if (cm::wanted_by(mad)) {
    if (!offer(from, mad)) lobby_.hold(from, mad, now());
    return;
  }
  const std::optional<cm::CommId> id = cm::recipient_of(mad);
  if (!id) return;
  if (*id == cm::CommId{} && lobby_.withdraw(from, mad)) return;
  const node::Member owner =
      *id == cm::CommId{} ? requests_.taker_of(from, mad) : node_.member_in(cm::prefix_of(*id));
  if (forward(owner, from, mad)) return;
  // It may not have found a new watcher yet. An answer in its name would end only the peer's side.
  if (owner && cm::answer_for_nobody(mad) && node_.is_alive(owner)) return;
  undertaker_.manager().receive(from, mad, now());
}

bool Watcher::offer(const mad::Address& from, const wire::Mad& request) {
  if (forward(requests_.taker_of(from, request), from, request)) return true;
  const std::optional<cma::ListenerQuery> query = cma::query_of(request, from);
  if (!query) return false;
  node::Member listener = node_.ports().find_listener(*query);
  // As in the kernel, a listener on another address gives a different rejection from none at all.
  if (!listener) listener = node_.ports().find_listener(query->any_on_port());
  if (!forward(listener, from, request)) return false;
  requests_.add(from, request, listener);
  return true;
}

bool Watcher::forward(node::Member member, const mad::Address& from, const wire::Mad& mad) {
  const SharedPort* port = port_at(from.local_gid, from.device);
  return port && forward(member, *port, {.kind = node::Note::Kind::mad, .sender = from}, mad);
}

bool Watcher::forward(node::Member member, const SharedPort& port, const node::Note& note,
                      Bytes tail) {
  // A process hears the network only on the addresses that its own --network names.
  const auto found = members_.find(member);
  if (found == members_.end() || !port.has_seated(member)) return false;
  Client& client = *found->second;
  if (client.backlog.empty()) {
    const Result<> sent = client.line.send(note, tail);
    if (sent || sent.error().code != EAGAIN) return sent.has_value();
  }
  if (client.backlog.size() < longest_backlog)
    client.backlog.emplace_back(note, std::vector(tail.begin(), tail.end()));
  has_backlog_ = true;
  return true;
}

void Watcher::send_backlogs() {
  has_backlog_ = false;
  for (Client& client : clients_) {
    auto& backlog = client.backlog;
    while (!backlog.empty() && client.line.send(backlog.front().first, backlog.front().second))
      backlog.pop_front();
    has_backlog_ |= !backlog.empty();
  }
}

void Watcher::transmit(const node::Ledger::OwedAck& ack) {
  const SharedPort* port = port_at(ack.route.source, ack.device);
  if (port == nullptr) return;
  const std::size_t size = wire::header_size(ack.headers.bth.opcode);
  wire::encode_headers(ack.headers, unsent_.reserve({&port->outlet(), ack.route}, size));
  unsent_.commit();
}

void Watcher::transmit(const mad::Address& to, const wire::Mad& mad, Duration /*unused*/) {
  if (const SharedPort* port = port_at(to.local_gid, to.device))
    net::add_management(unsent_, port->outlet(), to, mad, std::exchange(next_psn_, next_psn_ + 1));
}

}  // namespace verbena::watcher
