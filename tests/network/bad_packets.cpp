// Runs under `verbena run --network` on 192.0.2.1, and plays a faulty peer, 192.0.2.2, from sockets
// in the namespace $PEER_NAMESPACE.

#include <fcntl.h>
#include <gtest/gtest.h>
#include <malloc.h>
#include <poll.h>
#include <rdma/rdma_cma.h>

#include <thread>

#include "base/random.h"
#include "net/management.h"
#include "wire/cm.h"
#include "wire/ip_cm.h"

namespace verbena {
namespace {

using wire::Operation;
using Buffer = std::vector<std::uint8_t>;

const Gid ours = net::parse_address("192.0.2.1").value();
const Gid peers = net::parse_address("192.0.2.2").value();
const Gid strangers = net::parse_address("192.0.2.3").value();

class BadPackets : public testing::Test {
 protected:
  static constexpr std::size_t margin = 4096, region_size = 8192;
  static constexpr Psn first_psn{1000};

  void SetUp() override {
    std::thread{[&] {
      const Fd place{open(std::getenv("PEER_NAMESPACE"), O_RDONLY)};
      ASSERT_EQ(setns(place.get(), CLONE_NEWNET), 0);
      const auto interfaces = net::Interfaces::open("").value();
      port = net::open_shared_port(interfaces->find(peers).value()).value();
      peer = net::Outlet::open(interfaces->find(peers).value()).value();
      stranger = net::Outlet::open(interfaces->find(strangers).value()).value();
    }}.join();
    ibv_device** devices = ibv_get_device_list(nullptr);
    ASSERT_TRUE(devices && devices[0]);
    ibv_context* context = ibv_open_device(devices[0]);
    domain = ibv_alloc_pd(context);
    cq = ibv_create_cq(context, 16, nullptr, nullptr, 0);
    region = ibv_reg_mr(domain, &memory[margin], region_size, access);
    qp = connected_to(peers);
  }
  void TearDown() override { EXPECT_EQ(std::ranges::count(memory, 0), memory.size()); }

  ibv_qp* connected_to(const Gid& host) {
    ibv_qp_init_attr init{.send_cq = cq, .recv_cq = cq, .cap = {1, 1, 1, 1}, .qp_type = IBV_QPT_RC};
    ibv_qp* made = ibv_create_qp(domain, &init);
    ibv_qp_attr to{.qp_state = IBV_QPS_INIT,
                   .path_mtu = IBV_MTU_1024,
                   .rq_psn = first_psn.value(),
                   .dest_qp_num = host == ours ? made->qp_num : 77,
                   .qp_access_flags = access,
                   .ah_attr = {.grh = {.hop_limit = 9}, .is_global = 1, .port_num = 1},
                   .max_dest_rd_atomic = 1,
                   .port_num = 1};
    std::ranges::copy(host.bytes, to.ah_attr.grh.dgid.raw);
    EXPECT_EQ(ibv_modify_qp(made, &to,
                            IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS),
              0);
    to.qp_state = IBV_QPS_RTR;
    EXPECT_EQ(ibv_modify_qp(made, &to,
                            IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                                IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER),
              0);
    return made;
  }

  /// A request that is right in every way, for the first 64 bytes of the region.
  wire::Headers request(Operation operation = Operation::write_only) const {
    const auto start = reinterpret_cast<std::uintptr_t>(region->addr);
    return {.bth = {.opcode = wire::opcode(wire::Service::rc, operation),
                    .ack_request = true,
                    .dest_qp = Qpn{qp->qp_num},
                    .psn = first_psn},
            .reth = {start, region->rkey, 64},
            .atomic = {start, region->rkey, 1, 0}};
  }
  static Buffer packet_of(const wire::Headers& headers, std::size_t payload = 64) {
    Buffer packet(wire::header_size(headers.bth.opcode) + payload, 0xee);
    wire::encode_headers(headers, packet.data());
    return packet;
  }
  void send(Bytes packet, const net::Outlet* from = nullptr) {
    if (from == nullptr) from = &peer;
    batch.add({from, {from->address.gid, ours}}, packet);
    batch.flush();
  }

