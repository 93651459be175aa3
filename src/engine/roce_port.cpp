// A RoCEv2 port, whose GIDs are the network namespace's IP addresses.

#include <bit>

#include "engine/connection_resolver.h"
#include "engine/engine.h"
#include "verbs/limits.h"

namespace verbena::engine {
namespace {

class RocePort final : public Port {
 public:
  explicit RocePort(Engine& engine)
      : interfaces_(engine.interfaces()), resolver_(interfaces_, engine.node()) {}

  ibv_port_attr attributes() const override;
  std::uint32_t mtu() const override { return interfaces_.active_mtu(); }
  unsigned gid_table_size() const override { return net::gid_table_size; }
  std::optional<ibv_gid_entry> gid_at(unsigned index) const override;
  std::span<const Pkey> pkeys() const override { return {&default_pkey, 1}; }
  bool migrates_paths() const override { return false; }
  bool follows_interfaces() const override { return true; }
  Result<verbs::Route> route_of(const ibv_ah_attr& address) const override;
  Reach reach(const verbs::Route& route, node::Member owner) const override;
  Result<std::uint8_t> reply_gid_index(const wire::GlobalRoute& came) const override;
  Result<> check_group_lid(Lid /*lid*/) const override { return {}; }
  cma::Resolver& resolver() override { return resolver_; }

 private:
  const net::Interfaces& interfaces_;
  RoceResolver resolver_;
};

ibv_port_attr RocePort::attributes() const {
  constexpr std::uint8_t four_lanes = 2, edr_speed = 32;
  const bool active = interfaces_.port_active() && !is_held_down();
  return {.state = active ? IBV_PORT_ACTIVE : IBV_PORT_DOWN,
          .max_mtu = IBV_MTU_4096,
          .active_mtu = static_cast<ibv_mtu>(std::countr_zero(mtu() / 128)),
          .gid_tbl_len = net::gid_table_size,
          .port_cap_flags = IBV_PORT_CM_SUP | IBV_PORT_IP_BASED_GIDS,
          .max_msg_sz = verbs::limits::message_bytes,
          .pkey_tbl_len = 1,
          .max_vl_num = 1,
          .active_width = four_lanes,
          .active_speed = edr_speed,
          .phys_state = active ? link_up : link_disabled,
          .link_layer = IBV_LINK_LAYER_ETHERNET,
          .flags = IBV_QPF_GRH_REQUIRED};
}

std::optional<ibv_gid_entry> RocePort::gid_at(unsigned index) const {
  const auto address = interfaces_.at(index);
  if (!address) return std::nullopt;
  return ibv_gid_entry{.gid = std::bit_cast<ibv_gid>(address->gid),
                       .gid_index = address->gid_index,
                       .port_num = verbs::limits::port,
                       .gid_type = IBV_GID_TYPE_ROCE_V2,
                       .ndev_ifindex = static_cast<std::uint32_t>(address->device.index)};
}

Result<verbs::Route> RocePort::route_of(const ibv_ah_attr& address) const {
  if (address.is_global == 0) {
    return fail_setup(EINVAL,
                      "verbena0 is a RoCE device, so an address needs a GID (is_global); most "
                      "tools take a GID index, such as -g 0 for the ibv_*_pingpong programs");
  }
  const auto source = interfaces_.at(address.grh.sgid_index);
  if (!source) return fail(ENODATA, "entry {} of the GID table is empty", address.grh.sgid_index);
  const Gid destination = Gid::from_bytes(address.grh.dgid.raw);
  if (destination.is_zero()) return fail(EINVAL, "the destination GID is zero");
  // As on the kernel, the route decides a unicast hop limit: programs commonly ask for 1.
  std::uint8_t hop_limit = address.grh.hop_limit;
  if (!destination.is_multicast()) {
    hop_limit = net::default_hop_limit;
    if (destination.is_ipv4() != source->gid.is_ipv4()) {
      return fail(EINVAL, "the source GID {} and the destination {} are of different IP versions",
                  to_string(source->gid), to_string(destination));
    }
    if (!interfaces_.is_local(destination)) {
      hop_limit = TRY(interfaces_.route(destination, source->gid, source->device.index)).hop_limit;
    }
  }
  return verbs::Route{.global = {.source = source->gid,
                                 .destination = destination,
                                 .flow_label = address.grh.flow_label,
                                 .traffic_class = address.grh.traffic_class,
                                 .hop_limit = hop_limit},
                      .device = source->device.index,
                      .service_level = address.sl};
}

Port::Reach RocePort::reach(const verbs::Route& route, node::Member /*owner*/) const {
  const Gid& gid = route.global.destination;
  if (gid.is_multicast()) return Reach::group;
  return interfaces_.is_local(gid, gid.is_link_local() ? route.device : 0) ? Reach::local
                                                                           : Reach::network;
}

Result<std::uint8_t> RocePort::reply_gid_index(const wire::GlobalRoute& came) const {
  if (came.destination.is_multicast()) return TRY(interfaces_.route(came.source)).source.gid_index;
  if (const auto own = interfaces_.find(came.destination)) return own->gid_index;
  return fail(EINVAL, "{} is not in the GID table", to_string(came.destination));
}

}  // namespace

std::unique_ptr<Port> open_roce_port(Engine& engine) { return std::make_unique<RocePort>(engine); }

}  // namespace verbena::engine
