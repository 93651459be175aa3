// A port of a simulated InfiniBand subnet. ibsim carries no data, so its hosts are processes of one
// node, and packets travel on the local links to whichever has the destination LID.

#include <bit>

#include "engine/engine.h"
#include "engine/infiniband_resolver.h"
#include "engine/nameplate.h"
#include "verbs/limits.h"
#include "verbs/transitions.h"

namespace verbena::engine {
namespace {

class InfinibandPort final : public Port {
 public:
  InfinibandPort(Engine& engine, const paths::Host& host)
      : node_(engine.node()),
        host_(host),
        gid_(host.gid()),
        lids_{host.port.lid, host.port.lmc},
        resolver_(engine, host) {
    Nameplate::hang(node_, gid_, lids_, host.pkeys);
  }

  ibv_port_attr attributes() const override;
  std::uint32_t mtu() const override {
    return verbs::mtu_bytes(static_cast<ibv_mtu>(host_.port.mtu));
  }
  unsigned gid_table_size() const override { return 1; }
  std::optional<ibv_gid_entry> gid_at(unsigned /*index*/) const override {
    return ibv_gid_entry{.gid = std::bit_cast<ibv_gid>(gid_),
                         .port_num = verbs::limits::port,
                         .gid_type = IBV_GID_TYPE_IB};
  }
  std::span<const Pkey> pkeys() const override { return host_.pkeys; }
  bool migrates_paths() const override { return true; }
  bool follows_interfaces() const override { return false; }
  Result<verbs::Route> route_of(const ibv_ah_attr& address) const override;
  Reach reach(const verbs::Route& route, node::Member owner) const override;
  Result<std::uint8_t> reply_gid_index(const wire::GlobalRoute& came) const override {
    if (came.destination.is_multicast() || came.destination == gid_) return 0;
    return fail(EINVAL, "{} is not the port's GID", to_string(came.destination));
  }
  Result<> check_group_lid(Lid lid) const override {
    if (wire::is_multicast(lid)) return {};
    return fail(EINVAL, "LID {:#x} is not a multicast LID", raw(lid));
  }
  cma::Resolver& resolver() override { return resolver_; }

 private:
  const node::Node& node_;
  const paths::Host& host_;
  Gid gid_;
  wire::LidRange lids_;
  InfinibandResolver resolver_;
};

ibv_port_attr InfinibandPort::attributes() const {
  const wire::PortInfo& info = host_.port;
  return {.state = is_held_down() ? IBV_PORT_DOWN : IBV_PORT_ACTIVE,
          .max_mtu = static_cast<ibv_mtu>(info.mtu),
          .active_mtu = static_cast<ibv_mtu>(info.mtu),
          .gid_tbl_len = 1,
          .port_cap_flags = IBV_PORT_CM_SUP | IBV_PORT_AUTO_MIGR_SUP,
          .max_msg_sz = verbs::limits::message_bytes,
          .pkey_tbl_len = static_cast<std::uint16_t>(host_.pkeys.size()),
          .lid = raw(info.lid),
          .sm_lid = raw(info.sm_lid),
          .lmc = info.lmc,
          .max_vl_num = 1,
          .sm_sl = info.sm_sl,
          .subnet_timeout = info.subnet_timeout,
          .active_width = info.width,
          .active_speed = info.speed,
          .phys_state = is_held_down() ? link_disabled : link_up,
          .link_layer = IBV_LINK_LAYER_INFINIBAND};
}

Result<verbs::Route> InfinibandPort::route_of(const ibv_ah_attr& address) const {
  if (address.dlid == 0) return fail(EINVAL, "an address on InfiniBand needs a LID (dlid)");
  // A subnet manager gives every adapter the same LMC, so ours is the destination's too.
  verbs::Route route{.global = {.source = gid_},
                     .source_lid = lids_.at(address.src_path_bits),
                     .destination_lid = Lid{address.dlid},
                     .service_level = address.sl,
                     .has_grh = address.is_global != 0};
  if (!wire::is_multicast(route.destination_lid)) route.path_bits = lids_.path_bits(address.dlid);
  if (!route.has_grh) return route;
  if (address.grh.sgid_index != 0)
    return fail(EINVAL, "the GID table has no entry {}", address.grh.sgid_index);
  route.global = {gid_, Gid::from_bytes(address.grh.dgid.raw), address.grh.flow_label,
                  address.grh.traffic_class, address.grh.hop_limit};
  return route;
}

Port::Reach InfinibandPort::reach(const verbs::Route& route, node::Member owner) const {
  const Gid& gid = route.global.destination;
  if (wire::is_multicast(route.destination_lid) && gid.is_multicast()) return Reach::group;
  const Nameplate* far = Nameplate::of(node_, owner);
  const bool arrives = far != nullptr && far->lids.contains(route.destination_lid) &&
                       (!route.has_grh || gid == far->gid);
  return arrives ? Reach::local : Reach::astray;
}

}  // namespace

std::unique_ptr<Port> open_infiniband_port(Engine& engine, const paths::Host& host) {
  return std::make_unique<InfinibandPort>(engine, host);
}

}  // namespace verbena::engine
