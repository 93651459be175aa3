#include <arpa/inet.h>
#include <gtest/gtest.h>
#include <infiniband/ib.h>

#include <cstring>
#include <utility>

#include "paths/files.h"
#include "paths/table.h"
#include "rdmacm/newer_abi.h"
#include "ucma/fake_kernel.h"

namespace {

using fake::kernel;
using Log = std::vector<std::string>;

constexpr int addrinfo_resolved_event = 16, addrinfo_error_event = 17, user_event = 18;

Log take_log() { return std::exchange(kernel.log, {}); }

ibv_path_data path_to(std::uint16_t lid) {
  return {.flags = IBV_PATH_FLAG_PRIMARY, .path = {.dlid = htobe16(lid)}};
}

class Ucma : public testing::Test {
 protected:
  void SetUp() override {
    kernel = {};
    start();
  }
  void TearDown() override {
    for (rdma_cm_id* each : {requested, id}) {
      if (each != nullptr) rdma_destroy_ep(each);
    }
    if (channel != nullptr) rdma_destroy_event_channel(channel);
  }

  void start() {
    channel = rdma_create_event_channel();
    ASSERT_EQ(rdma_create_id(channel, &id, nullptr, RDMA_PS_TCP), 0);
    take_log();
  }

  /// The type of the next event, or -1. A copy stays in `last`.
  int next() {
    rdma_cm_event* event = nullptr;
    if (rdma_get_cm_event(channel, &event) != 0) return -1;
    last = *event;
    if (event->listen_id != nullptr) requested = event->id;
    rdma_ack_cm_event(event);
    return last.event;
  }
  int resolve_address() { return rdma_resolve_addr(id, nullptr, address(), 1000) ? -1 : next(); }
  int resolve_route() { return rdma_resolve_route(id, 1000) ? -1 : next(); }
  int request(ibv_ece ece = {}) {
    EXPECT_EQ(rdma_bind_addr(id, address()), 0);
    EXPECT_EQ(rdma_listen(id, 1), 0);
    take_log();
    fake::receive_request(ece);
    return next();
  }
  static void create_qp(rdma_cm_id* on) {
    ibv_qp_init_attr attributes{.qp_type = IBV_QPT_RC};
    ASSERT_EQ(rdma_create_qp(on, nullptr, &attributes), 0);
    take_log();
  }
  void connect_with_qp() {
    ASSERT_EQ(resolve_address(), RDMA_CM_EVENT_ADDR_RESOLVED);
    create_qp(id);
    ASSERT_EQ(rdma_connect(id, nullptr), 0);
  }
  sockaddr* address() { return reinterpret_cast<sockaddr*>(&ip); }

