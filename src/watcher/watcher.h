#pragma once

#include <list>
#include <set>

#include "engine/reactor.h"
#include "net/management.h"
#include "node/ledger.h"
#include "node/node.h"
#include "node/watcher_line.h"
#include "watcher/request_log.h"
#include "watcher/shared_port.h"
#include "watcher/undertaker.h"

namespace verbena::watcher {

/// Does for a node what only the kernel could otherwise: it holds the UDP port while processes come
/// and go, hands new requests to their listeners, answers for what nobody owns, and disconnects for
/// a process that was killed. Established connections and data do not pass through it.
///
/// It runs on its reactor's thread, and ends the process when it has no more to do.
class Watcher final : mad::Link {
 public:
  Watcher(Fd listener, node::Node& node, engine::Reactor& reactor);
  Result<> start();

 private:
  /// Only a link-local address needs its device to tell it from others.
  using PortKey = std::pair<Gid, int>;
  static PortKey key_of(const Gid& address, int device) {
    return {address, address.is_link_local() ? device : 0};
  }

  struct Client {
    node::WatcherLine line;
    node::Member member;  ///< Nobody, for `verbena run` itself.
    Fd ledger, lease;
    std::set<PortKey> ports;
    /// Packets for which the line had no room.
    std::deque<std::pair<node::Note, std::vector<std::uint8_t>>> backlog;
  };

  // Clients and their ports.
  Result<> watch(int descriptor, std::function<void()> handler);
  void admit_clients();
  void listen_to(Client& client);
  void obey(Client& client, node::WatcherLine::Incoming incoming);
  Result<int> open_port(Client& client, const net::LocalAddress& address);
  void hang_up(Client& client);
  void dismiss(Client& client);
  void disconnect_for(Client& client);
  void close_unused_ports();
  void catch_up();

  // Packets.
  void read_port(const SharedPort& port);
  void read_bounces(const SharedPort& port);
  void route(Bytes packet, const net::Origin& origin);
  void route(const mad::Address& from, const wire::Mad& mad);
  bool offer(const mad::Address& from, const wire::Mad& request);
  bool forward(node::Member member, const SharedPort& port, const node::Note& note, Bytes tail);
  bool forward(node::Member member, const mad::Address& from, const wire::Mad& mad);
  void send_backlogs();
  SharedPort* port_at(const Gid& address, int device);
  void transmit(const node::Ledger::OwedAck& ack);
  void transmit(const mad::Address& to, const wire::Mad& mad, Duration /*unused*/ = {}) override;

  Fd listener_;
  node::Node& node_;
  engine::Reactor& reactor_;
  std::unique_ptr<engine::Alarm> alarm_;
  std::list<Client> clients_;
  std::map<node::Member, Client*> members_;
  std::map<PortKey, SharedPort> ports_;
  /// Until then, ports stay open for the disconnects that are still unanswered.
  Time closing_until_;
  /// Whoever started us has until then to call.
  Time first_call_by_;
  bool ports_may_be_unused_ = false;
  bool has_backlog_ = false;

  net::ReceiveBatch received_;
  net::SendBatch unsent_;
  Psn next_psn_;
  RequestLog requests_;
  cm::Lobby lobby_;
  Undertaker undertaker_{*this};
};

}  // namespace verbena::watcher
