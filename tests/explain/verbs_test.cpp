// Refused verbs, and work requests that complete with an error.

#include <algorithm>
#include <thread>

#include "explain/trace_reader.h"
#include "verbs/harness.h"

namespace {

using harness::Side;

constexpr std::uint32_t buffer_size = 4096;
constexpr harness::Options small_rc{.bytes = buffer_size, .depth = 4, .rnr_retry = 0};
constexpr harness::Options small_ud{.type = IBV_QPT_UD, .bytes = 2 * buffer_size};

std::string hex(std::uint32_t number) {
  return (testing::Message{} << std::hex << "0x" << number).GetString();
}

std::string qp_of(const Side& side) { return "QP " + hex(side.qp->qp_num); }

class RefusedVerb : public TraceReader {
 protected:
  int modify(ibv_qp_attr attributes, int mask) const {
    return ibv_modify_qp(side.qp, &attributes, IBV_QP_STATE | mask);
  }
  int to_init(int more = 0, std::uint8_t port = 1) const {
    return modify({.qp_state = IBV_QPS_INIT, .port_num = port},
                  IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS | more);
  }
  static constexpr int rtr_but_mtu = IBV_QP_AV | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                                     IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;

  Side side{small_rc};
};

TEST_F(RefusedVerb, MissingAttribute) {
  ASSERT_EQ(to_init(), 0);
  EXPECT_EQ(modify({.qp_state = IBV_QPS_RTR}, rtr_but_mtu), EINVAL);
  EXPECT_TRUE(explains("ibv_modify_qp: INIT to RTR .RC.: IBV_QP_PATH_MTU is missing",
                       "set that in the attributes and the mask"));
}

TEST_F(RefusedVerb, SurplusAttribute) {
  EXPECT_EQ(to_init(IBV_QP_SQ_PSN), EINVAL);
  EXPECT_TRUE(explains("ibv_modify_qp: RESET to INIT .*: IBV_QP_SQ_PSN is not allowed",
                       "take that out of the mask"));
}

TEST_F(RefusedVerb, SkippedState) {
  EXPECT_EQ(modify({.qp_state = IBV_QPS_RTS}, 0), EINVAL);
  EXPECT_TRUE(explains("ibv_modify_qp: a QP cannot move from RESET to RTS", ".*INIT, RTR, RTS"));
}

TEST_F(RefusedVerb, NoSuchPort) {
  EXPECT_EQ(to_init(0, 2), EINVAL);
  EXPECT_TRUE(explains("ibv_modify_qp: the value for IBV_QP_PORT is 2, outside 1 to 1"));
}

TEST_F(RefusedVerb, AddressWithoutAGid) {
  ibv_ah_attr address{.dlid = 1, .port_num = 1};
  EXPECT_EQ(ibv_create_ah(side.pd, &address), nullptr);
  EXPECT_TRUE(explains("ibv_create_ah: verbena0 is a RoCE device, so an address needs a GID .*",
                       "most tools take a GID index"));
}

TEST_F(RefusedVerb, SendBeforeRts) {
  EXPECT_EQ(side.post(IBV_WR_SEND, 0, 8), EINVAL);
  EXPECT_TRUE(explains("ibv_post_send: the QP is in RESET, and sends need RTS", "connect it"));
}

TEST_F(RefusedVerb, ReceiveBeforeInit) {
  EXPECT_EQ(side.post_receive(0, 8), EINVAL);
  EXPECT_TRUE(explains("ibv_post_recv: the QP is in RESET, .*", "call ibv_modify_qp first"));
}

TEST_F(RefusedVerb, FullSendQueue) {
  side.connect(side.card());
  for (int i = 0; i < 4; ++i) ASSERT_EQ(side.post(IBV_WR_RDMA_WRITE, 0, 0, 0, 0), 0);
  EXPECT_EQ(side.post(IBV_WR_RDMA_WRITE, 0, 0), ENOMEM);
  EXPECT_TRUE(explains("ibv_post_send: the send queue is full, at 4 requests", ".*signalled"));
}

TEST_F(RefusedVerb, FullReceiveQueue) {
  ASSERT_EQ(to_init(), 0);
  for (int i = 0; i < 4; ++i) ASSERT_EQ(side.post_receive(0, 8), 0);
  EXPECT_EQ(side.post_receive(0, 8), ENOMEM);
  EXPECT_TRUE(explains("ibv_post_recv: the receive queue is full, at 4 requests", "post fewer"));
}

TEST_F(RefusedVerb, TooMuchInlineData) {
  side.connect(side.card());
  EXPECT_EQ(side.post(IBV_WR_SEND, 0, 2000, 0, IBV_SEND_INLINE), EINVAL);
  EXPECT_TRUE(explains("ibv_post_send: 2000 bytes of inline data, but the QP was created for 256",
                       "raise cap.max_inline_data"));
}

TEST_F(RefusedVerb, OpcodeOfAnotherType) {
  Side datagrams{small_ud};
  datagrams.connect(datagrams.card());
  EXPECT_EQ(datagrams.post(IBV_WR_RDMA_READ, 0, 8), EINVAL);
  EXPECT_TRUE(explains("ibv_post_send: UD QPs do not take IBV_WR_RDMA_READ", "use an RC QP"));
}

TEST_F(RefusedVerb, RemoteWriteWithoutLocalWrite) {
  EXPECT_EQ(ibv_reg_mr(side.pd, side.buffer.data(), 8, IBV_ACCESS_REMOTE_WRITE), nullptr);
  EXPECT_TRUE(explains("ibv_reg_mr.*: remote write .* need IBV_ACCESS_LOCAL_WRITE too"));
}

TEST_F(RefusedVerb, ReadOnlyMemory) {
  static const char text[] = "constant";
  EXPECT_EQ(ibv_reg_mr(side.pd, const_cast<char*>(text), 8, IBV_ACCESS_LOCAL_WRITE), nullptr);
  EXPECT_TRUE(explains("ibv_reg_mr.*: the 8 bytes at 0x.* are not all mapped and writable",
                       "check the address and length"));
}

TEST_F(RefusedVerb, OversizedQueue) {
  EXPECT_EQ(ibv_create_cq(side.context, 1 << 30, nullptr, nullptr, 0), nullptr);
  EXPECT_TRUE(explains("ibv_create_cq: a CQ holds 1 to [0-9]+ entries, not 1073741824"));
}

TEST_F(RefusedVerb, ObjectInUse) {
  EXPECT_EQ(ibv_destroy_cq(side.cq), EBUSY);
  EXPECT_TRUE(explains("ibv_destroy_cq: the .* is still used by .*", "destroy those first"));
}

TEST_F(RefusedVerb, HandleFromBeforeFork) {
  harness::Child child{[&](harness::Line&) { EXPECT_EQ(ibv_alloc_pd(side.context), nullptr); }};
  EXPECT_TRUE(child.finish());
  EXPECT_TRUE(explains("ibv_alloc_pd: .* belongs to the parent process", "open the device again"));
}

TEST_F(RefusedVerb, UnacknowledgedCompletionEvent) {
  ASSERT_EQ(to_init(), 0);
  ASSERT_EQ(ibv_req_notify_cq(side.cq, 0), 0);
  ASSERT_EQ(side.post_receive(0, 8), 0);
  side.move_to(IBV_QPS_ERR);
  ibv_cq* cq = nullptr;
  void* context = nullptr;
  ASSERT_EQ(ibv_get_cq_event(side.channel, &cq, &context), 0);
  ASSERT_EQ(ibv_destroy_qp(side.qp), 0);

  const std::jthread destroyer{[&] { EXPECT_EQ(ibv_destroy_cq(cq), 0); }};
  EXPECT_TRUE(
      explains("ibv_destroy_cq is waiting for 1 unacknowledged event", "call ibv_ack_cq_events"));
  ibv_ack_cq_events(cq, 1);
}

TEST_F(RefusedVerb, AFloodIsThinnedOut) {
  constexpr int refusals = 20'000;
  for (int i = 0; i < refusals; ++i) side.post_receive(0, 8);
  EXPECT_LT(std::ranges::count(new_lines(), '\n'), refusals / 10);
  EXPECT_TRUE(explains("ibv_post_recv: .*", R"(.*","count":1000\})"));
}

class FailedWork : public TraceReader {
 protected:
  explicit FailedWork(const harness::Options& options = small_rc) : a{options}, b{options} {
    harness::connect(a, b);
  }

