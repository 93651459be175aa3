#include <arpa/inet.h>
#include <gtest/gtest.h>
#include <poll.h>
#include <rdma/rdma_cma.h>

#include <cstdlib>

namespace {

class Routing : public testing::Test {
 protected:
  void TearDown() override {
    rdma_destroy_event_channel(client_);
    rdma_destroy_event_channel(server_);
  }

  static bool has_event(rdma_event_channel* channel, int milliseconds) {
    pollfd wanted{channel->fd, POLLIN};
    return poll(&wanted, 1, milliseconds) == 1;
  }

  /// A copy of the next event, which has been acknowledged.
  static rdma_cm_event next(rdma_event_channel* channel) {
    rdma_cm_event* event = nullptr;
    if (!has_event(channel, 60'000) || rdma_get_cm_event(channel, &event) != 0)
      throw std::runtime_error{"no event"};
    const rdma_cm_event copy = *event;
    rdma_ack_cm_event(event);
    return copy;
  }

  rdma_cm_id* bind_to(const char* host) {
    rdma_cm_id* id = nullptr;
    sockaddr_in address{AF_INET, 0, {inet_addr(host)}};
    EXPECT_EQ(rdma_create_id(server_, &id, nullptr, RDMA_PS_TCP), 0);
    EXPECT_EQ(rdma_bind_addr(id, reinterpret_cast<sockaddr*>(&address)), 0);
    return id;
  }

  rdma_cm_id* connect_to(rdma_cm_id* listener) {
    rdma_cm_id* id = nullptr;
    EXPECT_EQ(rdma_create_id(client_, &id, nullptr, RDMA_PS_TCP), 0);
    EXPECT_EQ(rdma_resolve_addr(id, nullptr, rdma_get_local_addr(listener), 1000), 0);
    EXPECT_EQ(next(client_).event, RDMA_CM_EVENT_ADDR_RESOLVED);
    EXPECT_EQ(rdma_resolve_route(id, 1000), 0);
    EXPECT_EQ(next(client_).event, RDMA_CM_EVENT_ROUTE_RESOLVED);
    EXPECT_EQ(rdma_connect(id, terms()), 0);
    return id;
  }

  /// Connects just before the listener listens, and returns both ends. It tries again if this
  /// thread was held up for longer than a request is kept.
  std::pair<rdma_cm_id*, rdma_cm_id*> connect_early() {
    for (int attempt = 0; attempt < 50; ++attempt) {
      rdma_cm_id* listener = bind_to("127.0.0.1");
      rdma_cm_id* client = connect_to(listener);
      const bool refused = has_event(client_, 2);
      EXPECT_EQ(rdma_listen(listener, 1), 0);
      std::array<pollfd, 2> either{{{server_->fd, POLLIN}, {client_->fd, POLLIN}}};
      poll(either.data(), either.size(), 60'000);
      if (!refused && either[0].revents != 0) return {client, next(server_).id};
      rdma_destroy_id(client);
      rdma_destroy_id(listener);
    }
    throw std::runtime_error{"no request waited for its listener"};
  }

  /// Parameters with a QP number that no other end has.
  rdma_conn_param* terms() {
    ++terms_.qp_num;
    return &terms_;
  }

  rdma_event_channel* client_ = rdma_create_event_channel();
  rdma_event_channel* server_ = rdma_create_event_channel();
  rdma_conn_param terms_{.qp_num = 100};
};

using Requests = Routing;
using Devices = Routing;

TEST_F(Requests, OneThatComesJustBeforeItsListenerIsTaken) {
  rdma_cm_id* server = connect_early().second;
  EXPECT_EQ(rdma_accept(server, terms()), 0);
  EXPECT_EQ(next(client_).event, RDMA_CM_EVENT_CONNECT_RESPONSE);
}

TEST_F(Requests, ARepeatIsNotRefusedAfterItsListenerHasClosed) {
  rdma_cm_id* listener = bind_to("127.0.0.1");
  EXPECT_EQ(rdma_listen(listener, 1), 0);
  connect_to(listener);
  rdma_cm_id* server = next(server_).id;
  rdma_destroy_id(listener);
  // Long enough for the first repeat.
  EXPECT_FALSE(has_event(client_, 400));
  EXPECT_EQ(rdma_accept(server, terms()), 0);
  EXPECT_EQ(next(client_).event, RDMA_CM_EVENT_CONNECT_RESPONSE);
}

void run(const char* command) {
  // NOLINTNEXTLINE(bugprone-command-processor): the commands are this file's own.
  EXPECT_EQ(std::system(command), 0) << command;
}

TEST_F(Devices, AnIdHearsOfANewMacAddressAndOfItsDevicesEnd) {
  run("ip link add one type veth peer name two && ip link set one up && ip link set two up && "
      "ip address add 192.0.2.1/24 dev one");
  rdma_cm_id* on_loopback = bind_to("127.0.0.1");
  rdma_cm_id* id = bind_to("192.0.2.1");

  run("ip link set one address 02:00:00:00:00:01");
  EXPECT_EQ(next(server_).event, RDMA_CM_EVENT_ADDR_CHANGE);
  run("ip address flush dev one");
  EXPECT_FALSE(has_event(server_, 50));
  run("ip link delete one");
  const rdma_cm_event removal = next(server_);
  EXPECT_EQ(removal.event, RDMA_CM_EVENT_DEVICE_REMOVAL);
  EXPECT_EQ(removal.id, id);
  EXPECT_EQ(rdma_destroy_id(id), 0);
  EXPECT_EQ(rdma_listen(on_loopback, 1), 0);
}

}  // namespace
