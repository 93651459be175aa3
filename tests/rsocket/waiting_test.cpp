// rpoll, rselect and repoll.

#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#include <map>

#include "rsocket/sockets.h"

namespace sockets {
namespace {

struct OrdinaryFile {
  ~OrdinaryFile() { close(fd); }
  void make_readable() const { eventfd_write(fd, 1); }
  int fd = eventfd(0, 0);
};

TEST(Poll, AnIdleOneTimesOutEveryTime) {
  const auto [client, server] = Pair::connected();
  const Socket listener = Socket::listening(), datagrams = Socket::bound(SOCK_DGRAM);
  std::array<pollfd, 4> fds{
      {{server, POLLIN}, {listener, POLLIN}, {datagrams, POLLIN}, {-1, POLLIN}}};
  for (int round = 0; round < 5; ++round) {
    const auto start = std::chrono::steady_clock::now();
    EXPECT_EQ(rpoll(fds.data(), fds.size(), 20), 0);
    EXPECT_GE(std::chrono::steady_clock::now() - start, 20ms);
    if (round != 2) continue;
    client.send("x");
    EXPECT_EQ(server.receive(1), "x");
  }
}

TEST(Poll, SleepsRatherThanSpins) {
  const auto [client, server] = Pair::connected();
  const Socket set{repoll_create(0)};
  epoll_event event{EPOLLIN, {}};
  ASSERT_EQ(repoll_ctl(set, EPOLL_CTL_ADD, server, &event), 0);
  client.send("x");
  EXPECT_EQ(repoll_wait(set, &event, 1, patience_ms), 1);
  EXPECT_EQ(server.receive(1), "x");
  const auto sleeps = [] {
    rusage usage{};
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
  };
  const long before = sleeps();
  EXPECT_EQ(server.poll(POLLIN, 200), 0);
  const long between = sleeps();
  EXPECT_EQ(repoll_wait(set, &event, 1, 200), 0);
  EXPECT_GT(between, before);
  EXPECT_GT(sleeps(), between);
}

TEST(Poll, WakesForEitherKindOfDescriptor) {
  const auto [client, server] = Pair::connected();
  const OrdinaryFile file;
  std::array<pollfd, 2> fds{{{server, POLLIN}, {file.fd, POLLIN}}};
  const auto sending = soon([&] { client.send("x"); });
  EXPECT_EQ(rpoll(fds.data(), 2, -1), 1);
  EXPECT_EQ(fds[0].revents, POLLIN);
  EXPECT_EQ(server.receive(1), "x");
  const auto writing = soon([&] { file.make_readable(); });
  EXPECT_EQ(rpoll(fds.data(), 2, -1), 1);
  EXPECT_EQ(std::pair(+fds[0].revents, +fds[1].revents), std::pair(0, POLLIN));
}

TEST(Poll, NoWakeUpIsLostToAThreadThatTakesTheCompletion) {
  const auto [client, server] = Pair::connected();
  const std::jthread rival{[&](const std::stop_token& stop) {
    while (!stop.stop_requested()) server.poll(POLLPRI, 1);
  }};
  const std::jthread asking{[&] {
    for (int i = 0; i < 200; ++i) {
      std::this_thread::sleep_for(i * 1us);
      client.send("q");
      ASSERT_EQ(client.receive(1), "a");
    }
  }};
  for (int i = 0; i < 200; ++i) {
    EXPECT_EQ(server.poll(POLLIN, -1), POLLIN);
    EXPECT_EQ(server.receive(1), "q");
    server.send("a");
  }
}

TEST(Select, ReportsOnlyWhatWasAsked) {
  auto [client, server] = Pair::connected();
  const OrdinaryFile file;
  fd_set readable{}, writable{}, urgent{};
  const auto select_with = [&](timeval timeout) {
    return rselect(FD_SETSIZE, &readable, &writable, &urgent, &timeout);
  };
  FD_SET(server, &readable);
  FD_SET(file.fd, &readable);
  FD_SET(client, &writable);
  file.make_readable();
  EXPECT_EQ(select_with({}), 2);
  EXPECT_TRUE(FD_ISSET(file.fd, &readable) && FD_ISSET(client, &writable));
  EXPECT_FALSE(FD_ISSET(server, &readable));

  client.close();
  EXPECT_EQ(server.poll(0), POLLHUP);
  readable = writable = {};
  FD_SET(server, &urgent);
  EXPECT_EQ(select_with({0, 10'000}), 0);
  EXPECT_FALSE(FD_ISSET(server, &urgent));
  FD_SET(server, &readable);
  EXPECT_EQ(select_with({1, 0}), 1);
  FD_SET(FD_SETSIZE - 1, &readable);
  EXPECT_FAILS(select_with({}), EBADF);
}

class Epoll : public testing::Test {
 protected:
  using Ready = std::map<int, std::uint32_t>;

  int control(int operation, int fd, std::uint32_t events = EPOLLIN) {
    epoll_event event{events, {.fd = fd}};
    return repoll_ctl(set, operation, fd, &event);
  }
  Ready wait(int timeout = patience_ms, int most = 8) {
    std::array<epoll_event, 8> events{};
    const int count = repoll_wait(set, events.data(), most, timeout);
    EXPECT_GE(count, 0);
    Ready ready;
    for (int i = 0; i < count; ++i) ready[int{events[i].data.fd}] = events[i].events;
    return ready;
  }

  const Socket set{repoll_create(0)};
  Pair pair = Pair::connected();
  const Ready server_readable{{pair.server, EPOLLIN}};
};

TEST_F(Epoll, LevelTriggered) {
  ASSERT_EQ(control(EPOLL_CTL_ADD, pair.server), 0);
  for (int round = 0; round < 3; ++round) {
    EXPECT_EQ(wait(10), Ready{});
    const auto sending = soon([&] { pair.client.send("x"); });
    EXPECT_EQ(set.poll(POLLIN), POLLIN);
    EXPECT_EQ(wait(), server_readable);
    EXPECT_EQ(wait(0), server_readable);
    EXPECT_EQ(pair.server.receive(1), "x");
  }
}

TEST_F(Epoll, EdgeTriggered) {
  ASSERT_EQ(control(EPOLL_CTL_ADD, pair.server, EPOLLIN | EPOLLET), 0);
  for (int round = 0; round < 3; ++round) {
    const auto sending = soon([&] { pair.client.send("x"); });
    EXPECT_EQ(wait(), server_readable);
    EXPECT_EQ(wait(10), Ready{});
  }
}

TEST_F(Epoll, OneShot) {
  ASSERT_EQ(control(EPOLL_CTL_ADD, pair.server, EPOLLIN | EPOLLONESHOT), 0);
  pair.client.send("x");
  EXPECT_EQ(wait(), server_readable);
  pair.client.send("y");
  EXPECT_EQ(wait(20), Ready{});
  const auto arming = soon([&] { control(EPOLL_CTL_MOD, pair.server); });
  EXPECT_EQ(wait(), server_readable);
}

TEST_F(Epoll, FollowsSocketsThroughTheirLives) {
  const Socket listener = Socket::listening();
  Socket client = Socket::open(SOCK_STREAM | SOCK_NONBLOCK);
  ASSERT_EQ(control(EPOLL_CTL_ADD, listener), 0);
  ASSERT_EQ(control(EPOLL_CTL_ADD, client), 0);
  EXPECT_EQ(wait(0), Ready{});
  client.connect(listener.name());
  EXPECT_EQ(wait(), (Ready{{listener, EPOLLIN}}));
  Socket server = listener.accept();
  const auto sending = soon([&] { server.send("x"); });
  EXPECT_EQ(wait(), (Ready{{client, EPOLLIN}}));
  client.close();
  EXPECT_EQ(wait(10), Ready{});
}

TEST_F(Epoll, WakesForADatagram) {
  const Socket server = Socket::bound(SOCK_DGRAM), client = Socket::open(SOCK_DGRAM);
  ASSERT_EQ(client.connect(server.name()), 0);
  ASSERT_EQ(control(EPOLL_CTL_ADD, server), 0);
  for (int round = 0; round < 5; ++round) {
    const auto sending = soon([&] { client.send("x"); });
    EXPECT_EQ(wait(), (Ready{{server, EPOLLIN}}));
    EXPECT_EQ(server.receive(1), "x");
  }
}

TEST_F(Epoll, EveryReadyDescriptorGetsATurn) {
  const OrdinaryFile file;
  file.make_readable();
  for (const int fd : {file.fd, int{pair.client}, int{pair.server}})
    ASSERT_EQ(control(EPOLL_CTL_ADD, fd, EPOLLIN | EPOLLOUT), 0);
  Ready seen;
  for (int i = 0; i < 4; ++i) seen.merge(wait(0, 1));
  EXPECT_EQ(seen.size(), 3);
}

TEST_F(Epoll, Mistakes) {
  EXPECT_FAILS(control(EPOLL_CTL_MOD, pair.server), ENOENT);
  EXPECT_EQ(control(EPOLL_CTL_ADD, pair.server, EPOLLOUT), 0);
  EXPECT_FAILS(control(EPOLL_CTL_ADD, pair.server), EEXIST);
  EXPECT_FAILS(control(EPOLL_CTL_ADD, set), EINVAL);
  EXPECT_FAILS(control(EPOLL_CTL_ADD, -1), EBADF);
  EXPECT_EQ(repoll_ctl(set, EPOLL_CTL_DEL, pair.server, nullptr), 0);
  EXPECT_EQ(wait(0), Ready{});
  epoll_event event{};
  EXPECT_FAILS(repoll_wait(pair.server, &event, 1, 0), EINVAL);
  EXPECT_FAILS(repoll_wait(set, &event, 0, 0), EINVAL);
}

}  // namespace
}  // namespace sockets