  sockaddr_in ip{AF_INET, htons(7174), {inet_addr("192.0.2.1")}};
  rdma_event_channel* channel = nullptr;
  rdma_cm_id *id = nullptr, *requested = nullptr;
  rdma_cm_event last{};
};

TEST_F(Ucma, BindAndListenAskOnlyForTheAddress) {
  ASSERT_EQ(rdma_bind_addr(id, address()), 0);
  ASSERT_EQ(rdma_listen(id, 1), 0);
  EXPECT_EQ(take_log(), (Log{"bind", "query_address", "listen", "query_address"}));
  EXPECT_STREQ(id->verbs->device->name, "infiniband");
  EXPECT_EQ(id->route.addr.addr.ibaddr.pkey, htobe16(0x8002));
  EXPECT_EQ(rdma_get_src_port(id), ip.sin_port);
}

TEST_F(Ucma, BindOnRoceTakesTheGidFromTheAddress) {
  kernel.device = fake::Device::roce;
  ASSERT_EQ(rdma_bind_addr(id, address()), 0);
  in6_addr mapped{};
  inet_pton(AF_INET6, "::ffff:192.0.2.1", &mapped);
  EXPECT_EQ(std::memcmp(&id->route.addr.addr.ibaddr.sgid, &mapped, sizeof mapped), 0);
}

TEST_F(Ucma, TheIbTransportAsksForGidsAndThenPaths) {
  EXPECT_EQ(resolve_address(), RDMA_CM_EVENT_ADDR_RESOLVED);
  EXPECT_EQ(take_log(), (Log{"resolve_address", "query_address", "query_gid"}));
  EXPECT_EQ(id->route.addr.addr.ibaddr.sgid.raw[0], fake::source_gid);
  EXPECT_EQ(id->route.addr.addr.ibaddr.dgid.raw[0], fake::destination_gid);
  EXPECT_EQ(resolve_route(), RDMA_CM_EVENT_ROUTE_RESOLVED);
  EXPECT_EQ(take_log(), (Log{"resolve_route", "query_path"}));
}

TEST_F(Ucma, IwarpAsksForNeither) {
  kernel.device = fake::Device::iwarp;
  EXPECT_EQ(resolve_address(), RDMA_CM_EVENT_ADDR_RESOLVED);
  EXPECT_EQ(resolve_route(), RDMA_CM_EVENT_ROUTE_RESOLVED);
  EXPECT_EQ(take_log(), (Log{"resolve_address", "query_address", "resolve_route"}));
}

TEST_F(Ucma, ARequestAsksForAllThree) {
  kernel.paths = {path_to(5), path_to(6)};
  ASSERT_EQ(request(), RDMA_CM_EVENT_CONNECT_REQUEST);
  EXPECT_EQ(take_log(), (Log{"query_address", "query_gid", "query_path"}));
  EXPECT_EQ(requested->route.num_paths, 2);
  EXPECT_EQ(requested->verbs, id->verbs);
}

TEST_F(Ucma, EveryFieldOfEveryPathArrives) {
  kernel.paths = {path_to(5), path_to(6), path_to(7)};
  kernel.paths[1] = {.flags = IBV_PATH_FLAG_ALTERNATE,
                     .path = {.dgid = {{1}},
                              .sgid = {{2}},
                              .dlid = htobe16(6),
                              .slid = htobe16(4),
                              .flowlabel_hoplimit = htobe32(0x0abcde40),
                              .tclass = 9,
                              .reversible_numpath = 0x80,
                              .pkey = htobe16(0x8003),
                              .qosclass_sl = htobe16(0x1235),
                              .mtu = 0x80 | IBV_MTU_2048,
                              .rate = 0x80 | IBV_RATE_100_GBPS,
                              .packetlifetime = 0x80 | 18}};
  resolve_address();
  ASSERT_EQ(resolve_route(), RDMA_CM_EVENT_ROUTE_RESOLVED);
  ASSERT_EQ(id->route.num_paths, 3);
  const ibv_sa_path_rec& path = id->route.path_rec[1];
  EXPECT_EQ(std::tuple(path.dgid.raw[0], path.sgid.raw[0], be16toh(path.dlid), be16toh(path.slid)),
            std::tuple(1, 2, 6, 4));
  EXPECT_EQ(std::tuple(be32toh(path.flow_label), path.hop_limit, path.traffic_class),
            std::tuple(0xabcdeU, 0x40, 9));
  EXPECT_EQ(std::tuple(path.reversible, be16toh(path.pkey), path.sl, path.preference),
            std::tuple(1, 0x8003, 5, IBV_PATH_FLAG_ALTERNATE));
  EXPECT_EQ(std::tuple(path.mtu, path.rate, path.packet_life_time),
            std::tuple(IBV_MTU_2048, IBV_RATE_100_GBPS, 18));
  EXPECT_EQ(be16toh(id->route.path_rec[2].dlid), 7);
}

TEST_F(Ucma, MorePathsThanFitAreLeftOut) {
  kernel.paths.assign(9, path_to(5));
  resolve_address();
  resolve_route();
  ASSERT_EQ(id->route.num_paths, 6);
  EXPECT_EQ(id->route.path_rec[5].dlid, htobe16(5));
}

TEST_F(Ucma, AFailedQueryTurnsTheEventIntoAnError) {
  for (const char* query : {"query_address", "query_gid"}) {
    kernel.failing = query;
    EXPECT_EQ(resolve_address(), RDMA_CM_EVENT_ADDR_ERROR) << query;
    EXPECT_EQ(last.status, -EIO);
  }
  kernel.failing = "query_path";
  EXPECT_EQ(resolve_address(), RDMA_CM_EVENT_ADDR_RESOLVED);
  EXPECT_EQ(resolve_route(), RDMA_CM_EVENT_ROUTE_ERROR);
  EXPECT_EQ(last.status, -EIO);
}

TEST_F(Ucma, ADeviceWithNoProviderIsAnAddressError) {
  kernel.device = fake::Device::unlisted;
  EXPECT_EQ(resolve_address(), RDMA_CM_EVENT_ADDR_ERROR);
  EXPECT_EQ(last.status, -ENODEV);
}

TEST_F(Ucma, ARequestThatCannotBeQueriedIsTurnedAway) {
  kernel.failing = "query_path";
  EXPECT_EQ(request(), -1);
  EXPECT_EQ(errno, EAGAIN);
  EXPECT_EQ(take_log().back(), "destroy");
}

TEST_F(Ucma, DevicesComeInTheOrderOfTheirIndexes) {
  int count = 0;
  ibv_context** list = rdma_get_devices(&count);
  ASSERT_EQ(count, 3);
  EXPECT_STREQ(list[0]->device->name, "infiniband");
  EXPECT_STREQ(list[2]->device->name, "iwarp");
  EXPECT_EQ(list[3], nullptr);
  rdma_free_devices(list);
}

TEST_F(Ucma, AnEndpointTakesAGidAddressAndItsOwnPaths) {
  const rdma_addrinfo hints{
      .ai_flags = RAI_FAMILY | RAI_NUMERICHOST, .ai_family = AF_IB, .ai_port_space = RDMA_PS_TCP};
  rdma_addrinfo* found = nullptr;
  ASSERT_EQ(rdma_getaddrinfo("fe80::2:c903:1:2", "7174", &hints, &found), 0);
  std::array paths{path_to(5), path_to(6)};
  rdma_addrinfo routed = *found;
  routed.ai_route = paths.data();
  routed.ai_route_len = sizeof paths;
  ASSERT_EQ(rdma_create_ep(&requested, &routed, nullptr, nullptr), 0);
  rdma_freeaddrinfo(found);

  EXPECT_EQ(take_log(), (Log{"create", "resolve_address", "query_address", "query_gid", "set_paths",
                             "query_path"}));
  const auto& peer = reinterpret_cast<const sockaddr_ib&>(requested->route.addr.dst_storage);
  EXPECT_EQ(peer.sib_family, AF_IB);
  EXPECT_EQ(be64toh(peer.sib_addr.sib_interface_id), 0x0002c90300010002U);
  EXPECT_EQ(be64toh(peer.sib_sid), RDMA_IB_IP_PS_TCP + 7174);
  EXPECT_EQ(ntohs(rdma_get_dst_port(requested)), 7174);
  EXPECT_EQ(requested->route.num_paths, 2);
}

TEST_F(Ucma, BothSidesKeepTheOptionsThatTheyShare) {
  kernel.ece = {7, 0b0111};
  connect_with_qp();
  fake::receive_reply({7, 0b0110});
  EXPECT_EQ(next(), RDMA_CM_EVENT_ESTABLISHED);
  EXPECT_EQ(take_log(), (Log{"connect 7/7", "accept"}));
  EXPECT_EQ(kernel.ece.options, 0b0110U);
  EXPECT_EQ(id->qp->state, IBV_QPS_RTS);
}

TEST_F(Ucma, AnInfinibandQpGetsNoEthernetAttributes) {
  constexpr std::uint32_t source_mac = 1 << 21, vlan = 1 << 23;
  kernel.asked_qp_mask = IBV_QP_STATE | source_mac | vlan;
  connect_with_qp();
  fake::receive_reply({});
  EXPECT_EQ(next(), RDMA_CM_EVENT_ESTABLISHED);
  EXPECT_EQ(kernel.used_qp_mask, IBV_QP_STATE);
}

TEST_F(Ucma, AReplyFromAnotherVendorIsAConnectError) {
  kernel.ece = {7, 1};
  connect_with_qp();
  fake::receive_reply({8, 1});
  EXPECT_EQ(next(), RDMA_CM_EVENT_CONNECT_ERROR);
  EXPECT_EQ(id->qp->state, IBV_QPS_ERR);
}

TEST_F(Ucma, AcceptAnswersWithTheSharedOptions) {
  kernel.ece = {7, 0b0111};
  ASSERT_EQ(request({7, 0b1100}), RDMA_CM_EVENT_CONNECT_REQUEST);
  create_qp(requested);
  ASSERT_EQ(rdma_accept(requested, nullptr), 0);
  EXPECT_EQ(take_log(), Log{"accept 7/4"});
}

TEST_F(Ucma, AcceptAnswersAnotherVendorWithNoOptions) {
  kernel.ece = {7, 0b0111};
  ASSERT_EQ(request({8, 0b0111}), RDMA_CM_EVENT_CONNECT_REQUEST);
  create_qp(requested);
  ASSERT_EQ(rdma_accept(requested, nullptr), 0);
  EXPECT_EQ(take_log(), Log{"accept 8/0"});
}

TEST_F(Ucma, AWrittenEventCarriesItsStatusAndArgument) {
  constexpr std::uint64_t argument = 0x1122334455667788;
  ASSERT_EQ(rdma_write_cm_event(id, rdma_cm_event_type(user_event), -5, argument), 0);
  EXPECT_EQ(next(), user_event);
  EXPECT_EQ(last.id, id);
  EXPECT_EQ(last.status, -5);
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(last.param.conn.private_data), argument);
}