  Bytes next_packet(int milliseconds = 30'000) {
    Bytes packet = received.next();
    pollfd input{port.get(), POLLIN, 0};
    if (packet.empty() && poll(&input, 1, milliseconds) == 1 && received.read(port.get()))
      packet = received.next();
    return packet;
  }
  wire::Headers answer() {
    wire::Headers headers{};
    EXPECT_NE(wire::decode_headers(next_packet(), headers), 0);
    return headers;
  }
  void expect_nak(wire::NakCode code) {
    const wire::Headers headers = answer();
    EXPECT_EQ(headers.aeth.kind, wire::AckKind::nak);
    EXPECT_EQ(headers.aeth.detail, raw(code));
    EXPECT_EQ(headers.bth.psn, first_psn);
  }
  /// The QP has answered nothing, and still expects its first packet.
  void expect_untouched() {
    send(packet_of(request(Operation::read_request), 0));
    EXPECT_EQ(wire::operation_of(answer().bth.opcode), Operation::read_response_only);
  }

  static constexpr unsigned access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
                                     IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
  Fd port;
  net::Outlet peer, stranger;
  net::SendBatch batch;
  net::ReceiveBatch received;
  Buffer memory = Buffer(region_size + 2 * margin);
  ibv_pd* domain = nullptr;
  ibv_cq* cq = nullptr;
  ibv_mr* region = nullptr;
  ibv_qp* qp = nullptr;
};

TEST_F(BadPackets, TheRequestThatTheOthersSpoilDoesWrite) {
  send(packet_of(request()));
  EXPECT_EQ(answer().aeth.kind, wire::AckKind::ack);
  EXPECT_EQ(std::ranges::count(memory, 0xee), 64);
  std::ranges::fill(memory, 0);
}

TEST_F(BadPackets, OneThatTheKernelJoinsToAStrayStillArrives) {
  wire::Headers stray = request();
  stray.bth.dest_qp = Qpn{500 << 14};
  batch.add({&peer, {peers, ours}}, packet_of(stray));
  send(packet_of(request()));
  EXPECT_EQ(answer().aeth.kind, wire::AckKind::ack);
  std::ranges::fill(memory, 0);
}

TEST_F(BadPackets, AQpBeyondTheFirstBlockIsNotUnknown) {
  const std::uint32_t first_block = qp->qp_num >> 14;
  ibv_qp_init_attr init{.send_cq = cq, .recv_cq = cq, .cap = {1, 1, 1, 1}, .qp_type = IBV_QPT_RC};
  std::vector<ibv_qp*> fillers(1 << 14);
  std::ranges::generate(fillers, [&] { return ibv_create_qp(domain, &init); });
  for (int turn = 0; turn < 2; ++turn) {
    qp = connected_to(peers);
    ASSERT_NE(qp->qp_num >> 14, first_block);
    expect_untouched();
  }
  std::ranges::for_each(fillers, ibv_destroy_qp);
}

TEST_F(BadPackets, ShortOrDamagedOnesAreDropped) {
  const Buffer whole = packet_of(request());
  const auto to = net::SocketAddress::of(ours, wire::roce_udp_port, 0);
  for (const std::size_t size : {8UL, 15UL, whole.size()})
    sendto(peer.socket.get(), whole.data(), size, 0, &to.any, to.size());
  for (const std::size_t size : {12, 24, 31}) send(Bytes{whole}.first(size));
  expect_untouched();
}

TEST_F(BadPackets, ThoseWithWrongHeadersAreDropped) {
  const std::array<void (*)(wire::Bth&), 5> faults{
      [](wire::Bth& bth) { bth.version = 1; }, [](wire::Bth& bth) { bth.pkey = Pkey{0x8001}; },
      [](wire::Bth& bth) { bth.opcode = wire::Opcode{0x1f}; },
      [](wire::Bth& bth) { bth.opcode = wire::opcode(wire::Service::uc, Operation::write_only); },
      [](wire::Bth& bth) { bth.dest_qp = Qpn{raw(bth.dest_qp) ^ 0x1000}; }};
  for (const auto spoil : faults) {
    wire::Headers headers = request();
    spoil(headers.bth);
    send(packet_of(headers));
  }
  expect_untouched();
}

TEST_F(BadPackets, OnlyTheConnectedHostIsHeard) {
  send(packet_of(request()), &stranger);
  wire::Headers headers = request();
  headers.bth.dest_qp = Qpn{connected_to(ours)->qp_num};
  send(packet_of(headers));
  expect_untouched();
}

TEST_F(BadPackets, OneFromTheFutureGetsOneNak) {
  wire::Headers headers = request();
  headers.bth.psn = first_psn + 5;
  send(packet_of(headers));
  expect_nak(wire::NakCode::psn_sequence);
  send(packet_of(headers));
  expect_untouched();
}

TEST_F(BadPackets, AWrongKeyOrRangeGetsAnAccessNak) {
  const std::array<void (*)(wire::Reth&), 4> faults{
      [](wire::Reth& reth) { reth.rkey ^= 1; }, [](wire::Reth& reth) { --reth.address; },
      [](wire::Reth& reth) { reth.address += region_size - 63; },
      [](wire::Reth& reth) { reth.address = -32; }};
  for (const Operation operation : {Operation::write_only, Operation::read_request}) {
    for (const auto spoil : faults) {
      qp = connected_to(peers);
      wire::Headers headers = request(operation);
      spoil(headers.reth);
      send(packet_of(headers, operation == Operation::write_only ? 64 : 0));
      expect_nak(wire::NakCode::remote_access);
    }
  }
}

TEST_F(BadPackets, AMalformedRequestGetsAnInvalidRequestNak) {
  for (const auto& [operation, payload] : {std::pair{Operation::write_only, 128},
                                           {Operation::write_middle, 1024},
                                           {Operation::write_last, 64},
                                           {Operation::fetch_add, 0}}) {
    qp = connected_to(peers);
    wire::Headers headers = request(operation);
    ++headers.atomic.address;
    send(packet_of(headers, payload));
    expect_nak(wire::NakCode::invalid_request);
  }
}

TEST_F(BadPackets, NoiseWithARightIcrcReachesNoMemory) {
  Random random{1};
  for (int round = 0; round < 20'000; ++round) {
    if (round % 20 == 0) qp = (ibv_destroy_qp(qp), connected_to(peers));
    Buffer packet(12 + 4 * random.below(random.chance(0.5) ? 12 : 300));
    std::ranges::generate(packet, [&] { return random.next(); });
    wire::Bth bth = request(static_cast<Operation>(random.below(32))).bth;
    bth.pad = random.below(4);
    wire::encode_at(bth, packet.data());
    send(packet);
  }
  while (!next_packet(300).empty()) continue;
  qp = connected_to(peers);
  expect_untouched();
}

TEST_F(BadPackets, AFloodOfRequestsTakesBoundedMemory) {
  rdma_cm_id* listener = nullptr;
  auto address = net::SocketAddress::of(ours, 7000, 0);
  ASSERT_EQ(rdma_create_id(rdma_create_event_channel(), &listener, nullptr, RDMA_PS_TCP), 0);
  ASSERT_EQ(rdma_bind_addr(listener, &address.any), 0);
  ASSERT_EQ(rdma_listen(listener, 64), 0);
  const auto ask = [&](std::uint32_t id, std::uint16_t wanted_port) {
    wire::Req req{.local_id = wire::CommId{id},
                  .service_id = wire::ip_service_id(RDMA_PS_TCP, wanted_port),
                  .qpn = Qpn{id + 1},
                  .mtu = IBV_MTU_1024,
                  .pkey = default_pkey,
                  .primary = {.local_gid = peers, .remote_gid = ours}};
    wire::encode_at(wire::IpCmHeader::between(peers, 1, ours), req.private_data.data());
    net::add_management(batch, peer, {peers, ours}, wire::make_cm_mad(id, req), {});
  };
  const auto allocated = [] { return mallinfo2().uordblks + mallinfo2().hblkhd; };
  const std::size_t before = allocated();
  // A request for a closed port ends each burst, and its rejection shows that the burst was read.
  for (std::uint32_t id = 1; id <= 100'000; ++id) {
    ask(id, id % 500 == 0 ? 7001 : 7000);
    if (id % 500 != 0) continue;
    batch.flush();
    next_packet(100);
  }
  EXPECT_LT(allocated(), before + (2 << 20));
  pollfd requests{listener->channel->fd, POLLIN, 0};
  EXPECT_EQ(poll(&requests, 1, 0), 1);
}

}  // namespace
}  // namespace verbena
