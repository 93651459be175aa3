#include "sim/qp.h"

#include "sim/host.h"
#include "verbs/transitions.h"

namespace verbena::sim {

/// Shared memory to a process of this host, or else the wire.
class Qp::Link final : public transport::Path {
 public:
  Link(Process& process, const End& end, mad::Peer peer)
      : Path({.lossless = peer != mad::Peer::wire, .peer = raw(peer)}),
        process_(process),
        end_(end),
        peer_(peer) {}

  bool send(const verbs::Route& route, Qpn source, const wire::Headers& headers,
            const verbs::Payload& payload) override {
    Network& network = process_.host.network;
    if (traits().lossless && process_.host.run.random.chance(network.faults.full_ring)) {
      process_.tell(process_.name, Packet::Kind::room, source);
      return false;
    }
    Packet packet{.kind = Packet::Kind::data,
                  .from = {.local_gid = route.global.destination,
                           .remote_gid = route.global.source,
                           .peer = traits().lossless ? process_.name : mad::Peer::wire,
                           .remote_qpn = source,
                           .local_lid = route.destination_lid},
                  .to = peer_,
                  .qpn = headers.bth.dest_qp,
                  .sender = &end_};
    packet.bytes.resize(wire::header_size(headers.bth.opcode) + payload.size());
    payload.copy_to(wire::encode_headers(headers, packet.bytes.data()));
    network.send(std::move(packet));
    return true;
  }
  void flush() override {}
  void bounce(Qpn requester, Qpn responder) override {
    if (traits().lossless) process_.tell(peer_, Packet::Kind::bounce, requester, responder);
  }

 private:
  Process& process_;
  const End& end_;
  mad::Peer peer_;
};

Qp::Qp(Process& process, End& end)
    : process_(process),
      end_(end),
      region_(end.transfers->region(domain_)),
      completions_(2 * Transfers::depth, 0, *this),
      endpoint_({.cap = {Transfers::depth, Transfers::depth, 2, 1, Transfers::most_inline},
                 .qp_type = end.datagram ? IBV_QPT_UD : IBV_QPT_RC},
                {process.host.keys, domain_, completions_, completions_, nullptr, *this},
                Qpn{end.qpn}, *this) {
  require(process.host.keys.add(region_));
  end.transfers->key = region_.key;
  const int mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT;
  require(modify({.qp_state = IBV_QPS_INIT, .qkey = RDMA_UDP_QKEY, .port_num = 1},
                 mask | (end.datagram ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS)));
  if (!end.datagram) return;
  require(move_to(IBV_QPS_RTR));
  require(modify({.qp_state = IBV_QPS_RTS}, IBV_QP_STATE | IBV_QP_SQ_PSN));
}

Qp::~Qp() {
  process_.host.keys.remove(region_);
  process_.host.keys.release(region_);
  end_.qp = nullptr;
}

verbs::Route Qp::route_for(const ibv_ah_attr& address) const {
  verbs::Route route{.global = {.source = process_.host.gid},
                     .source_lid = process_.host.lid,
                     .destination_lid = Lid{address.dlid}};
  std::ranges::copy(address.grh.dgid.raw, route.global.destination.bytes.begin());
  return route;
}

Result<> Qp::modify(const ibv_qp_attr& attributes, int mask) {
  TRY(verbs::check_modification(endpoint_.type(), state(), attributes, mask));
  if ((mask & IBV_QP_STATE) != 0) end_.transfers->on_move(attributes.qp_state);
  const verbs::Route alternate = route_for(attributes.alt_ah_attr);
  endpoint_.modify(attributes, mask, route_for(attributes.ah_attr),
                   (mask & IBV_QP_ALT_PATH) != 0 ? &alternate : nullptr);
  collect();
  return {};
}

void Qp::aim_at(const rdma_ud_param& service) {
  service_address_.route = route_for(service.ah_attr);
  service_qpn_ = service.qp_num;
}

Result<> Qp::post(ibv_send_wr request) {
  if (end_.datagram) request.wr.ud = {&service_address_, service_qpn_, RDMA_UDP_QKEY};
  TRY(endpoint_.post_send(request));
  endpoint_.advance();
  collect();
  return {};
}

Result<> Qp::post(const ibv_recv_wr& request) {
  TRY(endpoint_.post_receive(request));
  collect();
  return {};
}

bool Qp::receive(const Packet& packet) {
  bool taken = true;
  switch (packet.kind) {
    case Packet::Kind::room: endpoint_.resume(); break;
    case Packet::Kind::bounce:
      endpoint_.on_bounce(raw(packet.from.peer), packet.from.remote_qpn);
      break;
    case Packet::Kind::peer_gone: endpoint_.on_peer_died(raw(packet.from.peer)); break;
    default: taken = receive_data(packet);
  }
  collect();
  return taken;
}

bool Qp::receive_data(const Packet& packet) {
  const verbs::Route route{.global = {packet.from.remote_gid, packet.from.local_gid}};
  transport::Packet arrival{
      .peer = raw(packet.from.peer), .source = packet.from.remote_qpn, .route = &route};
  arrival.payload = Bytes{packet.bytes}.subspan(decode_headers(packet.bytes, arrival.headers));
  if (collides(packet, arrival.headers.bth.psn) || !endpoint_.receive(arrival)) return false;
  if (process_.host.run.random.chance(0.3)) {
    // The batch goes on, so that one acknowledgement may cover several packets.
    process_.tell(process_.name, Packet::Kind::room, endpoint_.number());
  } else {
    endpoint_.advance();
  }
  return true;
}

/// Only its PSN tells a packet for an earlier QP with this number from one for this QP. The two
/// seldom meet, but among a million seeds they do, and no stack could help that.
bool Qp::collides(const Packet& packet, Psn psn) {
  if (end_.datagram || (packet.sender == end_.peer && end_.peer->peer == &end_)) return false;
  ++process_.host.run.tally["packets for an earlier QP"];
  const ibv_qp_attr ours = query();
  return std::min(std::abs(psn - Psn{ours.rq_psn}), std::abs(psn - Psn{ours.sq_psn})) < 4096;
}

void Qp::on_timer() {
  endpoint_.on_timer(now());
  collect();
}

void Qp::collect() {
  for (ibv_wc completion; completions_.poll(1, &completion) == 1;) {
    end_.transfers->on_completion(*this, completion);
  }
  if (state() == IBV_QPS_ERR) end_.transfers->check_flushed();
}

Time Qp::now() { return process_.host.run.now; }

void Qp::wake_at(Qpn /*qp*/, Time deadline) { process_.timers.schedule(*this, deadline); }

std::shared_ptr<transport::Path> Qp::path_to(const verbs::Route& route, Qpn destination,
                                             unsigned /*lane*/) {
  const bool is_local = route.global.destination == process_.host.gid;
  return std::make_shared<Link>(
      process_, end_, is_local ? process_.host.owner_of(destination).name : mad::Peer::wire);
}

}  // namespace verbena::sim