TEST_F(Ucma, TheSubnetAdministratorsRecordsBecomeAList) {
  kernel.services = {{0x10, 0x8001}, {0x20, 0x8002}};
  const rdma_addrinfo hints{.ai_flags = RAI_SA};
  ASSERT_EQ(rdma_resolve_addrinfo(id, nullptr, "storage", &hints), 0);
  EXPECT_EQ(next(), addrinfo_resolved_event);
  EXPECT_EQ(take_log(), (Log{"resolve_service named storage", "query_service", "query_address"}));

  rdma_addrinfo* list = nullptr;
  ASSERT_EQ(rdma_query_addrinfo(id, &list), 0);
  const rdma_addrinfo* info = list;
  for (const fake::Service& service : kernel.services) {
    ASSERT_NE(info, nullptr);
    const auto& provider = *reinterpret_cast<const sockaddr_ib*>(info->ai_dst_addr);
    EXPECT_EQ(be64toh(provider.sib_sid), service.id);
    EXPECT_EQ(be16toh(provider.sib_pkey), service.pkey);
    EXPECT_EQ(provider.sib_addr.sib_raw[0], fake::destination_gid);
    info = info->ai_next;
  }
  EXPECT_EQ(info, nullptr);
  rdma_freeaddrinfo(list);
}

