#include <array>
#include <cerrno>

#include "ucma/fake_kernel.h"

namespace {

std::array<ibv_device, 3> devices{{{.transport_type = IBV_TRANSPORT_IB, .name = "infiniband"},
                                   {.transport_type = IBV_TRANSPORT_IB, .name = "roce"},
                                   {.transport_type = IBV_TRANSPORT_IWARP, .name = "iwarp"}}};

}  // namespace

extern "C" {

ibv_device** ibv_get_device_list(int* count) {
  static std::array<ibv_device*, 4> list{&devices[2], devices.data(), &devices[1]};
  *count = devices.size();
  return list.data();
}
void ibv_free_device_list(ibv_device**) {}
int ibv_get_device_index(ibv_device* device) {
  return fake::number_of(static_cast<fake::Device>(device - devices.data()));
}
__be64 ibv_get_device_guid(ibv_device* device) { return htobe64(ibv_get_device_index(device)); }

ibv_context* ibv_open_device(ibv_device* device) { return new ibv_context{.device = device}; }
ibv_pd* ibv_alloc_pd(ibv_context* context) { return new ibv_pd{context}; }

int ibv_query_device(ibv_context*, ibv_device_attr* attributes) {
  *attributes = {.max_qp_rd_atom = 16, .max_qp_init_rd_atom = 16, .phys_port_cnt = 1};
  return 0;
}

int(ibv_query_port)(ibv_context* context, std::uint8_t, _compat_ibv_port_attr* attributes) {
  auto& port = *reinterpret_cast<ibv_port_attr*>(attributes);
  port.state = IBV_PORT_ACTIVE;
  port.link_layer =
      context->device == devices.data() ? IBV_LINK_LAYER_INFINIBAND : IBV_LINK_LAYER_ETHERNET;
  return 0;
}

int ibv_query_gid(ibv_context*, std::uint8_t, int, ibv_gid* gid) {
  *gid = {{fake::source_gid}};
  return 0;
}

ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr*) {
  return new ibv_qp{.context = pd->context, .pd = pd};
}

int ibv_destroy_qp(ibv_qp* qp) {
  delete qp;
  return 0;
}

int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attributes, int mask) {
  if (attributes->qp_state == IBV_QPS_RTR) fake::kernel.used_qp_mask = mask;
  qp->state = attributes->qp_state;
  return 0;
}

int ibv_query_ece(ibv_qp*, ibv_ece* ece) {
  *ece = fake::kernel.ece;
  return 0;
}

int ibv_set_ece(ibv_qp*, ibv_ece* ece) {
  if (ece->vendor_id != fake::kernel.ece.vendor_id) return EINVAL;
  fake::kernel.ece.options &= ece->options;
  return 0;
}
}
