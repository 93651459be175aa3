#include "rsocket/datagram_port.h"

#include "base/trace.h"

namespace verbena::rsocket {
namespace {

constexpr std::size_t slot_size = wire::rsocket::datagram_size + 64;
static_assert(slot_size >= wire::rsocket::datagram_size + sizeof(ibv_grh));

Result<ibv_port_attr> port_of(const rdma_cm_id& id) {
  ibv_port_attr port{};
  if (const int error = ibv_query_port(id.verbs, id.port_num, &port); error != 0)
    return fail(error, "cannot query port {}", id.port_num);
  return port;
}

/// A RoCE port may list an address twice, and then the connection manager uses version 2.
Result<std::uint8_t> gid_index(const rdma_cm_id& id, int table_length, const ibv_gid& gid) {
  std::optional<std::uint8_t> found;
  for (int index = 0; index < std::min(table_length, 256); ++index) {
    ibv_gid_entry entry{};
    if (ibv_query_gid_ex(id.verbs, id.port_num, index, &entry, 0) != 0 ||
        Gid::from_bytes(&entry.gid) != Gid::from_bytes(&gid))
      continue;
    found = index;
    if (entry.gid_type != IBV_GID_TYPE_ROCE_V1) break;
  }
  if (!found) return fail(ENODEV, "the port has no GID {}", to_string(Gid::from_bytes(&gid)));
  return *found;
}

}  // namespace

Result<std::unique_ptr<DatagramPort>> DatagramPort::create(const cma::Address& address,
                                                           Sizes sizes) {
  CmId id = TRY(create_id(nullptr, RDMA_PS_UDP));
  const SocketAddress any_port{cma::Address::ip(address.host, 0, address.scope)};
  TRY(succeeded(rdma_bind_addr(id.get(), RawAddress{any_port}.get()), "rdma_bind_addr"));
  if (id->verbs == nullptr) {
    // A loopback address is tied to a device only by resolving it.
    TRY(succeeded(
        rdma_resolve_addr(id.get(), nullptr, RawAddress{any_port}.get(), resolve_timeout_ms),
        "finding the RDMA device for " + to_string(address.host)));
  }
  constexpr std::uint32_t each = wire::rsocket::datagram_size;
  sizes.send_queue = std::min(sizes.send_queue, sizes.send_buffer / each);
  sizes.receive_queue = std::min(sizes.receive_queue, sizes.receive_buffer / each);
  const std::size_t mtu = 128U << TRY(port_of(*id)).active_mtu;
  Queues queues = TRY(Queues::create(*id, sizes, 0));
  Buffer slots = TRY(Buffer::create(*id->pd, (sizes.send_queue + sizes.receive_queue) * slot_size,
                                    IBV_ACCESS_LOCAL_WRITE));
  auto port = std::make_unique<DatagramPort>(std::move(id), address, sizes, mtu, std::move(slots),
                                             std::move(queues));
  for (std::uint32_t i = 0; i < sizes.receive_queue; ++i) TRY(port->repost(sizes.send_queue + i));
  return port;
}

DatagramPort::DatagramPort(CmId id, const cma::Address& address, const Sizes& sizes,
                           std::size_t mtu, Buffer slots, Queues queues)
    : id_(std::move(id)),
      address_(address),
      send_slots_(sizes.send_queue),
      mtu_(mtu),
      slots_(std::move(slots)),
      queues_(std::move(queues)) {}

Result<AddressHandle> DatagramPort::handle_for(const rdma_cm_id& resolved) const {
  if (resolved.verbs != id_->verbs || resolved.route.num_paths == 0)
    return fail(ENETUNREACH, "no path leaves by the device of {}", to_string(address_.host));
  const ibv_sa_path_rec& path = *resolved.route.path_rec;
  const ibv_port_attr port = TRY(port_of(*id_));
  ibv_ah_attr route{
      .dlid = be16toh(path.dlid),
      .sl = path.sl,
      .src_path_bits = static_cast<std::uint8_t>(be16toh(path.slid) & ((1U << port.lmc) - 1)),
      .static_rate = path.rate,
      .is_global = path.hop_limit > 1 || port.link_layer == IBV_LINK_LAYER_ETHERNET,
      .port_num = id_->port_num};
  if (route.is_global != 0) {
    route.grh = {path.dgid, be32toh(path.flow_label),
                 TRY(gid_index(*id_, port.gid_tbl_len, path.sgid)), path.hop_limit,
                 path.traffic_class};
  }
  return created<AddressHandle>(ibv_create_ah(id_->pd, &route), "ibv_create_ah");
}

Result<> DatagramPort::send(ibv_ah& route, Qpn to, Cursor& payload) {
  const std::size_t offset = sent_ % send_slots_ * slot_size;
  const MutableBytes slot = slots_.bytes().subspan(offset, slot_size);
  const std::size_t header = write_origin(address_, slot);
  ibv_sge whole = slots_.part(offset, header + payload.left());
  payload.gather(slot.subspan(header, payload.left()));
  ibv_send_wr request{.sg_list = &whole,
                      .num_sge = 1,
                      .opcode = IBV_WR_SEND,
                      .send_flags = IBV_SEND_SIGNALED | queues_.inline_flag(whole.length)};
  request.wr.ud = {&route, raw(to), RDMA_UDP_QKEY};
  TRY(queues_.post(request));
  ++sent_;
  return {};
}

void DatagramPort::sent(const ibv_wc& completion) {
  ++completed_;
  if (completion.status == IBV_WC_SUCCESS) return;
  VERBENA_TRACE(trace::Topic::completion, "an rsocket datagram from {} was lost: {}",
                to_string(address_), ibv_wc_status_str(completion.status));
}

Bytes DatagramPort::received(std::uint32_t slot, const ibv_wc& completion) const {
  if (completion.status != IBV_WC_SUCCESS || completion.byte_len < sizeof(ibv_grh)) return {};
  return slots_.bytes().subspan(slot * slot_size, completion.byte_len).subspan(sizeof(ibv_grh));
}

Result<> DatagramPort::repost(std::uint32_t slot) {
  ibv_sge whole = slots_.part(slot * slot_size, slot_size);
  ibv_recv_wr request{receive_mark | slot, nullptr, &whole, 1};
  return queues_.post(request);
}

}  // namespace verbena::rsocket
