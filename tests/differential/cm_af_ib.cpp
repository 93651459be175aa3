// Addresses of the AF_IB family, which name a GID and a service ID.
#include "cm_fixture.h"

namespace differential {
namespace {

SCENARIO(af_ib_bind) {
  const Channel channel;
  for (const char* gid : {any6, loopback6, host_gid, host6, unroutable6}) {
    rdma_cm_id* id = channel.new_id(gid, RDMA_PS_IB);
    if (observed(gid, rdma_bind_addr(id, at_gid(gid, port))) == 0) show(id);
    MUST(rdma_destroy_id(id));
  }
}

SCENARIO(af_ib_bind_picks_port) {
  rdma_cm_id* id = Channel{}.new_id("id", RDMA_PS_IB);
  SEE(rdma_bind_addr(id, at_gid(any6)));
  show(id);
  SHOW(rdma_get_src_port(id) != 0);
}

SCENARIO(af_ib_bind_port_spaces) {
  const Channel channel;
  for (const auto own : {RDMA_PS_IB, RDMA_PS_TCP, RDMA_PS_UDP}) {
    for (const auto named : {RDMA_PS_IB, RDMA_PS_TCP, RDMA_PS_UDP}) {
      observed("space " + std::to_string(own) + " to service in " + std::to_string(named),
               rdma_bind_addr(channel.new_id("id", own), at_gid(any6, 0, named)));
    }
  }
}

SCENARIO(af_ib_bind_conflicts) {
  const Channel channel;
  MUST(rdma_bind_addr(channel.new_id("id"), at_gid(any6, port, RDMA_PS_TCP)));
  SEE(rdma_bind_addr(channel.new_id("id"), at_gid(any6, port, RDMA_PS_TCP)));
  SEE(rdma_bind_addr(channel.new_id("id"), at(host4, port)));
  SEE(rdma_bind_addr(channel.new_id("id", RDMA_PS_IB), at_gid(any6, port)));
}

SCENARIO(af_ib_listen) {
  rdma_cm_id* id = Channel{}.new_id("id", RDMA_PS_IB);
  MUST(rdma_bind_addr(id, at_gid(any6, port)));
  SEE(rdma_listen(id, 1));
  show(id);
}

SCENARIO(af_ib_resolve_unknown_gid) {
  SEE(rdma_resolve_addr(Channel{}.new_id("id", RDMA_PS_IB), nullptr, at_gid(unroutable6, port),
                        timeout_ms));
}

SCENARIO(af_ib_resolve_from_ip_source) {
  SEE(rdma_resolve_addr(Channel{}.new_id("id", RDMA_PS_IB), at(host6), at_gid(host6, port),
                        timeout_ms));
}

SCENARIO(af_ib_resolve_local_gid) {
  const Channel channel;
  rdma_cm_id* id = channel.new_id("id", RDMA_PS_IB);
  if (SEE(rdma_resolve_addr(id, at_gid(host6), at_gid(host6, port), timeout_ms)) != 0) return;
  channel.show_next();
  show(id);
}

}  // namespace
}  // namespace differential
