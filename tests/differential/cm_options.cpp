// rdma_set_option, and enhanced connection establishment.
#include "cm_fixture.h"

namespace differential {
namespace {

SCENARIO(option_unknown) {
  rdma_cm_id* id = Channel{}.new_id("id");
  int value = 1;
  SEE(rdma_set_option(id, 99, 0, &value, sizeof value));
  SEE(rdma_set_option(id, RDMA_OPTION_ID, 99, &value, sizeof value));
  SEE(rdma_set_option(id, RDMA_OPTION_IB, 99, &value, sizeof value));
}

SCENARIO(option_sizes) {
  rdma_cm_id* id = Channel{}.new_id("id");
  std::uint64_t value = 1;
  for (const int name : {RDMA_OPTION_ID_TOS, RDMA_OPTION_ID_REUSEADDR, RDMA_OPTION_ID_AFONLY,
                         RDMA_OPTION_ID_ACK_TIMEOUT}) {
    for (const std::size_t size : {0, 1, 4, 8}) {
      observed("option " + std::to_string(name) + " size " + std::to_string(size),
               rdma_set_option(id, RDMA_OPTION_ID, name, &value, size));
    }
  }
}

SCENARIO(option_without_value) {
  SEE(rdma_set_option(Channel{}.new_id("id"), RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, nullptr, 1));
}

void show_both_qps(Handshake& h) {
  h.advance(Handshake::established);
  show_attributes(h.client->qp);
  show_attributes(h.server->qp);
}

SCENARIO(option_type_of_service_on_client) {
  Handshake h{Handshake::listening};
  SEE(set_option<std::uint8_t>(h.client, RDMA_OPTION_ID_TOS, 96));
  show_both_qps(h);
  show_route(h.client);
  show_route(h.server);
}

SCENARIO(option_type_of_service_after_route) {
  Handshake h{Handshake::route_resolved};
  SEE(set_option<std::uint8_t>(h.client, RDMA_OPTION_ID_TOS, 96));
  show_both_qps(h);
}

SCENARIO(option_type_of_service_on_listener) {
  Handshake h{Handshake::listening};
  SEE(set_option<std::uint8_t>(h.listener, RDMA_OPTION_ID_TOS, 96));
  show_both_qps(h);
}

SCENARIO(option_ack_timeout_on_client) {
  Handshake h{Handshake::listening};
  SEE(set_option<std::uint8_t>(h.client, RDMA_OPTION_ID_ACK_TIMEOUT, 20));
  show_both_qps(h);
  show_route(h.client);
}

SCENARIO(option_ack_timeout_on_server) {
  Handshake h{Handshake::request_taken};
  SEE(set_option<std::uint8_t>(h.server, RDMA_OPTION_ID_ACK_TIMEOUT, 20));
  show_both_qps(h);
}

SCENARIO(option_ack_timeout_on_listener) {
  Handshake h{Handshake::listening};
  SEE(set_option<std::uint8_t>(h.listener, RDMA_OPTION_ID_ACK_TIMEOUT, 20));
  show_both_qps(h);
}

int set_paths(rdma_cm_id* id, ibv_path_data* paths, std::size_t size) {
  return rdma_set_option(id, RDMA_OPTION_IB, RDMA_OPTION_IB_PATH, paths, size);
}

ibv_path_data path_to_self() {
  constexpr int exactly = 2 << 6;
  ibv_path_data data{.flags =
                         IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_PRIMARY | IBV_PATH_FLAG_BIDIRECTIONAL};
  data.path.dgid = data.path.sgid = gid_of(host_gid);
  data.path.flowlabel_hoplimit = htobe32(64);
  data.path.reversible_numpath = IBV_PATH_RECORD_REVERSIBLE | 1;
  data.path.pkey = 0xffff;
  data.path.mtu = exactly | IBV_MTU_512;
  data.path.packetlifetime = exactly | 15;
  return data;
}

SCENARIO(option_path) {
  const Handshake h{Handshake::address_resolved};
  ibv_path_data path = path_to_self();
  SEE(set_paths(h.client, &path, sizeof path));
  h.client_events.show_next();
  show_route(h.client);
}

SCENARIO(option_path_refused) {
  Handshake h{Handshake::listening};
  ibv_path_data path = path_to_self();
  SEE(set_paths(h.client, &path, sizeof path));
  h.advance(Handshake::address_resolved);
  SEE(set_paths(h.client, &path, 0));
  SEE(set_paths(h.client, &path, sizeof path - 1));
  ibv_path_data one_way = path;
  one_way.flags = IBV_PATH_FLAG_PRIMARY | IBV_PATH_FLAG_OUTBOUND;
  SEE(set_paths(h.client, &one_way, sizeof one_way));
  h.advance(Handshake::route_resolved);
  SEE(set_paths(h.client, &path, sizeof path));
}

void show_remote_ece(rdma_cm_id* id) {
  ibv_ece ece{};
  SEE(rdma_get_remote_ece(id, &ece));
  say("vendor=%#x options=%#x", ece.vendor_id, ece.options);
}

SCENARIO(ece_exchange) {
  const Handshake h{Handshake::listening};
  rdma_cm_id* client = h.client_events.route_to(h.address);
  ibv_ece offer{.vendor_id = 0x123456, .options = 0xabcd};
  SEE(rdma_set_local_ece(client, &offer));
  MUST(rdma_connect(client, params_for_qp(1000)));
  rdma_cm_id* server = h.server_events.expect(RDMA_CM_EVENT_CONNECT_REQUEST);
  show_remote_ece(server);
  ibv_ece answer{.vendor_id = 0x654321, .options = 0xcd};
  SEE(rdma_set_local_ece(server, &answer));
  MUST(rdma_accept(server, params_for_qp(1001)));
  h.client_events.expect(RDMA_CM_EVENT_CONNECT_RESPONSE);
  show_remote_ece(client);
}

SCENARIO(ece_refused) {
  const Handshake h{Handshake::route_resolved};
  ibv_ece valid{.vendor_id = 1};
  ibv_ece no_vendor{};
  ibv_ece extended{.vendor_id = 1, .comp_mask = 1};
  SEE(rdma_set_local_ece(h.listener, &no_vendor));
  SEE(rdma_set_local_ece(h.listener, &extended));
  SEE(rdma_set_local_ece(h.listener, nullptr));
  SEE(rdma_set_local_ece(nullptr, &valid));
  SEE(rdma_set_local_ece(h.client, &valid));
  SEE(rdma_get_remote_ece(h.client, &valid));
  SEE(rdma_get_remote_ece(h.listener, nullptr));
  show_remote_ece(h.listener);
}

}  // namespace
}  // namespace differential