  Side a, b;
  const std::string remote_access = qp_of(b) + ": remote access error: ";
  const std::string invalid_request = qp_of(b) + ": invalid request: ";
};

TEST_F(FailedWork, WritePastTheRegion) {
  a.peer.address += buffer_size - 8;
  ASSERT_EQ(a.post(IBV_WR_RDMA_WRITE, 0, 16, 0x77), 0);
  EXPECT_EQ(a.next().status, IBV_WC_REM_ACCESS_ERR);
  EXPECT_TRUE(explains(remote_access + "the write ends 8 bytes past region " + hex(b.mr->rkey),
                       "compare the peer's rkey"));
  EXPECT_TRUE(explains(qp_of(a) + ": the peer's " + qp_of(b) + " denied access.*", "the peer's"));
  EXPECT_TRUE(explains(
      qp_of(a) + ": the IBV_WR_RDMA_WRITE with wr_id 0x77 completes with IBV_WC_REM_ACCESS_ERR"));
}

TEST_F(FailedWork, ReadBeforeTheRegion) {
  a.peer.address -= 24;
  EXPECT_EQ(a.run(IBV_WR_RDMA_READ, 0, 32), IBV_WC_REM_ACCESS_ERR);
  EXPECT_TRUE(explains(remote_access + "the read starts 24 bytes before region .*", "compare"));
}

TEST_F(FailedWork, DeregisteredKey) {
  ASSERT_EQ(ibv_dereg_mr(b.mr), 0);
  EXPECT_EQ(a.run(IBV_WR_RDMA_WRITE, 0, 8), IBV_WC_REM_ACCESS_ERR);
  EXPECT_TRUE(explains(
      remote_access + "the write uses key " + hex(a.peer.rkey) + ", which is .*deregistered.*",
      "compare"));
}

TEST_F(FailedWork, RegionWithoutTheRight) {
  a.peer.rkey = ibv_reg_mr(b.pd, b.buffer.data(), 8, IBV_ACCESS_REMOTE_READ)->rkey;
  EXPECT_EQ(a.run(IBV_WR_RDMA_WRITE, 0, 8), IBV_WC_REM_ACCESS_ERR);
  EXPECT_TRUE(explains(remote_access + "the write needs IBV_ACCESS_REMOTE_WRITE, .*", "compare"));
}

TEST_F(FailedWork, RegionOfAnotherDomain) {
  a.peer = a.card();
  EXPECT_EQ(a.run(IBV_WR_RDMA_READ, 0, 8), IBV_WC_REM_ACCESS_ERR);
  EXPECT_TRUE(explains(remote_access + ".* in another protection domain", "compare"));
}

TEST_F(FailedWork, QpWithoutTheRight) {
  ibv_qp_attr no_rights{};
  ASSERT_EQ(ibv_modify_qp(b.qp, &no_rights, IBV_QP_ACCESS_FLAGS), 0);
  EXPECT_EQ(a.run(IBV_WR_RDMA_READ, 0, 8), IBV_WC_REM_INV_REQ_ERR);
  EXPECT_TRUE(explains(invalid_request + "its qp_access_flags lack IBV_ACCESS_REMOTE_READ",
                       "add that with ibv_modify_qp"));
}

TEST_F(FailedWork, MisalignedAtomic) {
  EXPECT_EQ(a.run(IBV_WR_ATOMIC_FETCH_AND_ADD, 4, 8), IBV_WC_REM_INV_REQ_ERR);
  EXPECT_TRUE(explains(invalid_request + "an atomic's address, .* multiple of 8", "align it"));
}

TEST_F(FailedWork, AtomicOfAnotherSize) {
  EXPECT_EQ(a.run(IBV_WR_ATOMIC_FETCH_AND_ADD, 0, 4), IBV_WC_LOC_LEN_ERR);
  EXPECT_TRUE(explains(qp_of(a) + ": local length error: 4 bytes, but an atomic has 8"));
}

TEST_F(FailedWork, SendPastItsOwnRegion) {
  EXPECT_EQ(a.run(IBV_WR_SEND, buffer_size - 8, 11), IBV_WC_LOC_PROT_ERR);
  EXPECT_TRUE(explains("local protection error: a scatter entry ends 3 bytes past region .*",
                       "compare its lkey"));
}

TEST_F(FailedWork, ReceivePastItsOwnRegion) {
  ASSERT_EQ(b.post_receive(buffer_size - 8, 13), 0);
  EXPECT_EQ(a.run(IBV_WR_SEND, 0, 13), IBV_WC_REM_OP_ERR);
  EXPECT_TRUE(explains("local protection error: a scatter entry ends 5 bytes past .*", "compare"));
  EXPECT_TRUE(explains(qp_of(a) + ": .* its receive has a bad address or lkey", "the peer's"));
}

TEST_F(FailedWork, ShortReceive) {
  ASSERT_EQ(b.post_receive(0, 10, 0x55), 0);
  EXPECT_EQ(a.run(IBV_WR_SEND, 0, 11), IBV_WC_REM_INV_REQ_ERR);
  EXPECT_TRUE(explains(qp_of(b) + ": local length error: .* 11 bytes met a receive of 10",
                       "post longer receives"));
  EXPECT_TRUE(explains(".*the receive with wr_id 0x55 completes with IBV_WC_LOC_LEN_ERR"));
}

TEST_F(FailedWork, NoReceive) {
  EXPECT_EQ(a.run(IBV_WR_SEND, 0, 8), IBV_WC_RNR_RETRY_EXC_ERR);
  EXPECT_TRUE(explains(qp_of(a) + ": receiver not ready: .*", "post receives first"));
}

TEST_F(FailedWork, PeerThatIsNotReady) {
  Side hasty{{.bytes = buffer_size, .timeout = 1}};
  const Side unready{small_rc};
  hasty.connect(unready.card());
  EXPECT_EQ(hasty.run(IBV_WR_SEND, 0, 8), IBV_WC_RETRY_EXC_ERR);
  EXPECT_TRUE(explains(".*retries exceeded: " + qp_of(unready) + " at .* does not answer",
                       "check that it exists, is in RTR or RTS"));
}

TEST_F(FailedWork, PeerThatWasKilled) {
  harness::Child child{[](harness::Line& parent) {
    Side side{small_rc};
    parent.connect(side);
    parent.meet();
  }};
  Side survivor{small_rc};
  child.connect(survivor);
  ASSERT_EQ(survivor.run(IBV_WR_RDMA_WRITE, 0, 8), IBV_WC_SUCCESS);
  child.kill();
  EXPECT_EQ(survivor.run(IBV_WR_SEND, 0, 8), IBV_WC_RETRY_EXC_ERR);
  EXPECT_TRUE(explains(".* belonged to a process that has ended", "connect again"));
}

TEST_F(FailedWork, FlushAfterAnError) {
  ASSERT_EQ(a.post_receive(0, 8), 0);
  EXPECT_EQ(a.run(IBV_WR_SEND, 0, 8), IBV_WC_RNR_RETRY_EXC_ERR);
  EXPECT_EQ(a.next().status, IBV_WC_WR_FLUSH_ERR);
  EXPECT_NE(new_lines().find("IBV_WC_WR_FLUSH_ERR\",\"advice\":\"the cause is the QP's earlier"),
            std::string::npos);
}

TEST_F(FailedWork, CqOverrun) {
  ASSERT_EQ(ibv_resize_cq(a.cq, 1), 0);
  ASSERT_LT(a.cq->cqe, 4);
  for (int i = 0; i < 4; ++i) ASSERT_EQ(a.post_receive(0, 8), 0);
  a.move_to(IBV_QPS_ERR);
  EXPECT_TRUE(explains("CQ overrun: all . entries are in use", "poll more often"));
}

TEST_F(FailedWork, WindowOnARegionThatForbidsIt) {
  ibv_mw* window = ibv_alloc_mw(a.pd, IBV_MW_TYPE_1);
  ibv_mw_bind bind{.send_flags = IBV_SEND_SIGNALED,
                   .bind_info = {a.mr, a.card().address, 8, IBV_ACCESS_REMOTE_READ}};
  ASSERT_EQ(ibv_bind_mw(a.qp, window, &bind), 0);
  EXPECT_EQ(a.next().status, IBV_WC_MW_BIND_ERR);
  EXPECT_TRUE(explains("memory window .*: the bind needs IBV_ACCESS_MW_BIND, .* without"));
}

class LostDatagram : public FailedWork {
 protected:
  LostDatagram() : FailedWork{small_ud} {}
};

TEST_F(LostDatagram, NoReceive) {
  EXPECT_EQ(a.run(IBV_WR_SEND, 0, 8), IBV_WC_SUCCESS);
  EXPECT_TRUE(explains(qp_of(b) + ": dropped a message: no receive is posted", ".*do not retry"));
}

TEST_F(LostDatagram, NoRoomForTheGrh) {
  ASSERT_EQ(b.post_receive(0, 64), 0);
  EXPECT_EQ(a.run(IBV_WR_SEND, 0, 64), IBV_WC_SUCCESS);
  EXPECT_TRUE(explains(".* 104 bytes, 40 of them for the GRH, met a receive of 64", "post longer"));
}

TEST_F(LostDatagram, OtherQkey) {
  ibv_qp_attr attributes{.qkey = 0x99};
  ASSERT_EQ(ibv_modify_qp(b.qp, &attributes, IBV_QP_QKEY), 0);
  EXPECT_EQ(a.run(IBV_WR_SEND, 0, 8), IBV_WC_SUCCESS);
  EXPECT_TRUE(explains(invalid_request + "a datagram has Q_Key 0x1234, and the QP 0x99",
                       "correct the sender's remote_qkey"));
}

TEST_F(LostDatagram, LongerThanTheMtu) {
  EXPECT_EQ(a.run(IBV_WR_SEND, 0, 5000), IBV_WC_LOC_LEN_ERR);
  EXPECT_TRUE(explains(".*: 5000 bytes, but a datagram has at most [0-9]+", "split it"));
}

}  // namespace
