#include "transport/circuit.h"

#include "base/trace.h"
#include "verbs/transitions.h"

namespace verbena::transport {

void Circuit::aim_at(const verbs::Route& route, Qpn destination) {
  const bool same = path_ != nullptr && destination == destination_ &&
                    route.global.destination == route_.global.destination &&
                    route.global.source == route_.global.source && route.device == route_.device &&
                    route.destination_lid == route_.destination_lid;
  if (!same) {
    disconnect(false);
    path_ = host.path_to(route, destination, qp.sends().completions().lane());
  }
  route_ = route;
  if (qp.type() != IBV_QPT_UD) route_.path_mtu = qp.attributes().path_mtu;
  destination_ = destination;
  const Path::Traits traits = path_ != nullptr ? path_->traits() : Path::Traits{};
  lossless_ = traits.lossless;
  screens_work_ = traits.screens_work;
  std::uint32_t segment = traits.segment_size;
  if (qp.type() == IBV_QPT_UD) {
    segment = host.port_mtu();
  } else if (segment == 0) {
    segment = verbs::mtu_bytes(qp.attributes().path_mtu);
  }
  segment_shift_ = std::countr_zero(segment);
}

std::string Circuit::peer_name() const {
  return fmt::format("QP {:#x} at {}", raw(destination_),
                     route_.is_infiniband() ? fmt::format("LID {}", raw(route_.destination_lid))
                                            : to_string(route_.global.destination));
}

void Circuit::disconnect(bool peer_died) {
  flush();
  revoke_grants();
  path_ = nullptr;
  lossless_ = screens_work_ = blocked_ = false;
  peer_died_ = peer_died;
}

void Circuit::read_attributes() {
  pkey_ = host.pkey_at(qp.attributes().pkey_index);
  const bool awaits_migration =
      has_alternate() && qp.attributes().path_mig_state != IBV_MIG_MIGRATED;
  migrated_ = route_.is_infiniband() && !awaits_migration;
}

void Circuit::load_alternate(const verbs::Route* route) {
  alternate_ = route != nullptr ? std::make_unique<verbs::Route>(*route) : nullptr;
}

void Circuit::migrate() {
  VERBENA_TRACE(trace::Topic::path, "QP {:#x}: migrating from LID {} to LID {}", raw(qp.number()),
                raw(route_.destination_lid), raw(alternate_->destination_lid));
  qp.migrate();
  aim_at(*std::exchange(alternate_, nullptr), destination_);
  read_attributes();
}

bool Circuit::is_from_peer(const Packet& packet) const {
  if (path_ == nullptr || packet.peer != path_->traits().peer) return false;
  if (packet.peer != 0) return packet.source == destination_;
  return packet.route->global.source == route_.global.destination &&
         packet.route->global.destination == route_.global.source;
}

void Circuit::grant(const verbs::Region& region) {
  // Work requests can take away a window, and XRC's domain varies: each use is checked.
  if (!region.is_plain() || qp.type() != IBV_QPT_RC) return;
  const ibv_qp_attr& attributes = qp.attributes();
  const unsigned read = attributes.max_dest_rd_atomic != 0 ? IBV_ACCESS_REMOTE_READ : 0;
  const unsigned access =
      region.access & attributes.qp_access_flags & (IBV_ACCESS_REMOTE_WRITE | read);
  path_->grant(
      {qp.number(), destination_, region.key, access, region.iova, region.length, region.memory});
  granted_ = true;
}

void Circuit::revoke_grants() {
  if (std::exchange(granted_, false)) path_->revoke(qp.number());
}

void Circuit::fail() {
  revoke_grants();
  qp.enter(IBV_QPS_ERR);
}

}  // namespace verbena::transport
