#include <arpa/inet.h>
#include <glob.h>
#include <gtest/gtest.h>
#include <netinet/udp.h>
#include <poll.h>

#include "base/random.h"
#include "net/management.h"
#include "net/steering.h"
#include "support/capture.h"
#include "wire/cm.h"
#include "wire/icrc.h"

namespace verbena::net {
namespace {

using Buffer = std::vector<std::uint8_t>;

struct Captured {
  wire::Envelope envelope;
  wire::Grh grh{};
  Buffer packet;
};

std::vector<Captured> captured_packets() {
  std::vector<Captured> all;
  glob_t files{};
  glob(CAPTURES "/*.pcap", 0, nullptr, &files);
  for (const char* path : std::span{files.gl_pathv, files.gl_pathc}) {
    for (const testing::CapturedPacket& packet : testing::read_capture(path)) {
      const Bytes ip = packet.datagram;
      const std::size_t ip_size = packet.transport_offset - wire::size_of<wire::Udp>;
      Captured& next = all.emplace_back();
      next.envelope = {packet.source, packet.destination,
                       wire::decode<wire::Udp>(ip.subspan(ip_size))->source_port};
      if (packet.source.is_ipv4())
        next.envelope.identification = wire::decode<wire::Ipv4>(ip)->identification;
      std::ranges::copy(ip.first(ip_size), next.grh.end() - ip_size);
      next.packet.assign(ip.begin() + packet.transport_offset, ip.end());
    }
  }
  globfree(&files);
  return all;
}

Gid address(std::string_view text) { return parse_address(text).value(); }

TEST(Icrc, SealsEveryCapturedPacketAsTheKernelDid) {
  const auto all = captured_packets();
  ASSERT_EQ(all.size(), 153);
  for (const Captured& captured : all) {
    Buffer ours = captured.packet;
    std::fill_n(ours.rbegin(), wire::icrc_size, 0);
    wire::seal(captured.envelope, ours);
    EXPECT_EQ(ours, captured.packet);
  }
}

TEST(Icrc, AcceptsEveryCapturedPacketWithoutKnowingItsIdentification) {
  for (Captured& captured : captured_packets()) {
    captured.envelope.identification = 0;
    EXPECT_TRUE(wire::is_intact(captured.envelope, captured.packet));
  }
}

TEST(Icrc, RefusesDamageButNotWhatARouterMayChange) {
  constexpr std::size_t congestion_byte = 4;
  std::size_t tried = 0, missed_v4 = 0, missed_v6 = 0;
  for (Captured& captured : captured_packets()) {
    for (std::size_t bit = 0; bit < captured.packet.size() * 8; ++bit) {
      captured.packet[bit / 8] ^= 1 << bit % 8;
      const bool intact = wire::is_intact(captured.envelope, captured.packet);
      captured.packet[bit / 8] ^= 1 << bit % 8;
      if (bit / 8 == congestion_byte) {
        ASSERT_TRUE(intact);
      } else {
        ++tried;
        (captured.envelope.source.is_ipv4() ? missed_v4 : missed_v6) += intact;
      }
    }
  }
  EXPECT_EQ(missed_v6, 0);
  EXPECT_LT(missed_v4, tried / 4096) << "IPv4 keeps 16 bits of checking";
}

TEST(Grh, MatchesTheHeadersThatTheKernelSent) {
  for (const Captured& captured : captured_packets()) {
    const auto route = wire::decode_grh(captured.grh).value();
    if (route.source.is_ipv4()) {
      wire::Ipv4 ours = wire::ipv4_header(route, captured.packet.size());
      ours.identification = captured.envelope.identification;
      ours.checksum = wire::checksum_of(ours);
      EXPECT_EQ(ours, wire::decode<wire::Ipv4>(Bytes{captured.grh}.last(20)));
    } else {
      EXPECT_EQ(wire::encode_grh(route, captured.packet.size()), captured.grh);
    }
  }
}

TEST(Grh, FindsAnIpv4HeaderBehindStaleBytes) {
  const wire::GlobalRoute route{address("192.0.2.1"), address("192.0.2.2"), 0, 0x68, 9};
  wire::Grh grh = wire::encode_grh(route, 100);
  grh[0] = 0x60;
  EXPECT_EQ(wire::decode_grh(grh), route);
  EXPECT_EQ(wire::decode_grh({}), std::nullopt);
}

TEST(Mtu, IsTheLargestThatFitsWithEveryHeader) {
  for (const auto [link, rdma] : {std::array{0U, 256U},
                                  {1119, 512},
                                  {1120, 1024},
                                  {1500, 1024},
                                  {4191, 2048},
                                  {9000, 4096},
                                  {65536, 4096}}) {
    EXPECT_EQ(wire::rdma_mtu_within(link), rdma) << link;
  }
}

TEST(Interfaces, AllOfTheLoopbackNetworkIsLocal) {
  const auto interfaces = Interfaces::open("").value();
  const Route route = interfaces->route(address("127.1.2.3")).value();
  EXPECT_TRUE(route.local);
  EXPECT_EQ(route.source.gid, address("127.1.2.3"));
  EXPECT_EQ(interfaces->at(route.source.gid_index)->gid, address("127.0.0.1"));
  EXPECT_TRUE(interfaces->at(0));
}

TEST(Interfaces, ARemoteAddressNeedsTheOption) {
  const Error error = Interfaces::open("").value()->route(address("203.0.113.9")).error();
  EXPECT_TRUE(error.ours);
  EXPECT_NE(error.why.find("--network"), std::string::npos) << error.why;
}

TEST(Interfaces, MembersAgreeOnIndexesWhateverTheyExpose) {
  GidIndexes shared{};
  const auto first = Interfaces::open("", &shared).value();
  const auto second = Interfaces::open("lo", &shared).value();
  for (const LocalAddress& one : first->addresses())
    EXPECT_EQ(second->at(one.gid_index)->gid, one.gid);
}

/// Sockets on a loopback address of this process's own.
class Loopback : public ::testing::Test {
 protected:
  Buffer random_packet(std::size_t size) {
    Buffer packet(size);
    std::ranges::generate(packet, [&] { return random.next(); });
    return packet;
  }
  std::vector<Buffer> receive(const Fd& socket, std::size_t wanted) {
    std::vector<Buffer> packets;
    for (pollfd input{socket.get(), POLLIN, 0};
         packets.size() < wanted && poll(&input, 1, 5000) > 0;) {
      received.read(socket.get());
      for (Bytes packet; !(packet = received.next()).empty();)
        packets.emplace_back(packet.begin(), packet.end());
    }
    return packets;
  }

