// Calls on which the stock library crashes or hangs, and the calls that it is too old to have.

#include <rdma/rdma_verbs.h>

#include <cstring>
#include <thread>

#include "rdmacm/fixture.h"
#include "rdmacm/newer_abi.h"

namespace {

TEST(Misuse, NullArgumentsAreRefused) {
  const Peers peers;
  rdma_cm_id* const none = nullptr;
  rdma_cm_id* id = peers.listener;
  rdma_cm_id* made = nullptr;
  rdma_cm_event* event = nullptr;
  ibv_qp_attr attributes{};
  sockaddr_in address = local_address();
  int mask = 0;
  for (const int error : {
           error_of(rdma_create_id(peers.clients, nullptr, nullptr, RDMA_PS_TCP)),
           error_of(rdma_destroy_id(none)),
           error_of(rdma_migrate_id(none, peers.clients)),
           error_of(rdma_bind_addr(none, as_sockaddr(address))),
           error_of(rdma_bind_addr(id, nullptr)),
           error_of(rdma_resolve_addr(id, nullptr, nullptr, 1)),
           error_of(rdma_listen(none, 1)),
           error_of(rdma_create_qp(id, nullptr, nullptr)),
           error_of(rdma_create_qp_ex(id, nullptr)),
           error_of(rdma_create_srq(id, nullptr, nullptr)),
           error_of(rdma_create_srq_ex(id, nullptr)),
           error_of(rdma_init_qp_attr(id, nullptr, &mask)),
           error_of(rdma_init_qp_attr(id, &attributes, nullptr)),
           error_of(rdma_accept(id, nullptr)),
           error_of(rdma_disconnect(none)),
           error_of(rdma_join_multicast_ex(id, nullptr, nullptr)),
           error_of(rdma_get_cm_event(nullptr, &event)),
           error_of(rdma_get_cm_event(peers.clients, nullptr)),
           error_of(rdma_create_ep(&made, nullptr, nullptr, nullptr)),
           error_of(rdma_get_request(none, &made)),
           error_of(rdma_getaddrinfo("192.0.2.1", nullptr, nullptr, nullptr)),
           error_of(rdma_query_addrinfo(id, nullptr)),
       }) {
    EXPECT_EQ(error, EINVAL);
  }
  rdma_destroy_qp(id);
  rdma_destroy_srq(id);
  rdma_destroy_ep(none);
  rdma_destroy_event_channel(nullptr);
  rdma_free_devices(nullptr);
  EXPECT_EQ(rdma_get_src_port(none), 0);
}

TEST(Misuse, AnIdWithNoDeviceIsRefused) {
  rdma_cm_id* id = nullptr;
  ASSERT_EQ(rdma_create_id(nullptr, &id, nullptr, RDMA_PS_TCP), 0);
  ibv_qp_init_attr qp{.cap = {1, 1, 1, 1}, .qp_type = IBV_QPT_RC};
  ibv_srq_init_attr srq{.attr = {1, 1}};
  rdma_conn_param param{};
  EXPECT_EQ(error_of(rdma_resolve_route(id, 1)), EINVAL);
  EXPECT_EQ(error_of(rdma_create_qp(id, nullptr, &qp)), EINVAL);
  EXPECT_EQ(error_of(rdma_create_srq(id, nullptr, &srq)), EINVAL);
  EXPECT_EQ(error_of(rdma_connect(id, &param)), EINVAL);
  EXPECT_EQ(error_of(rdma_accept(id, &param)), EINVAL);
  EXPECT_EQ(rdma_destroy_id(id), 0);
}

TEST(Misuse, AnIdOutlivesItsChannelAndItsPortIsFree) {
  const auto bind_new = [](rdma_event_channel* channel, in_port_t port) {
    rdma_cm_id* id = nullptr;
    sockaddr_in address = local_address(port);
    EXPECT_EQ(rdma_create_id(channel, &id, nullptr, RDMA_PS_TCP), 0);
    EXPECT_EQ(rdma_bind_addr(id, as_sockaddr(address)), 0);
    return id;
  };
  rdma_event_channel* channel = rdma_create_event_channel();
  rdma_cm_id* orphan = bind_new(channel, 0);
  rdma_destroy_event_channel(channel);
  EXPECT_EQ(error_of(rdma_listen(orphan, 1)), EBADF);
  EXPECT_EQ(rdma_destroy_id(bind_new(nullptr, rdma_get_src_port(orphan))), 0);
  EXPECT_EQ(rdma_destroy_id(orphan), 0);
}

rdma_cm_id* datagram_endpoint(int flags, in_port_t port) {
  sockaddr_in address = local_address(port);
  rdma_addrinfo info{flags, AF_INET, IBV_QPT_UD, RDMA_PS_UDP};
  (flags == RAI_PASSIVE ? info.ai_src_len : info.ai_dst_len) = sizeof address;
  info.ai_src_addr = info.ai_dst_addr = as_sockaddr(address);
  ibv_qp_init_attr attributes{.cap = {1, 1, 1, 1}};
  rdma_cm_id* id = nullptr;
  EXPECT_EQ(error_of(rdma_create_ep(&id, &info, nullptr, &attributes)), 0);
  return id;
}

TEST(Synchronous, AListenerMayGoBeforeTheIdThatItAccepted) {
  rdma_cm_id* listener = datagram_endpoint(RAI_PASSIVE, 0);
  ASSERT_EQ(rdma_listen(listener, 1), 0);
  rdma_cm_id* client = datagram_endpoint(0, rdma_get_src_port(listener));
  std::jthread connecting{[&] { EXPECT_EQ(rdma_connect(client, nullptr), 0); }};
  rdma_cm_id* server = nullptr;
  ASSERT_EQ(rdma_get_request(listener, &server), 0);
  EXPECT_EQ(rdma_accept(server, nullptr), 0);
  connecting.join();
  EXPECT_EQ(client->event->param.ud.qp_num, server->qp->qp_num);
  EXPECT_EQ(rdma_destroy_id(listener), 0);
  rdma_destroy_ep(server);
  rdma_destroy_ep(client);
}

TEST(Synchronous, LeavingAGroupNeedsNoAcknowledgement) {
  rdma_cm_id* id = datagram_endpoint(RAI_PASSIVE, 0);
  add_qp(id);
  sockaddr_in group{AF_INET, 0, {inet_addr("239.1.2.3")}};
  ASSERT_EQ(rdma_join_multicast(id, as_sockaddr(group), &group), 0);
  EXPECT_EQ(id->event->param.ud.private_data, &group);
  EXPECT_EQ(rdma_leave_multicast(id, as_sockaddr(group)), 0);
  EXPECT_EQ(error_of(rdma_leave_multicast(id, as_sockaddr(group))), EADDRNOTAVAIL);
  rdma_destroy_ep(id);
}

// Only for the guest, whose kernel is older than 6.18.
TEST(OldKernel, TheNewerCallsAreRefused) {
  const Peers peers;
  const auto user_event = static_cast<rdma_cm_event_type>(18);
  const rdma_addrinfo by_sa{.ai_flags = RAI_SA};
  rdma_cm_id* id = peers.listener;
  EXPECT_EQ(error_of(rdma_write_cm_event(id, user_event, 0, 0)), EOPNOTSUPP);
  EXPECT_EQ(error_of(rdma_resolve_addrinfo(id, "192.0.2.1", "7174", nullptr)), EOPNOTSUPP);
  EXPECT_EQ(error_of(rdma_resolve_addrinfo(id, nullptr, "storage", &by_sa)), EOPNOTSUPP);
}

TEST(Newer, AWrittenEventWakesAWaiter) {
  const Peers peers;
  const auto user_event = static_cast<rdma_cm_event_type>(18);
  EXPECT_EQ(error_of(rdma_write_cm_event(peers.listener, RDMA_CM_EVENT_REJECTED, 0, 0)), EINVAL);
  const std::jthread waiter{[&] {
    rdma_cm_event* event = nullptr;
    ASSERT_EQ(rdma_get_cm_event(peers.servers, &event), 0);
    std::uint64_t argument = 0;
    std::memcpy(&argument, &event->param, sizeof argument);
    EXPECT_EQ(std::tuple(event->id, event->event, event->status, argument),
              std::tuple(peers.listener, user_event, -3, UINT64_MAX - 1));
    rdma_ack_cm_event(event);
  }};
  EXPECT_EQ(rdma_write_cm_event(peers.listener, user_event, -3, UINT64_MAX - 1), 0);
}

TEST(Newer, AddressInformationArrivesAsAnEventAndIsCollectedOnce) {
  const auto resolved = static_cast<rdma_cm_event_type>(16);
  const auto unresolved = static_cast<rdma_cm_event_type>(17);
  const Peers peers;
  rdma_cm_id* id = peers.listener;
  const rdma_addrinfo hints{.ai_flags = RAI_NUMERICHOST | RAI_DNS};
  rdma_addrinfo* info = nullptr;
  ASSERT_EQ(rdma_resolve_addrinfo(id, "not a number", "7174", &hints), 0);
  expect_event(peers.servers, unresolved);
  EXPECT_EQ(error_of(rdma_query_addrinfo(id, &info)), ENOENT);

  ASSERT_EQ(rdma_resolve_addrinfo(id, "192.0.2.1", "7174", &hints), 0);
  EXPECT_EQ(error_of(rdma_resolve_addrinfo(id, "192.0.2.1", "7174", &hints)), EBUSY);
  expect_event(peers.servers, resolved);
  ASSERT_EQ(rdma_query_addrinfo(id, &info), 0);
  EXPECT_EQ(reinterpret_cast<sockaddr_in*>(info->ai_dst_addr)->sin_port, htons(7174));
  rdma_freeaddrinfo(info);
  EXPECT_EQ(error_of(rdma_query_addrinfo(id, &info)), ENOENT);
}

}  // namespace
