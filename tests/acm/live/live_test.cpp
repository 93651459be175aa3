// The daemon of host h2, on a subnet of 16 hosts, as its clients see it.

#include <gtest/gtest.h>
#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <set>
#include <thread>

#include "base/clock.h"
#include "base/random.h"
#include "paths/client.h"
#include "paths/connection.h"

namespace verbena::paths {
namespace {

using wire::AcmEntry;
using wire::AcmMessage;
using wire::AcmStatus;

constexpr Duration patience = 60s;

Gid gid_of(unsigned host) {
  return wire::make_gid(0xfe80ULL << 48, Guid{0x0002'0000'0000'0001ULL | host << 16});
}
Client& client() { return Client::system(); }

AcmMessage request_for(unsigned host, std::uint64_t tid = 0) {
  auto message = AcmMessage::request(wire::AcmOperation::resolve);
  message.header.tid = tid;
  message.add(AcmEntry::of(wire::PathRecord{.dgid = gid_of(host)}, 0));
  return message;
}

Fd connected(const Files& files = Files::from_environment()) {
  return *connect_to_daemon(files, now() + patience);
}
Reply exchange(const Fd& fd, Bytes request = {}) {
  return round_trip(fd, request, now() + patience).value();
}
unsigned dlid_in(const Reply& reply) {
  return reply.body.size() < sizeof(AcmEntry)
             ? 0
             : raw(wire::decode_at<wire::PathRecord>(&reply.body[8]).dlid);
}

bool eventually(const auto& holds) {
  for (const Time end = now() + patience; now() < end; std::this_thread::sleep_for(10ms)) {
    if (holds()) return true;
  }
  return false;
}

TEST(Protocol, ARequestMayArriveAByteAtATime) {
  const Fd fd = connected();
  const AcmMessage request = request_for(7);
  for (const std::uint8_t byte : request.bytes()) {
    ASSERT_EQ(send(fd.get(), &byte, 1, 0), 1);
    std::this_thread::sleep_for(200us);
  }
  EXPECT_EQ(dlid_in(exchange(fd)), 7U);
}

TEST(Protocol, PipelinedRequestsAreAllAnsweredEvenAfterAHalfClose) {
  const Fd fd = connected();
  std::vector<std::uint8_t> all;
  for (std::uint64_t tid = 0; tid < 20000; ++tid) {
    const AcmMessage request = request_for(1 + tid % 16, tid);
    all.insert(all.end(), request.bytes().begin(), request.bytes().end());
  }
  const std::jthread writer{[&] {
    EXPECT_EQ(send(fd.get(), all.data(), all.size(), 0), std::ssize(all));
    shutdown(fd.get(), SHUT_WR);
  }};
  std::set<std::uint64_t> answered;
  for (AcmMessage reply; recv(fd.get(), &reply, 88, MSG_WAITALL) == 88;) {
    if (raw(reply.slots[0].path().dlid) == 1 + reply.header.tid % 16)
      answered.insert(reply.header.tid);
  }
  EXPECT_EQ(answered.size(), 20000U);
}

TEST(Protocol, AHalfCloseThatArrivesWithARequestEndsTheConnection) {
  for (int round = 0; round < 100; ++round) {
    const Fd fd = connected();
    const AcmMessage request = request_for(7);
    ASSERT_EQ(dlid_in(exchange(fd, request.bytes())), 7U);
    ASSERT_EQ(send(fd.get(), &request, request.bytes().size(), 0), 88);
    shutdown(fd.get(), SHUT_WR);
    AcmMessage reply;
    ASSERT_EQ(recv(fd.get(), &reply, 88, MSG_WAITALL), 88);
    ASSERT_EQ(recv(fd.get(), &reply, 1, 0), 0);
  }
}

TEST(Protocol, AClientThatNeverReadsHoldsUpOnlyItself) {
  const Fd deaf = connected();
  const AcmMessage request = request_for(3);
  std::size_t sent = 0;
  for (int refusals = 0; refusals < 20; ++refusals) {
    while (send(deaf.get(), &request, request.bytes().size(), MSG_DONTWAIT) > 0)
      ASSERT_LT(++sent, 100'000U);
    EXPECT_EQ(dlid_in(exchange(connected(), request_for(4).bytes())), 4U);
  }
  for (AcmMessage reply; sent > 0; --sent) ASSERT_EQ(recv(deaf.get(), &reply, 88, MSG_WAITALL), 88);
}

TEST(Protocol, ServesTenThousandClientsAtOnce) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  ASSERT_GT(limit.rlim_max, 10100U) << "the hard limit on open files is too low for this test";
  setrlimit(RLIMIT_NOFILE, &limit);
  std::vector<Fd> clients;
  for (unsigned i = 0; i < 10000; ++i) {
    ASSERT_EQ(send(clients.emplace_back(connected()).get(), request_for(1 + i % 16).bytes().data(),
                   88, 0),
              88);
  }
  for (unsigned i = 0; i < clients.size(); ++i)
    ASSERT_EQ(dlid_in(exchange(clients[i])), 1 + i % 16);
  EXPECT_EQ(client().statistics()->daemon.clients, 10001U);
  // The SA is still reached, though ibsim's descriptors have the same numbers as some clients'.
  EXPECT_EQ(client().resolve({gid_of(9), gid_of(10)}, patience)->origin,
            sa::Origin::subnet_administrator);
  clients.clear();
  EXPECT_TRUE(eventually([] { return client().statistics()->daemon.clients == 1; }));
}

TEST(Protocol, BadRequestsGetTheStatusThatNamesTheFault) {
  using namespace wire::acm_flag;
  const Fd fd = connected();
  const auto status_of = [&](std::initializer_list<AcmEntry> entries) {
    auto message = AcmMessage::request(wire::AcmOperation::resolve);
    for (const AcmEntry& entry : entries) message.add(entry);
    return exchange(fd, message.bytes()).header.status;
  };
  const auto own = *wire::AcmAddress::parse("h2");
  const auto stranger = *wire::AcmAddress::parse("stranger");
  EXPECT_EQ(status_of({}), AcmStatus::bad_destination_type);
  EXPECT_EQ(status_of({AcmEntry::of(wire::PathRecord{}, 0)}), AcmStatus::bad_destination);
  EXPECT_EQ(status_of({AcmEntry::of(own, source), AcmEntry::of(own, source)}),
            AcmStatus::bad_source);
  EXPECT_EQ(status_of({AcmEntry::of(stranger, source), AcmEntry::of(own, destination)}),
            AcmStatus::bad_source);
  EXPECT_EQ(status_of({AcmEntry::of(own, source), AcmEntry::of(stranger, destination)}),
            AcmStatus::no_data);
  EXPECT_EQ(status_of({AcmEntry::of(wire::PathRecord{.dgid = gid_of(3), .pkey = Pkey{0x8123}}, 0)}),
            AcmStatus::bad_source);
  AcmMessage huge = request_for(3);
  huge.header.set_length(60000);
  EXPECT_EQ(exchange(fd, bytes_of(huge.header)).header.status, AcmStatus::invalid);
  EXPECT_FALSE(round_trip(fd, request_for(3).bytes(), now() + patience));
}

TEST(Protocol, EveryDamagedRequestGetsOneAnswer) {
  const Fd fd = connected();
  Random random{9};
  for (std::uint64_t tid = 0; tid < 3000; ++tid) {
    // Joins are left out, since they would change the subnet for other tests.
    auto message = AcmMessage::request(
        static_cast<wire::AcmOperation>(random.chance(0.5) ? 1 : random.below(13)));
    message.header.tid = tid;
    for (std::uint8_t& byte : message.header.data) byte = random.below(3);
    for (unsigned count = random.below(9); count > 0; --count) {
      AcmEntry entry{.flags = random.below(4) | random.below(8) << 29,
                     .type = static_cast<wire::AcmType>(random.chance(0.2) ? 16 : random.below(7))};
      for (unsigned damage = random.below(4); damage > 0; --damage)
        entry.bytes[random.below(64)] = random.next();
      message.add(entry);
    }
    ASSERT_EQ(exchange(fd, message.bytes()).header.tid, tid);
  }
}

TEST(Protocol, NoDelayStartsALookUpWithoutWaiting) {
  const Fd fd = connected();
  AcmMessage request = AcmMessage::request(wire::AcmOperation::resolve);
  request.add(AcmEntry::of(wire::PathRecord{.dgid = gid_of(12), .sgid = gid_of(13)},
                           wire::acm_flag::no_delay));
  EXPECT_EQ(exchange(fd, request.bytes()).header.status, AcmStatus::no_data);
  EXPECT_TRUE(eventually(
      [] { return client().find({gid_of(12), gid_of(13), 0, {}, default_pkey}).has_value(); }));
}

TEST(Library, AReportedFailureMakesTheNextLookUpAskTheSa) {
  const sa::PathKey key{gid_of(5), gid_of(6), 0, {}, default_pkey};
  const sa::Answer first = *client().resolve(key, patience);
  EXPECT_EQ(first.paths[0].slid, Lid{6});
  EXPECT_EQ(client().find(key)->paths, first.paths);
  client().report_failure(first.paths[0]);
  EXPECT_TRUE(eventually([&] { return !client().find(key); }));
  EXPECT_EQ(client().resolve(key, patience)->origin, sa::Origin::subnet_administrator);
}

TEST(Library, DescribesSimulatedHosts) {
  const Host host = *client().host("h7");
  EXPECT_EQ(host.gid(), gid_of(7));
  EXPECT_EQ(host.port.lid, Lid{7});
  EXPECT_EQ(host.port.sm_lid, Lid{1});
  EXPECT_EQ(host.pkeys, std::vector{default_pkey});
  EXPECT_EQ(host.addresses, (std::vector{wire::AcmAddress::parse("192.0.2.7")->ip(),
                                         wire::AcmAddress::parse("2001:db8::7")->ip()}));
  EXPECT_EQ(client().host("")->gid(), gid_of(2));
  EXPECT_EQ(client().host("h99").error().code, ENODATA);
  EXPECT_EQ(client().locate(*wire::AcmAddress::parse("192.0.2.7")), gid_of(7));
}

TEST(Library, AGroupLastsAsLongAsAMembership) {
  using namespace wire::member_component;
  wire::McMemberRecord member{.mgid = wire::AcmAddress::parse("ff12:4001:ffff::7")->ip(),
                              .port_gid = gid_of(7),
                              .qkey = 7,
                              .pkey = default_pkey,
                              .join_state = wire::join_state::full_member};
  EXPECT_EQ(client().join(member, membership).error().code, EINVAL);
  {
    const Membership creator = *client().join(member, creation);
    EXPECT_GE(raw(creator.record.mlid), 0xc000);
    member.port_gid = gid_of(8);
    EXPECT_EQ(client().join(member, membership)->record.mlid, creator.record.mlid);
  }
  EXPECT_TRUE(eventually([&] { return !client().join(member, membership); }));
}

/// A second daemon, started as systemd would. NETLINK_USERSOCK stands in for NETLINK_RDMA, on which
/// only a kernel with an InfiniBand port asks.
class Activated : public testing::Test {
 protected:
  void SetUp() override {
    const Fd stream{socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)};
    const sockaddr name{AF_UNIX, "./ibacm.sock"};
    ASSERT_EQ(bind(stream.get(), &name, sizeof name), 0);
    ASSERT_EQ(listen(stream.get(), 8), 0);
    const Fd netlink{socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_USERSOCK)};
    socklen_t size = sizeof address_;
    ASSERT_EQ(bind(netlink.get(), reinterpret_cast<sockaddr*>(&address_), size), 0);
    getsockname(netlink.get(), reinterpret_cast<sockaddr*>(&address_), &size);
    daemon_ = fork();
    if (daemon_ != 0) return;
    dup2(stream.get(), 100);
    dup2(netlink.get(), 101);
    execlp("bash", "bash", "-c",
           "LISTEN_FDS=2 LISTEN_PID=$$ exec $IB_FABRIC on h3 verbena acm --systemd --run-dir . -O "
           "options 3<&100 4<&101",
           nullptr);
    _exit(127);
  }

  void TearDown() override {
    int status = -1;
    if (daemon_ > 0 && kill(daemon_, SIGTERM) == 0) waitpid(daemon_, &status, 0);
    EXPECT_EQ(status, 0);
    unlink("./ibacm.sock");
  }

  struct Response {
    nlmsghdr header;
    nlattr attribute;
    std::uint32_t flags, reserved;
    wire::AcmBytes path;
  };

  Response ask(std::uint8_t use, std::uint16_t gid_type, unsigned host) {
    struct {
      nlmsghdr header;
      rdma_ls_resolve_header resolve;
      alignas(4) nlattr service_attribute{12, RDMA_NLA_F_MANDATORY | LS_NLA_TYPE_SERVICE_ID};
      std::array<std::uint8_t, 8> service =
          std::bit_cast<decltype(service)>(std::uint64_t{0x1061c06});
      nlattr gid_attribute;
      Gid gid;
    } request{.header = {sizeof request, RDMA_NL_GET_TYPE(RDMA_NL_LS, RDMA_NL_LS_OP_RESOLVE),
                         NLM_F_REQUEST, 1000 + host},
              .resolve = {"ibsim0", 1, use},
              .gid_attribute = {20, std::uint16_t(RDMA_NLA_F_MANDATORY | gid_type)},
              .gid = gid_of(host)};
    const Fd kernel{socket(AF_NETLINK, SOCK_RAW, NETLINK_USERSOCK)};
    const timeval timeout{patience / 1s, 0};
    setsockopt(kernel.get(), SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    sendto(kernel.get(), &request, sizeof request, 0, reinterpret_cast<sockaddr*>(&address_),
           sizeof address_);
    Response response{};
    recv(kernel.get(), &response, sizeof response, 0);
    EXPECT_EQ(response.header.nlmsg_seq, 1000 + host);
    EXPECT_EQ(response.header.nlmsg_type, request.header.nlmsg_type);
    return response;
  }

 private:
  sockaddr_nl address_{.nl_family = AF_NETLINK};
  pid_t daemon_ = 0;
};

TEST_F(Activated, AnswersOnBothSockets) {
  EXPECT_EQ(dlid_in(exchange(connected({"."}), request_for(7).bytes())), 7U);

  const Response found = ask(LS_RESOLVE_PATH_USE_ALL, LS_NLA_TYPE_DGID, 8);
  const auto path = wire::decode_at<wire::PathRecord>(found.path.data());
  EXPECT_EQ(found.attribute.nla_type, LS_NLA_TYPE_PATH_RECORD);
  EXPECT_EQ(found.flags, 0x2bU);
  EXPECT_EQ(path.slid, Lid{3});
  EXPECT_EQ(path.dlid, Lid{8});
  EXPECT_EQ(path.service_id, 0x1061c06U);
  EXPECT_EQ(ask(LS_RESOLVE_PATH_USE_UNIDIRECTIONAL, LS_NLA_TYPE_DGID, 8).flags, 0x0aU);
  EXPECT_EQ(ask(LS_RESOLVE_PATH_USE_ALL, LS_NLA_TYPE_DGID, 99).header.nlmsg_flags,
            RDMA_NL_LS_F_ERR);
  EXPECT_EQ(ask(LS_RESOLVE_PATH_USE_ALL, 200, 8).header.nlmsg_flags, RDMA_NL_LS_F_ERR);
}

}  // namespace
}  // namespace verbena::paths
