#include "acm/device.h"

#include <fcntl.h>
#include <infiniband/umad.h>
#include <infiniband/verbs.h>

#include <span>

namespace verbena::acm {
namespace {

ibv_context* open_verbs(Guid guid) {
  int count = 0;
  ibv_device** list = ibv_get_device_list(&count);
  if (list == nullptr) return nullptr;
  ibv_context* context = nullptr;
  for (ibv_device* device : std::span{list, std::size_t(count)}) {
    if (context == nullptr && be64toh(ibv_get_device_guid(device)) == raw(guid)) {
      context = ibv_open_device(device);
    }
  }
  ibv_free_device_list(list);
  if (context != nullptr) fcntl(context->async_fd, F_SETFL, O_NONBLOCK);
  return context;
}

/// What libibumad does not tell.
void add_from_verbs(ibv_context* verbs, unsigned number, PortAttributes& port) {
  ibv_port_attr attributes{};
  if (ibv_query_port(verbs, number, &attributes) != 0) return;
  port.info.mtu = attributes.active_mtu;
  port.info.width = attributes.active_width;
  port.info.speed = attributes.active_speed;
  port.info.subnet_timeout = attributes.subnet_timeout;
  ibv_gid alias{};
  for (int index = 1;
       index < attributes.gid_tbl_len && ibv_query_gid(verbs, number, index, &alias) == 0 &&
       alias.global.interface_id != 0;
       ++index) {
    port.gids.push_back(Gid::from_bytes(alias.raw));
  }
}

}  // namespace

void Device::Close::operator()(ibv_context* context) const { ibv_close_device(context); }

Result<PortAttributes> Device::read_port(unsigned number) const {
  umad_port_t port{};
  if (umad_get_port(name.c_str(), number, &port) < 0) {
    return fail(EIO, "cannot read the attributes of {} port {}", name, number);
  }
  // Every link can do 2048 bytes and 4x SDR, and OpenSM's subnet timeout is 18.
  PortAttributes attributes{.info = {.gid_prefix = be64toh(port.gid_prefix),
                                     .lid = static_cast<Lid>(port.base_lid),
                                     .sm_lid = static_cast<Lid>(port.sm_lid),
                                     .width = 2,
                                     .state = static_cast<std::uint8_t>(port.state),
                                     .lmc = static_cast<std::uint8_t>(port.lmc),
                                     .speed = 1,
                                     .mtu = IBV_MTU_2048,
                                     .sm_sl = static_cast<std::uint8_t>(port.sm_sl),
                                     .subnet_timeout = 18}};
  attributes.gids = {wire::make_gid(attributes.info.gid_prefix, Guid{be64toh(port.port_guid)})};
  for (const std::uint16_t pkey : std::span{port.pkeys, port.pkeys_size}) {
    attributes.pkeys.push_back(Pkey{pkey});
  }
  umad_release_port(&port);
  if (verbs) add_from_verbs(verbs.get(), number, attributes);
  return attributes;
}

std::vector<Device> find_devices() {
  std::vector<Device> devices;
  umad_device_node* names = umad_get_ca_device_list();
  umad_sort_ca_device_list(&names, 0);
  for (const umad_device_node* node = names; node != nullptr; node = node->next) {
    umad_ca_t adapter{};
    if (umad_get_ca(node->ca_name, &adapter) < 0) continue;
    Device device{.name = node->ca_name,
                  .guid = Guid{be64toh(adapter.node_guid)},
                  .port_count = static_cast<unsigned>(adapter.numports),
                  .simulated = std::string_view{adapter.ca_type} == "simulator"};
    for (const umad_port_t* port : adapter.ports) {
      if (port == nullptr || std::string_view{port->link_layer} == "Ethernet") continue;
      device.ports.push_back(
          {static_cast<unsigned>(port->portnum), Guid{be64toh(port->port_guid)}});
    }
    umad_release_ca(&adapter);
    if (device.ports.empty()) continue;
    device.verbs.reset(open_verbs(device.guid));
    devices.push_back(std::move(device));
  }
  umad_free_ca_device_list(names);
  return devices;
}

}  // namespace verbena::acm
