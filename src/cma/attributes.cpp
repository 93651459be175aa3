// What an ID tells the library: its addresses, its paths and the attributes for its QP.

#include <endian.h>

#include "cma/agent.h"
#include "cma/public_path.h"

namespace verbena::cma {

Query Agent::query(const Id& id, Query wanted, Route& route) const {
  id.source.store(route.address.src_addr);
  id.destination.store(route.address.dst_addr);
  if (id.attachment) {
    // On RoCE the kernel derives the peer's GID from its address, and has a P_Key only for
    // loopback.
    const bool is_roce = id.attachment->device != 0;
    const Pkey pkey = is_roce && !id.source.is_loopback() ? Pkey{} : id.attachment->pkey;
    route.address.addr.ibaddr = {to_ibv(id.attachment->gid),
                                 to_ibv(is_roce ? id.destination.host : id.neighbour.gid),
                                 htobe16(raw(pkey))};
    route.node_guid = htobe64(raw(config_.cm.ca_guid));
    route.device_index = config_.device_index;
    route.port = config_.port;
  }
  if (wanted.paths) {
    route.paths.clear();
    for (const wire::PathRecord& path : id.paths)
      route.paths.push_back(
          to_ibv(path, route.paths.empty() ? primary_path_flags : alternate_path_flags));
  }
  return {.address = true, .gids = true, .paths = wanted.paths};
}

ibv_ah_attr Agent::address_handle(const Id& id, const wire::PathRecord& path) const {
  return {.grh = {.dgid = to_ibv(path.dgid),
                  .flow_label = path.flow_label,
                  .sgid_index = id.attachment->gid_index,
                  .hop_limit = path.hop_limit,
                  .traffic_class = path.traffic_class},
          .dlid = raw(path.dlid),
          .sl = path.sl,
          .src_path_bits = config_.lids.path_bits(raw(path.slid)),
          .static_rate = path.rate,
          .is_global = path.hop_limit > 0 || path.dlid == Lid{} || path.dgid.is_multicast(),
          .port_num = config_.port};
}

Result<int> Agent::init_qp_attr(Id& id, ibv_qp_attr& attributes) const {
  if (raw(attributes.qp_state) > IBV_QPS_ERR)
    return fail(EINVAL, "{} is not a state of a QP", raw(attributes.qp_state));
  const Attachment& attachment = *TRY(attachment_of(id));

  int mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT;
  if (id.is_datagram()) {
    mask |= IBV_QP_QKEY;
    attributes.qkey = RDMA_UDP_QKEY;
  } else if (id.connection) {
    mask = TRY(id.connection->qp_attributes(attributes));
  } else if (id.state == State::listening) {
    return wrong_state(id, "an ID that can have a connection");
  } else {
    mask |= IBV_QP_ACCESS_FLAGS;
  }

  if (mask & IBV_QP_PORT) {
    attributes.port_num = config_.port;
    attributes.pkey_index = attachment.pkey_index;
  }
  if (mask & IBV_QP_AV) {
    attributes.ah_attr.port_num = config_.port;
    attributes.ah_attr.src_path_bits = config_.lids.path_bits(attributes.ah_attr.src_path_bits);
    attributes.ah_attr.grh.sgid_index = attachment.gid_index;
  }
  if (mask & IBV_QP_ALT_PATH) {
    attributes.alt_port_num = attributes.alt_ah_attr.port_num = config_.port;
    attributes.alt_pkey_index = attachment.pkey_index;
    attributes.alt_timeout = id.ack_timeout.value_or(attributes.alt_timeout);
    attributes.alt_ah_attr.src_path_bits =
        config_.lids.path_bits(attributes.alt_ah_attr.src_path_bits);
    attributes.alt_ah_attr.grh.sgid_index = attachment.gid_index;
  }
  // The QP is ready to receive before the CM learns, from `accept`, which PSN it expects.
  if (attributes.qp_state == IBV_QPS_RTR) attributes.rq_psn = id.starting_psn.value();
  if ((mask & IBV_QP_TIMEOUT) && id.ack_timeout) attributes.timeout = *id.ack_timeout;
  return mask;
}

}  // namespace verbena::cma