TEST_F(Ucma, AnUnknownServiceIsAnErrorEventAndMayBeAskedAgain) {
  const rdma_addrinfo hints{.ai_flags = RAI_SA};
  for (int round = 0; round < 2; ++round) {
    ASSERT_EQ(rdma_resolve_addrinfo(id, nullptr, "0x10", &hints), 0);
    EXPECT_EQ(next(), addrinfo_error_event);
    EXPECT_EQ(take_log(), Log{"resolve_service 16"});
  }
}

TEST_F(Ucma, GetaddrinfoAsksFromAnInfinibandPort) {
  kernel.services = {{0x10, 0x8001}};
  const rdma_addrinfo hints{.ai_flags = RAI_SA};
  rdma_addrinfo* info = nullptr;
  ASSERT_EQ(rdma_getaddrinfo(nullptr, "storage", &hints, &info), 0);
  const auto& source = *reinterpret_cast<const sockaddr_ib*>(info->ai_src_addr);
  EXPECT_EQ(source.sib_addr.sib_raw[0], fake::source_gid);
  EXPECT_EQ(be16toh(source.sib_pkey), 0x8001);
  rdma_freeaddrinfo(info);
}

TEST_F(Ucma, AKernelWithoutTheNewerCommandsSaysSo) {
  kernel.device = fake::Device::roce;
  const rdma_addrinfo hints{.ai_flags = RAI_SA};
  EXPECT_EQ(rdma_resolve_addrinfo(id, nullptr, "storage", &hints), -1);
  EXPECT_EQ(errno, EINVAL) << "a new kernel's own refusal stays as it is";

  kernel.has_newer_commands = false;
  EXPECT_EQ(rdma_resolve_addrinfo(id, nullptr, "storage", &hints), -1);
  EXPECT_EQ(errno, EOPNOTSUPP);
  EXPECT_EQ(rdma_resolve_addrinfo(id, "192.0.2.1", "7174", nullptr), -1);
  EXPECT_EQ(errno, EOPNOTSUPP);
  EXPECT_EQ(rdma_write_cm_event(id, rdma_cm_event_type(user_event), 0, 0), -1);
  EXPECT_EQ(errno, EOPNOTSUPP);
}

