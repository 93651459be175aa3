#include "sim/oracle.h"

#include <cstring>

namespace verbena::sim {
namespace {

using cma::EventType;

Token token_in(const cma::Event& event) {
  Token token;
  std::memcpy(&token, event.private_data.data(), sizeof token);
  return token;
}

/// Whether either host lost power during the connection's life.
bool met_outage(const End& end) {
  const End& client = end.role == End::Role::client ? end : *end.peer;
  return std::max(client.outages->over, client.far_outages->over) >= client.connected;
}

void check_qps_fit(const End& sender, const End& receiver) {
  const ibv_qp_attr &ours = sender.terms, &theirs = receiver.terms;
  require(ours.dest_qp_num == receiver.qpn && ours.sq_psn == theirs.rq_psn &&
              ours.max_rd_atomic == theirs.max_dest_rd_atomic && ours.path_mtu == theirs.path_mtu,
          "the QPs of IDs {} and {} do not fit together", sender.number, receiver.number);
}

}  // namespace

bool End::saw_the_end() const {
  return saw(EventType::rejected) || saw(EventType::unreachable) || saw(EventType::disconnected) ||
         (datagram && saw(EventType::established));
}

bool End::is_up() const {
  return !datagram && !closed && !saw_the_end() &&
         (role == Role::client ? agreed : saw(EventType::established));
}

End& Oracle::add(End::Role role, bool datagram, const Outages& outages) {
  ends_.push_back({static_cast<std::uint32_t>(ends_.size()), role, datagram, &outages});
  return ends_.back();
}

End& Oracle::named(std::uint32_t number) {
  require(number < ends_.size(), "private data arrived damaged");
  return ends_[number];
}

void Oracle::on_request(End& server, const cma::Event& event, mad::Peer process, Time started) {
  ++run_.tally["requests"];
  End& client = named(token_in(event).client);
  require(client.connected != never && client.datagram == server.datagram &&
              (client.datagram || event.param.conn.qp_num == client.qpn),
          "ID {} got a request that nobody made", server.number);
  // A process cannot know how long its predecessor's MRA has made the client persist.
  require(started > client.connected || std::ranges::count(client.heard_by, process) == 0,
          "the request of ID {} was reported twice", client.number);
  client.heard_by.push_back(process);
  server.peer = &client;
}

void Oracle::on_reply(End& client, const cma::Event& event, std::uint32_t qpn) {
  End& server = named(token_in(event).server);
  require(token_in(event).client == client.number && server.peer == &client && server.agreed &&
              qpn == server.qpn,
          "ID {} got a reply that was not made for it", client.number);
  client.peer = &server;
}

void Oracle::on_event(End& end, const cma::Event& event) {
  const auto expect = [&](bool holds, const char* otherwise) {
    require(holds, "ID {} got event {} with status {} {}", end.number, raw(event.type),
            event.status, otherwise);
  };
  const bool is_route =
      event.type == EventType::route_resolved || event.type == EventType::route_error;
  if (is_route && std::exchange(end.awaits_alternate, false)) {
    ++run_.tally[event.status == 0 ? "alternate paths loaded" : "alternate paths refused"];
    return;
  }
  expect(!end.saw(event.type), "twice");
  expect(!end.saw_the_end() || event.type == EventType::timewait_exit, "after its last one");
  const bool is_client = end.role == End::Role::client;

  switch (event.type) {
    case EventType::addr_resolved:
    case EventType::route_resolved: expect(is_client, "but is no client"); break;
    case EventType::route_error:
      ++run_.tally["routes not found"];
      expect(end.asked_for_route && !end.saw(EventType::route_resolved), "unasked");
      break;
    case EventType::connect_response:
      expect(is_client && !end.datagram, "but did not connect");
      on_reply(end, event, event.param.conn.qp_num);
      break;
    case EventType::established:
      ++run_.tally[end.datagram ? "datagram services found" : "connections established"];
      expect(is_client == end.datagram, "on the wrong side");
      if (end.datagram) {
        on_reply(end, event, event.param.ud.qp_num);
      } else {
        expect(end.peer->peer == &end && end.peer->agreed, "though its client never confirmed");
      }
      break;
    case EventType::rejected:
      ++run_.tally[event.status == raw(wire::RejectReason::stale_connection) ? "stale connections"
                                                                             : "rejections"];
      break;
    case EventType::unreachable:
      ++run_.tally[event.status == -ETIMEDOUT ? "timeouts" : "other unreachable peers"];
      break;
    case EventType::disconnected:
      ++run_.tally["disconnections"];
      expect(end.agreed, "before it agreed to connect");
      check_disconnect_has_cause(end);
      break;
    case EventType::timewait_exit:
      ++run_.tally["time-waits"];
      expect(end.saw(EventType::disconnected), "before it was disconnected");
      break;
    default: expect(false, "for no reason");
  }
  end.events_seen |= 1U << raw(event.type);
}

void Oracle::check_disconnect_has_cause(const End& end) const {
  const End& peer = *end.peer;
  // A late message from a QP's earlier life makes its present connection look stale.
  const bool may_seem_stale = end.qpn_was_used_before || peer.qpn_was_used_before;
  require(end.closed || peer.closed || may_seem_stale || met_outage(end),
          "ID {} was disconnected, though neither end asked for that", end.number);
}

/// The protocol cannot always tell an end that its peer has left: nothing answers a REJ, and a DREQ
/// is given up after its retries.
bool Oracle::may_be_left_alone(const End& end) const {
  return met_outage(end) || network_.losses(wire::CmAttribute::rej, end.comm_id) > 0 ||
         network_.losses(wire::CmAttribute::dreq, end.comm_id) > cm::Config{}.max_retries;
}

void Oracle::check_settled() const {
  for (const End& end : ends_) {
    if (end.id == nullptr || end.role == End::Role::listener) continue;
    if (end.qp != nullptr) end.transfers->check_settled();
    require(!end.asked_for_route || end.saw(EventType::route_resolved),
            "ID {} is still waiting for its route", end.number);
    const bool waits =
        end.role == End::Role::client ? end.connected != never : end.agreed && !end.datagram;
    require(!waits || end.is_up() || end.saw_the_end() || (end.closed && !end.disconnect_called),
            "ID {} is still waiting for an event", end.number);
    require(end.saw(EventType::disconnected) == end.saw(EventType::timewait_exit),
            "ID {} never left time-wait", end.number);
    if (!end.is_up()) continue;
    require(!end.awaits_alternate, "ID {} is still waiting for its alternate path", end.number);
    if (end.peer->is_up() && end.peer->peer == &end) {
      ++run_.tally["connections that both ends agree on at rest"];
      check_qps_fit(end, *end.peer);
    } else {
      require(may_be_left_alone(end), "ID {} is connected, but its peer {} is not", end.number,
              end.peer->number);
    }
  }
}

}  // namespace verbena::sim
