#include "report/tracker.h"

#include "wire/ip_cm.h"

namespace verbena::report {
namespace {

using Kind = Connection::Kind;

constexpr wire::Opcode congestion_notice{0x81};
/// The common header, both communication IDs, and a REQ's service ID or a REJ's reason.
constexpr std::size_t essential_mad_bytes = wire::size_of<wire::MadHeader> + 16;

std::string without_padding(Bytes data) {
  std::string text{data.begin(), data.end()};
  text.erase(text.find_last_not_of('\0') + 1);
  return text;
}

wire::Service service_for(wire::CmTransport transport) {
  if (transport == wire::CmTransport::uc) return wire::Service::uc;
  return transport == wire::CmTransport::extended ? wire::Service::xrc : wire::Service::rc;
}

/// rdma_cm puts the server's port in the service ID, and the client's in the private data.
void note_service(Connection& connection, std::uint64_t service_id, Bytes private_data) {
  connection.service_id = service_id;
  if (service_id >> 25 != 0) return;
  connection.server.port = wire::port_of(service_id);
  const auto header = wire::decode<wire::IpCmHeader>(private_data);
  if (header && header->is_valid()) connection.client.port = header->source_port;
}

}  // namespace

void Tracker::add(const Frame& frame) {
  ++census_.frames;
  census_.length = std::max(census_.length, frame.time);
  const auto packet = unframe(frame);
  if (!packet) return;
  ++census_.roce_packets;
  if (packet->is_cut) ++census_.cut_packets;
  if (packet->opcode == congestion_notice) ++census_.congestion_notices;
  if (!packet->headers) return;

  if (packet->headers->bth.dest_qp == management_qpn) {
    on_management(*packet);
  } else {
    on_data(*packet);
  }
  while (ended_.size() > limits_.ended || connections_.size() > limits_.all) {
    if (ended_.empty()) ++census_.crowded_out;
    retire(ended_.empty() ? connections_.begin()->first : *ended_.begin());
  }
}

void Tracker::finish() {
  while (!connections_.empty()) retire(connections_.begin()->first);
}

Tracker::Key Tracker::id_key(const Connection& connection, Side side) {
  return {connection.end(side).host, connection.end(other(side)).host, raw(connection.end(side).id),
          connection.kind == Kind::lookup ? Key::Space::lookup : Key::Space::connection};
}

Tracker::Key Tracker::qp_key(const Connection& connection, Side side) {
  return {connection.end(side).host, connection.end(other(side)).host,
          raw(connection.end(side).qpn.value_or(management_qpn)), Key::Space::qp};
}

Tracker::Place Tracker::find(const Key& key) const {
  const auto found = places_.find(key);
  return found == places_.end() ? Place{} : found->second;
}

// Each is set once, so that retire() knows every key that leads to the connection.
void Tracker::set_id(Connection& connection, Side side, wire::CommId id) {
  if (id == wire::CommId{} || connection.end(side).id != wire::CommId{}) return;
  connection.end(side).id = id;
  places_[id_key(connection, side)] = {&connection, side};
}

void Tracker::set_qp(Connection& connection, Side side, Qpn qpn) {
  if (qpn == Qpn{} || connection.end(side).qpn) return;
  connection.end(side).qpn = qpn;
  places_[qp_key(connection, side)] = {&connection, side};
}

Connection& Tracker::open(Kind kind, const Packet& packet, Side sender) {
  Connection& connection = connections_[++opened_];
  connection.number = opened_;
  connection.kind = kind;
  connection.start = connection.last_seen = packet.time;
  connection.end(sender).host = packet.source;
  connection.end(other(sender)).host = packet.destination;
  return connection;
}

Tracker::Place Tracker::sender_of(const Packet& packet, wire::CommId local, wire::CommId remote,
                                  Side presumed) {
  Place place = find({packet.destination, packet.source, raw(remote), Key::Space::connection});
  place.side = other(place.side);
  if (place.connection == nullptr)
    place = find({packet.source, packet.destination, raw(local), Key::Space::connection});
  if (place.connection == nullptr) place = {&open(Kind::joined, packet, presumed), presumed};
  set_id(*place.connection, place.side, local);
  set_id(*place.connection, other(place.side), remote);
  return place;
}

void Tracker::retire(std::uint64_t number) {
  const auto node = connections_.extract(number);
  const Connection& connection = node.mapped();
  for (const Side side : {Side::client, Side::server})
    for (const Key& key : {id_key(connection, side), qp_key(connection, side)})
      if (find(key).connection == &connection) places_.erase(key);
  ended_.erase(number);
  sink_(connection, census_.length);
}

void Tracker::on_management(const Packet& packet) {
  if (packet.payload_size < wire::mad_size) return;
  if (packet.payload.size() < essential_mad_bytes) {
    ++census_.cut_packets;
    return;
  }
  wire::Mad mad{};
  std::copy_n(packet.payload.begin(), std::min(packet.payload.size(), mad.size()), mad.begin());
  if (wire::visit_cm(mad, [&](const auto& message) { on(packet, message); }) &&
      packet.payload.size() < mad.size())
    ++census_.cut_messages;
}

void Tracker::on_data(const Packet& packet) {
  const wire::Headers& headers = *packet.headers;
  const bool is_datagram = headers.has(wire::trait::deth);
  Place to = find({packet.destination, packet.source, raw(headers.bth.dest_qp), Key::Space::qp});
  if (to.connection == nullptr) {
    to = {&open(Kind::flow, packet, Side::client), Side::server};
    set_qp(*to.connection, Side::server, headers.bth.dest_qp);
  }
  if (is_datagram) set_qp(*to.connection, other(to.side), headers.deth.source_qp);
  to.connection->saw_data(other(to.side), packet);
}

void Tracker::on(const Packet& packet, const wire::Req& req) {
  const Place known =
      find({packet.source, packet.destination, raw(req.local_id), Key::Space::connection});
  Connection* connection = known.connection;
  // A host that restarts may use an ID again.
  if (connection == nullptr || known.side != Side::client || connection->client.dreq ||
      connection->server.dreq || connection->client.qpn.value_or(req.qpn) != req.qpn)
    connection = &open(Kind::connected, packet, Side::client);
  connection->kind = Kind::connected;
  connection->service = service_for(req.transport);
  note_service(*connection, req.service_id, req.private_data);
  set_id(*connection, Side::client, req.local_id);
  set_qp(*connection, Side::client, req.qpn);
  connection->saw_message(Side::client, req.attribute, packet.time);
}

void Tracker::on(const Packet& packet, const wire::Rep& rep) {
  const auto [connection, side] = sender_of(packet, rep.local_id, rep.remote_id, Side::server);
  set_qp(*connection, side, rep.qpn);
  connection->saw_message(side, rep.attribute, packet.time);
}

void Tracker::on(const Packet& packet, const wire::Rej& rej) {
  const Side presumed = rej.answered == wire::Answered::req ? Side::server : Side::client;
  const auto [connection, side] = sender_of(packet, rej.local_id, rej.remote_id, presumed);
  connection->saw_message(side, rej.attribute, packet.time, raw(rej.reason));
  if (!connection->rejection)
    connection->rejection = Rejection{side, raw(rej.reason), without_padding(rej.private_data)};
  ended_.insert(connection->number);
}

void Tracker::on(const Packet& packet, const wire::SidrReq& req) {
  Connection* lookup =
      find({packet.source, packet.destination, raw(req.request_id), Key::Space::lookup}).connection;
  if (lookup == nullptr) lookup = &open(Kind::lookup, packet, Side::client);
  lookup->service = wire::Service::ud;
  note_service(*lookup, req.service_id, req.private_data);
  set_id(*lookup, Side::client, req.request_id);
  lookup->saw_message(Side::client, req.attribute, packet.time);
}

void Tracker::on(const Packet& packet, const wire::SidrRep& rep) {
  Connection* lookup =
      find({packet.destination, packet.source, raw(rep.request_id), Key::Space::lookup}).connection;
  if (lookup == nullptr) {
    lookup = &open(Kind::lookup, packet, Side::server);
    lookup->service = wire::Service::ud;
    note_service(*lookup, rep.service_id, {});
    set_id(*lookup, Side::client, rep.request_id);
  }
  lookup->saw_message(Side::server, rep.attribute, packet.time, raw(rep.status));
  if (rep.status == wire::SidrStatus::valid) {
    set_qp(*lookup, Side::server, rep.qpn);
    return;
  }
  lookup->rejection = Rejection{Side::server, raw(rep.status), without_padding(rep.private_data)};
  ended_.insert(lookup->number);
}

template <class Message>
void Tracker::on(const Packet& packet, const Message& message) {
  using enum wire::CmAttribute;
  constexpr wire::CmAttribute attribute = Message::attribute;
  constexpr bool is_answer = attribute == mra || attribute == drep || attribute == apr;
  const auto [connection, side] = sender_of(packet, message.local_id, message.remote_id,
                                            is_answer ? Side::server : Side::client);
  std::uint32_t detail = 0;
  if constexpr (attribute == apr) {
    connection->alternate_path = message.status;
    detail = raw(message.status);
  }
  connection->saw_message(side, attribute, packet.time, detail);
  if (attribute == drep) ended_.insert(connection->number);
}

}  // namespace verbena::report