// The library probes once for each process, so these tests run in new ones.
class FirstUse : public Ucma {
 protected:
  void SetUp() override { GTEST_FLAG_SET(death_test_style, "threadsafe"); }
  static void run_alone(auto body) {
    EXPECT_EXIT((body(), std::exit(HasFailure())), testing::ExitedWithCode(0), "");
  }
};

/// The families that rdma_getaddrinfo gives for an address whose path is in the daemon's table.
std::vector<int> families_with_a_cached_path() {
  using namespace verbena;
  const auto table =
      std::move(paths::TableWriter::create(paths::Files::from_environment().table(), 16).value());
  const Gid own = Gid::from_ipv4(inet_addr("192.0.2.1"));
  const Gid peer = Gid::from_ipv4(inet_addr("192.0.2.7"));
  const sa::PathKey key{.destination = peer, .source = own, .pkey = Pkey{0xffff}};
  table->set_rules({.sa_has_qos = false});
  table->publish(key.canonical(false), {key.query()});
  table->publish({}, peer, {own, key.source, key.destination, key.pkey});
  table->renew_lease(paths::coarse_now());

  rdma_addrinfo* list = nullptr;
  EXPECT_EQ(rdma_getaddrinfo("192.0.2.7", "7174", nullptr, &list), 0);
  std::vector<int> families;
  for (const rdma_addrinfo* info = list; info != nullptr; info = info->ai_next) {
    EXPECT_NE(info->ai_route_len, 0U);
    families.push_back(info->ai_family);
  }
  rdma_freeaddrinfo(list);
  return families;
}

TEST_F(FirstUse, AddressInformationHasAfIbOnlyIfTheKernelDoes) {
  run_alone([] { EXPECT_EQ(families_with_a_cached_path(), (std::vector{AF_IB, AF_INET})); });
  run_alone([] {
    kernel.has_af_ib = false;
    EXPECT_EQ(families_with_a_cached_path(), std::vector{AF_INET});
  });
}

TEST_F(FirstUse, AfIbIsProbedOnce) {
  run_alone([] {
    const std::array channels{rdma_create_event_channel(), rdma_create_event_channel()};
    EXPECT_EQ(take_log(), (Log{"create", "bind", "destroy"}));
    std::ranges::for_each(channels, rdma_destroy_event_channel);
  });
}

TEST_F(FirstUse, WithoutAfIbEachStepMakesOneRouteQuery) {
  run_alone([&] {
    kernel.has_af_ib = false;
    start();
    EXPECT_EQ(resolve_address(), RDMA_CM_EVENT_ADDR_RESOLVED);
    EXPECT_EQ(id->route.addr.addr.ibaddr.dgid.raw[0], fake::destination_gid);
    kernel.paths = {path_to(5), path_to(6)};
    EXPECT_EQ(resolve_route(), RDMA_CM_EVENT_ROUTE_RESOLVED);
    EXPECT_EQ(take_log(), (Log{"resolve_ip", "query_route", "resolve_route", "query_route"}));
    ASSERT_EQ(id->route.num_paths, 2);
    EXPECT_EQ(be16toh(id->route.path_rec[1].dlid), 6);
    EXPECT_EQ(rdma_get_dst_port(id), ip.sin_port);

    EXPECT_EQ(request(), RDMA_CM_EVENT_CONNECT_REQUEST);
    EXPECT_EQ(take_log(), Log{"query_route"});
    sockaddr_ib gid{.sib_family = AF_IB};
    EXPECT_EQ(rdma_bind_addr(id, reinterpret_cast<sockaddr*>(&gid)), -1);
    EXPECT_EQ(errno, EINVAL);
  });
}

}  // namespace
