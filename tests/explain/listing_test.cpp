// `verbena ls`, on IDs and QPs whose every number the test knows.

#include <unistd.h>

#include "explain/trace_reader.h"
#include "rdmacm/fixture.h"
#include "verbs/harness.h"

namespace {

std::string output_of(const char* command) {
  FILE* pipe = popen(command, "r");  // NOLINT(bugprone-command-processor)
  std::string text;
  for (int c = 0; (c = std::fgetc(pipe)) != EOF;) text += static_cast<char>(c);
  EXPECT_EQ(pclose(pipe), 0);
  return text;
}

testing::AssertionResult lists(const testing::Message& pattern,
                               const char* command = "verbena ls --json") {
  const std::string listing = output_of(command);
  if (has_match(listing, pattern.GetString())) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "no " << pattern << " in\n" << listing;
}

/// The pattern for an entry, from its QP's number on.
testing::Message entry_of(const ibv_qp* qp, const char* rest) {
  return testing::Message{} << R"("qp":)" << qp->qp_num << ",[^}]*" << rest;
}

TEST(Listing, FollowsAConnectionThroughItsStates) {
  Peers peers;
  const testing::Message server = testing::Message{} << inet_ntoa(local_address().sin_addr) << ':'
                                                     << ntohs(rdma_get_src_port(peers.listener));
  const auto end_in = [&](const char* state, const char* servers_end) {
    return testing::Message{} << R"("state":")" << state << R"(",[^}]*")" << servers_end << "\":\""
                              << server << '"';
  };
  EXPECT_TRUE(lists(end_in("listening", "local") << R"(,"waiting":0)"));

  rdma_cm_id* client = peers.start_connecting();
  rdma_cm_id* request = expect_event(peers.servers, RDMA_CM_EVENT_CONNECT_REQUEST);
  EXPECT_TRUE(lists(end_in("connecting", "peer")));
  EXPECT_TRUE(lists(end_in("requested", "local")));

  add_qp(request);
  ASSERT_EQ(rdma_accept(request, nullptr), 0);
  EXPECT_TRUE(lists(end_in("accepted", "local")));
  expect_event(peers.clients, RDMA_CM_EVENT_ESTABLISHED);
  expect_event(peers.servers, RDMA_CM_EVENT_ESTABLISHED);
  ASSERT_TRUE(Peers::carries_a_message({client, request}));
  EXPECT_TRUE(lists(end_in("established", "peer")
                    << R"(,"qp":)" << client->qp->qp_num << R"(,"qp_state":"RTS","peer_qp":)"
                    << request->qp->qp_num
                    << R"(,"link":"shm","bytes_sent":4,"bytes_received":0)"));
  EXPECT_TRUE(lists(testing::Message{} << "^explain_test\\[" << getpid() << "] +established +RC +"
                                       << server << " .* RTS .* shm +0 B +4 B +0 +0$",
                    "verbena ls"));

  ASSERT_EQ(rdma_disconnect(client), 0);
  expect_event(peers.servers, RDMA_CM_EVENT_DISCONNECTED);
  EXPECT_TRUE(lists(end_in("peer-closed", "local")));
  rdma_destroy_ep(client);
  rdma_destroy_ep(request);
}

TEST(Listing, CountsBytesAndErrorsOnBothSides) {
  harness::Side a, b;
  harness::connect(a, b);
  ASSERT_EQ(a.run(IBV_WR_RDMA_WRITE, 0, 100'000), IBV_WC_SUCCESS);
  ASSERT_EQ(a.run(IBV_WR_RDMA_READ, 0, 70), IBV_WC_SUCCESS);
  ASSERT_EQ(a.run(IBV_WR_ATOMIC_FETCH_AND_ADD, 4, 8), IBV_WC_REM_INV_REQ_ERR);
  EXPECT_TRUE(lists(entry_of(a.qp, R"("bytes_sent":100000,"bytes_received":70,"retries":0,)"
                                   R"("errors":1,"last_error":"IBV_WC_REM_INV_REQ_ERR")")));
  EXPECT_TRUE(lists(entry_of(b.qp, R"("bytes_sent":70,"bytes_received":100000,.*"errors":1)")));
}

TEST(Listing, CountsWritesThatTheOwnerNeverSaw) {
  harness::Child child{[](harness::Line& parent) {
    harness::Side side;
    parent.connect(side);
    parent.meet();
  }};
  harness::Side writer;
  child.connect(writer);
  for (int i = 0; i < 50; ++i) ASSERT_EQ(writer.run(IBV_WR_RDMA_WRITE, 0, 10), IBV_WC_SUCCESS);
  EXPECT_TRUE(lists(testing::Message{} << R"("qp":)" << writer.peer.qpn
                                       << R"(,[^}]*"bytes_sent":0,"bytes_received":500,)"));
}

TEST(Listing, CountsRetries) {
  harness::Side a{{.rnr_retry = 3}}, b;
  harness::connect(a, b);
  ASSERT_EQ(a.run(IBV_WR_SEND, 0, 8), IBV_WC_RNR_RETRY_EXC_ERR);
  EXPECT_TRUE(lists(entry_of(a.qp, R"("bytes_sent":0,"bytes_received":0,"retries":[1-9])")));
}

}  // namespace
