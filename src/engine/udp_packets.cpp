// What the UDP link does with the packets that reach it, and with MADs.

#include "base/trace.h"
#include "cm/routing.h"
#include "engine/connection_manager.h"
#include "engine/engine.h"
#include "engine/udp_link.h"
#include "engine/unpack.h"

namespace verbena::engine {

namespace {

/// Of a MAD's header and its leading communication IDs, which others cannot guess. Never 0.
std::uint32_t digest_of(Bytes mad) {
  const Bytes start = mad.first(wire::size_of<wire::MadHeader> + 2 * sizeof(cm::CommId));
  return std::hash<std::string_view>{}(
             {reinterpret_cast<const char*>(start.data()), start.size()}) |
         1U << 31;
}

}  // namespace

/// Takes one batch of packets.
class UdpLink::Intake {
 public:
  /// Packets that the watcher has passed on are never passed back.
  Intake(UdpLink& link, bool from_watcher) : link_(link), from_watcher_(from_watcher) {}

  void take(Bytes bytes, const net::Origin& origin) {
    const verbs::Route route{origin.route, origin.device};
    transport::Packet packet;
    const wire::Bth& bth = packet.headers.bth;
    if (!unpack_udp(bytes, route, packet)) [[unlikely]] {
      return net::count_drop(link_.malformed_, origin, "its headers or its length are not valid");
    }
    if (bth.dest_qp == management_qpn) return take_management(bytes, origin);

    if (!delivery_) delivery_.emplace(link_.engine_.device());
    if (delivery_->deliver(packet)) [[likely]]
      return;
    if (is_anothers(link_.engine_.node().owner_of(bth.dest_qp))) {
      std::ignore = link_.line_.send({.kind = node::Note::Kind::packet, .origin = origin}, bytes);
    } else {
      net::count_drop(link_.unwanted_, origin,
                      "no QP of that number is ready and connected to the sender");
    }
  }

  Qpn finish_and_await_reply() {
    return delivery_ ? delivery_->finish_and_await_reply(link_.ledger_) : Qpn{};
  }

 private:
  // The kernel steers packets that it has joined by the first of them.
  bool is_anothers(node::Member owner) const {
    return !from_watcher_ && owner && owner != link_.engine_.node().self();
  }

  void take_management(Bytes bytes, const net::Origin& origin) {
    const auto message = net::management_in(bytes, origin);
    if (!message) return net::count_drop(link_.malformed_, origin, "it is for QP 1, but is no MAD");
    const std::optional<cm::CommId> id = cm::recipient_of(message->mad);
    if (!id || cm::prefix_of(*id) != link_.engine_.node().self().slot()) {
      std::ignore =
          link_.line_.send({.kind = node::Note::Kind::mad, .sender = message->from}, message->mad);
      return;
    }
    // The connection manager may take any QP's lock.
    delivery_.reset();
    link_.engine_.connections().on_wire_message(message->from, message->mad);
  }

  UdpLink& link_;
  bool from_watcher_;
  std::optional<Device::Delivery> delivery_;
};

bool UdpLink::poll() {
  const std::unique_lock lock{receiving_, std::try_to_lock};
  if (!lock) return false;
  stop_awaiting_reply();
  const UdpSockets::Ready ready = sockets_.ready();
  for (const auto& entry : ready) {
    using enum UdpSockets::Entry::Kind;
    switch (entry->kind) {
      case port:
      case group: read_packets(entry->descriptor); break;
      case line: read_line(); break;
      case bounces: read_bounces(*entry->outlet); break;
    }
  }
  return !ready.empty();
}

void UdpLink::read_packets(int socket) {
  received_.read(socket);
  Intake intake{*this, false};
  for (Bytes packet; !(packet = received_.next()).empty();) intake.take(packet, received_.origin());
  if (has_backlog()) return;
  awaited_ = intake.finish_and_await_reply();
  // Until the link is armed, the background thread is sure to poll again.
  if (armed_) stop_awaiting_reply();
}

void UdpLink::stop_awaiting_reply() {
  if (!has_backlog()) return;
  engine_.device().stop_awaiting_reply(awaited_);
  ledger_.settle();
  awaited_ = Qpn{};
}

void UdpLink::read_line() {
  for (int turn = 0; turn < 64; ++turn) {
    auto incoming = line_.receive();
    // Hanging up would look like our death, and the watcher would end our connections.
    if (!incoming && incoming.error().code == EMFILE)
      return trace::tell_user("cannot use a new address: " + incoming.error().why);
    if (!incoming) return incoming.error().code == EAGAIN ? void() : lose_watcher();
    const node::Note& note = incoming->note;
    using enum node::Note::Kind;
    if (note.kind == mad) {
      engine_.connections().on_wire_message(note.sender, node::mad_in(*incoming));
    } else if (note.kind == packet) {
      Intake{*this, true}.take(incoming->tail, note.origin);
    } else if (note.kind == port_opened) {
      add_port(note.address, std::move(incoming->descriptor));
    } else if (note.error != EADDRNOTAVAIL) {
      trace::tell_user(node::refusal_in(*incoming).why);
    }
  }
}

void UdpLink::send_mad(const mad::Address& to, const wire::Mad& mad) {
  const std::uint32_t digest = digest_of(mad);
  sent_[digest % sent_.size()].store(digest, std::memory_order_relaxed);
  if (const net::Outlet* outlet = management_.send(to, mad)) {
    std::ignore = sockets_.add({.kind = UdpSockets::Entry::Kind::bounces,
                                .descriptor = outlet->socket.get(),
                                .outlet = outlet});
  }
}

void UdpLink::read_bounces(const net::Outlet& outlet) {
  while (const std::optional<net::Bounce> bounce = net::next_bounce(outlet)) {
    const std::uint32_t digest = digest_of(Bytes{bounce->start}.subspan(net::mad_offset));
    if (sent_[digest % sent_.size()].load(std::memory_order_relaxed) != digest) continue;
    // Any other error may pass, as when a link is down for a moment.
    const bool refused = bounce->error == ECONNREFUSED;
    VERBENA_TRACE(trace::Topic::connection, "cannot reach {}: {}", to_string(bounce->destination),
                  refused ? "nothing there has UDP port 4791 open; is its --network missing?"
                          : std::strerror(bounce->error));
    if (!refused) continue;
    engine_.connections().on_host_unreachable(
        {.local_gid = outlet.address.gid,
         .remote_gid = bounce->destination,
         .device = static_cast<std::uint32_t>(outlet.address.device.index)});
  }
}

}  // namespace verbena::engine