  const Gid host = Gid::from_ipv4(htonl(0x7f40'0000 | getpid()));
  const LocalAddress local = Interfaces::open("").value()->find(host).value();
  Outlet outlet = Outlet::open(local).value();
  const Flow flow{&outlet, {host, host, 0, 0x68, 9}};
  Random random{1};
  SendBatch batch;
  ReceiveBatch received;
};

TEST_F(Loopback, PacketsOfAnySizesArriveWholeWithOrWithoutOffloads) {
  const Fd port = open_shared_port(local).value();
  for (int round = 0; round < 200; ++round) {
    outlet.segments = round % 4 != 0;
    const int joins = round % 3 != 0;
    setsockopt(port.get(), IPPROTO_UDP, UDP_GRO, &joins, sizeof joins);
    std::vector<Buffer> sent;
    for (std::size_t size = 12; sent.size() < 30;) {
      if (random.chance(0.2)) size = 12 + 4 * random.below(1030);
      batch.add(flow, sent.emplace_back(random_packet(size)));
    }
    batch.flush();
    ASSERT_EQ(receive(port, sent.size()), sent);
  }
  EXPECT_EQ(received.origin().route, flow.route);
  EXPECT_EQ(received.origin().device, local.device.index);
}

TEST_F(Loopback, ARouteThatCannotSegmentStillGetsEveryPacket) {
  const Fd port = open_shared_port(local).value();
  const int on = 1;
  ASSERT_EQ(setsockopt(outlet.socket.get(), SOL_SOCKET, SO_NO_CHECK, &on, sizeof on), 0);
  const std::vector<Buffer> sent{random_packet(1000), random_packet(1000), random_packet(40)};
  for (const Buffer& packet : sent) batch.add(flow, packet);
  batch.flush();
  EXPECT_EQ(receive(port, sent.size()), sent);
}

TEST_F(Loopback, ShortAndDamagedPacketsAreCountedAndSkipped) {
  const Fd port = open_shared_port(local).value();
  const auto to = SocketAddress::of(host, wire::roce_udp_port, 0);
  for (const std::size_t size : {0, 15, 16, 3000})
    sendto(outlet.socket.get(), random_packet(size).data(), size, 0, &to.any, to.size());
  const std::vector<Buffer> sound{random_packet(12)};
  batch.add(flow, sound[0]);
  batch.flush();
  EXPECT_EQ(receive(port, 1), sound);
  EXPECT_EQ(received.too_short(), 2);
  EXPECT_EQ(received.wrong_icrc(), 2);
}

TEST_F(Loopback, APacketForAClosedPortBouncesAndTheNextStillGoes) {
  const std::vector<Buffer> sent{random_packet(276)};
  batch.add(flow, sent[0]);
  batch.flush();
  pollfd error{outlet.socket.get(), 0, 0};
  ASSERT_EQ(poll(&error, 1, 5000), 1);
  const Fd port = open_shared_port(local).value();
  batch.add(flow, sent[0]);
  batch.flush();
  EXPECT_EQ(receive(port, 1), sent);
  const Bounce bounce = next_bounce(outlet).value();
  EXPECT_EQ(bounce.error, ECONNREFUSED);
  EXPECT_EQ(bounce.destination, host);
  EXPECT_TRUE(std::ranges::equal(Bytes{bounce.start}.first(276), sent[0]));
}

TEST_F(Loopback, APortThatIsTakenIsReported) {
  EXPECT_TRUE(check_port_is_free(local));
  const Fd port = open_shared_port(local).value();
  EXPECT_EQ(check_port_is_free(local).error().code, EADDRINUSE);
}

TEST_F(Loopback, EachPacketIsSteeredToTheSocketOfItsOwner) {
  const std::array sockets{open_shared_port(local).value(), open_shared_port(local).value(),
                           open_shared_port(local).value()};
  ASSERT_TRUE(steer(sockets[0].get(), {{1, 1}, {700, 2}, {1022, 2}}));
  const auto arrival = [&] {
    batch.flush();
    std::array<pollfd, 3> inputs{};
    for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i] = {sockets[i].get(), POLLIN, 0};
    poll(inputs.data(), inputs.size(), 5000);
    return std::ranges::find_if(sockets, [&](const Fd& fd) { return received.read(fd.get()); }) -
           sockets.begin();
  };
  const auto for_qp = [&](std::uint32_t qpn) {
    batch.add(flow, wire::encode(wire::Bth{.becn = true, .dest_qp = Qpn{qpn}}));
    return arrival();
  };
  const auto for_message = [&](const auto& message) {
    add_management(batch, outlet, {host, host}, wire::make_cm_mad(1, message), {});
    return arrival();
  };
  EXPECT_EQ(for_qp(1 << 14), 1);
  EXPECT_EQ(for_qp((701 << 14) - 1), 2);
  EXPECT_EQ(for_qp(1022 << 14), 2);
  EXPECT_EQ(for_qp(2 << 14), 0);
  EXPECT_EQ(for_qp(1), 0);

  const wire::CommId first{1 << 22 | 5}, second{700U << 22};
  EXPECT_EQ(for_message(wire::Rep{.local_id = first, .remote_id = second}), 2);
  EXPECT_EQ(for_message(wire::Dreq{.local_id = second, .remote_id = first}), 1);
  EXPECT_EQ(for_message(wire::SidrRep{.request_id = first}), 1);
  EXPECT_EQ(for_message(wire::Rej{.local_id = first}), 0);
  EXPECT_EQ(for_message(wire::Req{.local_id = first, .vendor_id = 1 << 22}), 0);
  EXPECT_EQ(for_message(wire::SidrReq{.request_id = first, .pkey = Pkey{1 << 6}}), 0);
  const Bytes packet = received.next();
  EXPECT_EQ(management_in(packet, received.origin())->from.remote_gid, host);
}

}  // namespace
}  // namespace verbena::net
