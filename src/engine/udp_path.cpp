#include "engine/udp_path.h"

#include <cstring>

#include "base/trace.h"
#include "node/member.h"

namespace verbena::engine {

namespace {

/// A receiver's kernel may join packets that have one source port, and then steers them all like
/// the first. So those for different processes mostly leave from different ports.
constexpr unsigned streams_per_address = 4;

}  // namespace

const net::Outlet* UdpPath::outlet_for(const wire::GlobalRoute& route, int device,
                                       unsigned stream) {
  if (route.source.is_ipv4() != route.destination.is_ipv4()) return nullptr;
  if (!route.source.is_link_local()) device = 0;
  for (const Source& source : sources_) {
    if (source.stream == stream && source.address == route.source && source.device == device)
      return &source.outlet;
  }
  const std::optional<net::LocalAddress> address = interfaces_.find(route.source, device);
  if (!address) return nullptr;
  if (!address->exposed) {
    // A group may have only local members.
    if (route.destination.is_multicast()) return nullptr;
    trace::tell_user(fmt::format("cannot send to {} from {}, which --network does not name",
                                 to_string(route.destination), to_string(route.source)));
    return nullptr;
  }
  Result<net::Outlet> outlet = net::Outlet::open(*address);
  if (outlet)
    return &sources_.emplace_front(route.source, device, stream, std::move(*outlet)).outlet;
  trace::tell_user(outlet.error().why);
  return nullptr;
}

bool UdpPath::send(const verbs::Route& route, Qpn /*source*/, const wire::Headers& headers,
                   const verbs::Payload& payload) {
  const std::lock_guard lock{mutex_};
  const unsigned stream = node::block_of(headers.bth.dest_qp) % streams_per_address;
  const net::Outlet* outlet = outlet_for(route.global, route.device, stream);
  if (outlet == nullptr) return true;
  wire::Bth bth = headers.bth;
  bth.pad = wire::padding_for(payload.size());
  std::uint8_t* const start = batch_.reserve(
      {outlet, route.global}, wire::header_size(bth.opcode) + payload.size() + bth.pad);
  std::uint8_t* const data = wire::encode_headers(headers, start);
  wire::encode_at(bth, start);
  payload.copy_to(data);
  std::memset(data + payload.size(), 0, bth.pad);
  batch_.commit();
  return true;
}

void UdpPath::flush() {
  const std::lock_guard lock{mutex_};
  send_batch();
}

const net::Outlet* UdpPath::send(const mad::Address& to, const wire::Mad& mad) {
  const std::lock_guard lock{mutex_};
  const auto newest = sources_.begin();
  const net::Outlet* outlet = outlet_for({to.local_gid, to.remote_gid}, to.device, 0);
  if (outlet == nullptr) return nullptr;
  net::add_management(batch_, *outlet, to, mad, std::exchange(next_mad_psn_, next_mad_psn_ + 1));
  send_batch();
  return sources_.begin() != newest ? outlet : nullptr;
}

void UdpPath::send_batch() {
  batch_.flush();
  if (std::exchange(refusals_explained_, batch_.refused()) == batch_.refused()) [[likely]]
    return;
  if (batch_.last_error() == EMSGSIZE) {
    trace::tell_user(
        "packets are too long for the route to their host; give both ends a smaller "
        "path MTU, or their interfaces the MTU of the narrowest link");
  } else {
    VERBENA_TRACE(trace::Topic::network, "the kernel did not send a packet: {}",
                  std::strerror(batch_.last_error()));
  }
}

}  // namespace verbena::engine
