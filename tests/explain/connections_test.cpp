// Failed connections and refused rdma_cm calls. tests/kernel runs `AnyBackEnd` over rxe too.

#include <thread>

#include "explain/trace_reader.h"
#include "rdmacm/fixture.h"

namespace {

class AnyBackEnd : public TraceReader {
 protected:
  ~AnyBackEnd() override {
    for (rdma_cm_id* id : ids_) rdma_destroy_ep(id);
  }

  rdma_cm_id* keep(rdma_cm_id* id) { return ids_.emplace_back(id); }
  /// It is synchronous, so each call returns its own failure.
  rdma_cm_id* new_id(rdma_port_space space = RDMA_PS_TCP) {
    rdma_cm_id* id = nullptr;
    EXPECT_EQ(rdma_create_id(nullptr, &id, nullptr, space), 0);
    return keep(id);
  }
  rdma_cm_id* routed_to(sockaddr_in address, rdma_port_space space = RDMA_PS_TCP) {
    rdma_cm_id* id = new_id(space);
    EXPECT_EQ(rdma_resolve_addr(id, nullptr, as_sockaddr(address), 20'000), 0);
    EXPECT_EQ(rdma_resolve_route(id, 20'000), 0);
    add_qp(id);
    return id;
  }

  Peers peers;
  sockaddr_in server = local_address(rdma_get_src_port(peers.listener));
  const std::string host = inet_ntoa(server.sin_addr);
  const sockaddr_in closed_port = local_address(htons(7174));

 private:
  std::vector<rdma_cm_id*> ids_;
};

TEST_F(AnyBackEnd, NoListener) {
  EXPECT_EQ(error_of(rdma_connect(routed_to(closed_port), nullptr)), ECONNREFUSED);
  EXPECT_TRUE(explains("rejected: nothing listens on " + host + ":7174", "start the server first"));
}

TEST_F(AnyBackEnd, NoDatagramService) {
  EXPECT_NE(rdma_connect(routed_to(closed_port, RDMA_PS_UDP), nullptr), 0);
  EXPECT_TRUE(explains("unreachable: nothing listens on " + host + ":7174", "start the server"));
}

TEST_F(AnyBackEnd, RejectedByTheProgram) {
  keep(peers.start_connecting());
  rdma_cm_id* request = keep(expect_event(peers.servers, RDMA_CM_EVENT_CONNECT_REQUEST));
  ASSERT_EQ(rdma_reject(request, "not today", 9), 0);
  expect_event(peers.clients, RDMA_CM_EVENT_REJECTED);
  EXPECT_TRUE(
      explains("rejected: the peer's program refused.*, saying ..not today.. .reason 28, .*",
               "see its log"));
}

TEST_F(AnyBackEnd, RejectedForItsOptions) {
  keep(peers.start_connecting());
  rdma_cm_id* request = keep(expect_event(peers.servers, RDMA_CM_EVENT_CONNECT_REQUEST));
  ASSERT_EQ(rdma_reject_ece(request, nullptr, 0), 0);
  expect_event(peers.clients, RDMA_CM_EVENT_REJECTED);
  EXPECT_TRUE(explains("rejected: .* ECE options .reason 35, .*", ".*without rdma_set_local_ece"));
}

TEST_F(AnyBackEnd, ClientThatGaveUp) {
  rdma_cm_id* client = peers.start_connecting();
  rdma_cm_id* request = keep(expect_event(peers.servers, RDMA_CM_EVENT_CONNECT_REQUEST));
  add_qp(request);
  ASSERT_EQ(rdma_accept(request, nullptr), 0);
  rdma_destroy_ep(client);
  expect_event(peers.servers, RDMA_CM_EVENT_REJECTED);
  // The reason depends on whether the reply had reached the client.
  EXPECT_TRUE(explains("rejected: .*(gave up waiting.*reason 4|closed its end .reason 28), .*",
                       "(answer sooner|see its log)"));
}

TEST_F(AnyBackEnd, PortInUse) {
  EXPECT_NE(rdma_bind_addr(new_id(), as_sockaddr(server)), 0);
  EXPECT_TRUE(explains("rdma_bind_addr: " + host + ":[0-9]+.*another ID.*", ".*`(verbena|rdma) "));
}

TEST_F(AnyBackEnd, AddressOfAnotherHost) {
  sockaddr_in elsewhere{AF_INET, 0, {inet_addr("198.51.100.1")}};
  EXPECT_NE(rdma_bind_addr(new_id(), as_sockaddr(elsewhere)), 0);
  EXPECT_TRUE(explains("rdma_bind_addr: 198.51.100.1.* (this host|no RDMA device).*", ".*`"));
}

TEST_F(AnyBackEnd, UnknownFamily) {
  sockaddr_storage address{.ss_family = AF_UNIX};
  EXPECT_EQ(error_of(rdma_bind_addr(new_id(), reinterpret_cast<sockaddr*>(&address))), EINVAL);
  EXPECT_TRUE(explains("rdma_bind_addr: .* has the family 1, not AF_INET, AF_INET6 or AF_IB"));
}

TEST_F(AnyBackEnd, QpBeforeAnAddress) {
  ibv_qp_init_attr attributes{.qp_type = IBV_QPT_RC};
  EXPECT_EQ(error_of(rdma_create_qp(new_id(), nullptr, &attributes)), EINVAL);
  EXPECT_TRUE(explains("rdma_create_qp: the ID has no device yet", "resolve an address"));
}

TEST_F(AnyBackEnd, DomainOfAnotherContext) {
  rdma_cm_id* id = keep(start_resolving(nullptr));
  ibv_context* other = ibv_open_device(id->verbs->device);
  ibv_pd* domain = ibv_alloc_pd(other);
  ibv_qp_init_attr attributes{.qp_type = IBV_QPT_RC};
  EXPECT_EQ(error_of(rdma_create_qp(id, domain, &attributes)), EINVAL);
  EXPECT_TRUE(explains("rdma_create_qp: the PD was not allocated on the ID's own context.*"));
  ibv_dealloc_pd(domain);
  ibv_close_device(other);
}

TEST_F(AnyBackEnd, ConnectWithoutAQp) {
  EXPECT_EQ(error_of(rdma_connect(keep(start_resolving(nullptr)), nullptr)), EINVAL);
  EXPECT_TRUE(explains("rdma_connect: the ID has no QP", "call rdma_create_qp first"));
}

TEST_F(AnyBackEnd, TooManyReads) {
  rdma_conn_param param{.initiator_depth = 254};
  EXPECT_EQ(error_of(rdma_connect(routed_to(server), &param)), EINVAL);
  EXPECT_TRUE(explains("rdma_connect: initiator_depth is 254, but the device allows at most .*"));
}

TEST_F(AnyBackEnd, UnacknowledgedEvent) {
  rdma_cm_id* client = peers.start_connecting();
  rdma_cm_id* accepted = keep(expect_event(peers.servers, RDMA_CM_EVENT_CONNECT_REQUEST));
  add_qp(accepted);
  ASSERT_EQ(rdma_accept(accepted, nullptr), 0);
  expect_event(peers.clients, RDMA_CM_EVENT_ESTABLISHED);
  expect_event(peers.servers, RDMA_CM_EVENT_ESTABLISHED);
  ASSERT_EQ(rdma_disconnect(accepted), 0);
  rdma_cm_event* event = nullptr;
  ASSERT_EQ(rdma_get_cm_event(peers.clients, &event), 0);

  rdma_destroy_qp(client);
  const std::jthread destroyer{[&] { EXPECT_EQ(rdma_destroy_id(client), 0); }};
  EXPECT_TRUE(explains("rdma_destroy_id is waiting for 1 unacknowledged DISCONNECTED event",
                       "call rdma_ack_cm_event"));
  rdma_ack_cm_event(event);
}

TEST_F(AnyBackEnd, SuccessIsNoFailure) {
  EXPECT_TRUE(Peers::carries_a_message(peers.connect()));
  EXPECT_NE(new_lines().find(R"("message":"established )"), std::string::npos);
  EXPECT_EQ(new_lines().find(R"("failure":true)"), std::string::npos) << new_lines();
}

// Here verbena decides itself, so it knows more than the kernel's error number tells.
using OwnAgent = AnyBackEnd;

TEST_F(OwnAgent, ConnectBeforeTheRoute) {
  rdma_cm_id* id = keep(start_resolving(nullptr));
  add_qp(id);
  EXPECT_EQ(error_of(rdma_connect(id, nullptr)), EINVAL);
  EXPECT_TRUE(explains("rdma_connect: .*needs a resolved route, but the ID has resolved its .*",
                       "call rdma_resolve_route"));
}

TEST_F(OwnAgent, TooMuchPrivateData) {
  const char data[57]{};
  rdma_conn_param param{.private_data = data, .private_data_len = sizeof data};
  EXPECT_EQ(error_of(rdma_connect(routed_to(server), &param)), EINVAL);
  EXPECT_TRUE(explains("rdma_connect: .*57 bytes of private data are more than the 56 .*",
                       "send the rest"));
}

TEST_F(OwnAgent, ConnectTwice) {
  EXPECT_EQ(error_of(rdma_connect(peers.connect().client, nullptr)), EINVAL);
  EXPECT_TRUE(explains("rdma_connect: .* has already been used to connect", ".*a new ID"));
}

TEST_F(OwnAgent, AcceptOnTheListener) {
  rdma_conn_param param{.qp_num = 1};
  EXPECT_EQ(error_of(rdma_accept(peers.listener, &param)), EINVAL);
  EXPECT_TRUE(explains("rdma_accept: this needs a request, but the ID is listening",
                       "each request comes with an ID of its own"));
}

TEST_F(OwnAgent, ListenerOnAnotherAddress) {
  server.sin_addr.s_addr = inet_addr("127.0.0.2");
  EXPECT_EQ(error_of(rdma_connect(routed_to(server), nullptr)), ECONNREFUSED);
  EXPECT_TRUE(explains(".* it is for 127.0.0.2:.*, and that port's listener is on " + host + ":.*",
                       "connect to that address"));
}

TEST_F(OwnAgent, OtherHostWithoutTheNetworkOption) {
  sockaddr_in elsewhere{AF_INET, htons(7174), {inet_addr("192.0.2.77")}};
  EXPECT_NE(rdma_resolve_addr(new_id(), nullptr, as_sockaddr(elsewhere), 20'000), 0);
  EXPECT_TRUE(explains(".*192.0.2.77.*", ".*--network"));
}

TEST_F(OwnAgent, LinkLocalAddressWithoutAScope) {
  sockaddr_in6 address{.sin6_family = AF_INET6};
  inet_pton(AF_INET6, "fe80::1", &address.sin6_addr);
  EXPECT_EQ(error_of(rdma_bind_addr(new_id(), reinterpret_cast<sockaddr*>(&address))), EINVAL);
  EXPECT_TRUE(explains("rdma_bind_addr: the link-local .* needs a scope ID", "set sin6_scope_id"));
}

TEST_F(OwnAgent, MulticastOnAConnectedId) {
  sockaddr_in group{AF_INET, 0, {inet_addr("239.1.2.3")}};
  EXPECT_NE(rdma_join_multicast(keep(start_resolving(nullptr)), as_sockaddr(group), nullptr), 0);
  EXPECT_TRUE(explains(".*only an ID for a UD QP can join a group", "create it with RDMA_PS_UDP"));
}

}  // namespace
