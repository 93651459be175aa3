// Resolving addresses and routes, and rdma_getaddrinfo.
#include <netdb.h>

#include "cm_fixture.h"

namespace differential {
namespace {

void show_resolution(const char* source, const char* destination) {
  const Channel channel;
  rdma_cm_id* id = channel.new_id("id");
  Address from = at(source ? source : any4);
  sockaddr* given = source ? from : static_cast<sockaddr*>(nullptr);
  if (SEE(rdma_resolve_addr(id, given, at(destination, port), timeout_ms)) != 0) return;
  channel.show_next();
  show(id);
  if (!id->verbs) return;
  show_route(id);
  if (SEE(rdma_resolve_route(id, timeout_ms)) != 0) return;
  channel.show_next();
  show_route(id);
}

SCENARIO(resolve_ipv4) { show_resolution(nullptr, host4); }
SCENARIO(resolve_ipv6) { show_resolution(nullptr, host6); }
SCENARIO(resolve_second_address) { show_resolution(nullptr, second4); }
SCENARIO(resolve_from_given_source) { show_resolution(second4, host4); }
SCENARIO(resolve_from_wildcard) { show_resolution(any4, host4); }
SCENARIO(resolve_from_foreign_source) { show_resolution(unroutable4, host4); }
SCENARIO(resolve_ipv6_from_ipv4) { show_resolution(host4, host6); }
SCENARIO(resolve_ipv4_from_ipv6) { show_resolution(any6, host4); }
SCENARIO(resolve_unroutable_ipv4) { show_resolution(nullptr, unroutable4); }
SCENARIO(resolve_unroutable_ipv6) { show_resolution(nullptr, unroutable6); }
SCENARIO(resolve_loopback_ipv4) { show_resolution(nullptr, loopback4); }
SCENARIO(resolve_loopback_ipv6) { show_resolution(nullptr, loopback6); }
SCENARIO(resolve_wildcard) { show_resolution(nullptr, any4); }

SCENARIO(resolve_bad_argument) {
  rdma_cm_id* id = Channel{}.new_id("id");
  SEE(rdma_resolve_addr(id, nullptr, nullptr, timeout_ms));
  SEE(rdma_resolve_addr(id, nullptr, of_family(AF_UNIX), timeout_ms));
  SEE(rdma_resolve_addr(id, of_family(AF_UNIX), at(host4, port), timeout_ms));
  SEE(rdma_resolve_addr(id, of_family(AF_UNSPEC), at(host4, port), timeout_ms));
}

SCENARIO(resolve_without_timeout) {
  const Channel channel;
  rdma_cm_id* id = channel.new_id("id");
  SEE(rdma_resolve_addr(id, nullptr, at(host4, port), 0));
  channel.show_next();
  SEE(rdma_resolve_route(id, 0));
}

SCENARIO(resolve_keeps_bound_port) {
  const Channel channel;
  rdma_cm_id* id = channel.new_id("id");
  MUST(rdma_bind_addr(id, at(any4, port)));
  SEE(rdma_resolve_addr(id, nullptr, at(host4, 1), timeout_ms));
  channel.show_next();
  show(id);
}

SCENARIO(resolve_bound_ignores_source) {
  const Channel channel;
  rdma_cm_id* id = channel.new_id("id");
  MUST(rdma_bind_addr(id, at(second4)));
  SEE(rdma_resolve_addr(id, at(host4, port), at(host4, port), timeout_ms));
  channel.show_next();
  show(id);
}

SCENARIO(resolve_bound_to_other_family) {
  rdma_cm_id* id = Channel{}.new_id("id");
  MUST(rdma_bind_addr(id, at(host4)));
  SEE(rdma_resolve_addr(id, nullptr, at(host6, port), timeout_ms));
}

SCENARIO(resolve_from_busy_port) {
  const Handshake h{Handshake::listening};
  SEE(rdma_resolve_addr(h.client, at(host4, port), at(host4, port), timeout_ms));
}

SCENARIO(resolve_again_after_error) {
  const Channel channel;
  rdma_cm_id* id = channel.new_id("id");
  if (SEE(rdma_resolve_addr(id, nullptr, at(unroutable4, port), timeout_ms)) == 0)
    channel.show_next();
  if (SEE(rdma_resolve_addr(id, nullptr, at(host4, port), timeout_ms)) != 0) return;
  channel.show_next();
  show(id);
}

SCENARIO(resolve_sets_device_with_event) {
  const Channel channel;
  rdma_cm_id* id = channel.new_id("id");
  MUST(rdma_resolve_addr(id, nullptr, at(host4, port), timeout_ms));
  SHOW(readable(channel.fd()));
  show(id);
  channel.show_next();
  show(id);
}

SCENARIO(resolve_route_of_connection) {
  const Handshake h{Handshake::established};
  for (rdma_cm_id* id : {h.listener, h.client, h.server}) {
    show(id);
    show_route(id);
  }
  SHOW(rdma_get_src_port(h.client) == rdma_get_dst_port(h.server));
}

void show_addrinfo(const char* node, const char* service, const rdma_addrinfo* hints) {
  rdma_addrinfo* info = nullptr;
  errno = 0;
  const int result = rdma_getaddrinfo(node, service, hints, &info);
  // Other negative results are those of getaddrinfo, and leave errno undefined.
  if (result == -1) return say("-1 %s", error_name(errno).c_str());
  if (result != 0) return say("%s", gai_strerror(result));
  say("flags=%d family=%d qp_type=%d space=%#x source=%s/%u destination=%s/%u route=%zu "
      "connect=%zu more=%d",
      info->ai_flags, info->ai_family, info->ai_qp_type, info->ai_port_space,
      describe(info->ai_src_addr).c_str(), info->ai_src_len, describe(info->ai_dst_addr).c_str(),
      info->ai_dst_len, info->ai_route_len, info->ai_connect_len, info->ai_next != nullptr);
  rdma_freeaddrinfo(info);
}

SCENARIO(addrinfo_without_hints) {
  show_addrinfo(host4, "7471", nullptr);
  show_addrinfo(host6, nullptr, nullptr);
  show_addrinfo(nullptr, nullptr, nullptr);
  rdma_freeaddrinfo(nullptr);
}

SCENARIO(addrinfo_port_spaces) {
  for (const int space :
       {0, int{RDMA_PS_TCP}, int{RDMA_PS_UDP}, int{RDMA_PS_IB}, int{RDMA_PS_IPOIB}}) {
    for (const int type : {0, int{IBV_QPT_RC}, int{IBV_QPT_UD}}) {
      const rdma_addrinfo hints{.ai_qp_type = type, .ai_port_space = space};
      show_addrinfo(host4, "7471", &hints);
    }
  }
}

SCENARIO(addrinfo_passive) {
  for (const int family : {AF_INET, AF_INET6}) {
    const rdma_addrinfo hints{
        .ai_flags = RAI_PASSIVE, .ai_family = family, .ai_port_space = RDMA_PS_TCP};
    show_addrinfo(nullptr, "7471", &hints);
    show_addrinfo(family == AF_INET ? host4 : host6, "7471", &hints);
  }
}

SCENARIO(addrinfo_from_hints_alone) {
  Address source = at(second4);
  Address destination = at(host4, port);
  const rdma_addrinfo hints{.ai_flags = RAI_NOROUTE,
                            .ai_family = AF_INET,
                            .ai_qp_type = IBV_QPT_RC,
                            .ai_port_space = RDMA_PS_TCP,
                            .ai_src_len = sizeof(sockaddr_in),
                            .ai_dst_len = sizeof(sockaddr_in),
                            .ai_src_addr = source,
                            .ai_dst_addr = destination};
  show_addrinfo(nullptr, nullptr, &hints);
  show_addrinfo(second4, "7471", &hints);
}

SCENARIO(addrinfo_bad_names) {
  const rdma_addrinfo hints{.ai_flags = RAI_NUMERICHOST, .ai_family = AF_INET};
  show_addrinfo("not-a-number", "7471", &hints);
  show_addrinfo(host4, "not-a-service", &hints);
  show_addrinfo(host6, "7471", &hints);
}

SCENARIO(addrinfo_af_ib) {
  for (const int passive : {0, RAI_PASSIVE}) {
    const rdma_addrinfo hints{.ai_flags = RAI_NUMERICHOST | RAI_FAMILY | passive,
                              .ai_family = AF_IB,
                              .ai_qp_type = IBV_QPT_RC,
                              .ai_port_space = RDMA_PS_IB};
    show_addrinfo(host6, "7471", &hints);
  }
}

}  // namespace
}  // namespace differential
