#include <fcntl.h>
#include <netinet/tcp.h>
#include <sys/wait.h>

#include <csignal>

#include "rsocket/sockets.h"

namespace sockets {
namespace {

void smallest_sizes(const Socket& socket) {
  for (const int option : {SO_SNDBUF, SO_RCVBUF}) socket.set(SOL_SOCKET, option, 1);
  for (const int option : {RDMA_SQSIZE, RDMA_RQSIZE, RDMA_INLINE}) socket.set(SOL_RDMA, option, 0);
}

TEST(Stream, ConnectsBeforeAcceptAndNamesBothEnds) {
  const Socket listener = Socket::listening();
  Socket client = Socket::open();
  ASSERT_EQ(client.connect(listener.name()), 0);
  EXPECT_FAILS(client.connect(listener.name()), EISCONN);
  const Address name = client.name();
  EXPECT_EQ(client.name(rgetpeername).text(), listener.name().text());
  client.send("sent and closed before the accept");
  client.close();

  Address peer{};
  socklen_t length = sizeof peer;
  const Socket server{raccept(listener, peer.get(), &length)};
  EXPECT_EQ(peer.text(), name.text());
  EXPECT_EQ(server.receive(100), "sent and closed before the accept");
  EXPECT_EQ(server.receive(100), "");
}

TEST(Stream, ARefusedSocketCanTryAgain) {
  const Socket later = Socket::bound(), client = Socket::open();
  EXPECT_FAILS(client.connect(later.name()), ECONNREFUSED);
  ASSERT_EQ(rlisten(later, 1), 0);
  EXPECT_EQ(client.connect(later.name()), 0);
}

TEST(Stream, ConnectsWithoutBlocking) {
  const Socket listener = Socket::listening(SOCK_STREAM | SOCK_NONBLOCK), deaf = Socket::bound();
  EXPECT_FAILS(raccept(listener, nullptr, nullptr), EAGAIN);
  const Socket client = Socket::open(SOCK_STREAM | SOCK_NONBLOCK);
  EXPECT_FAILS(client.connect(deaf.name()), EINPROGRESS);
  EXPECT_TRUE(client.poll(POLLOUT) & POLLERR);
  EXPECT_EQ(client.get(SOL_SOCKET, SO_ERROR), ECONNREFUSED);
  EXPECT_EQ(client.get(SOL_SOCKET, SO_ERROR), 0);

  EXPECT_FAILS(client.connect(listener.name()), EINPROGRESS);
  EXPECT_EQ(client.poll(POLLOUT), POLLOUT);
  EXPECT_EQ(client.connect(listener.name()), 0);
  EXPECT_EQ(client.receive(1), strerror(EAGAIN));
  EXPECT_EQ(listener.poll(POLLIN), POLLIN);
  EXPECT_EQ(rfcntl(listener.accept(), F_GETFL) & O_NONBLOCK, 0);
}

TEST(Stream, RequestsBeyondTheBacklogWaitForRoom) {
  const Socket listener = Socket::listening();
  smallest_sizes(listener);
  std::vector<Socket> clients;
  for (int i = 0; i < 140; ++i) {
    const Socket& client = clients.emplace_back(Socket::open(SOCK_STREAM | SOCK_NONBLOCK));
    smallest_sizes(client);
    EXPECT_FAILS(client.connect(listener.name()), EINPROGRESS);
    if (i < 128) {
      ASSERT_EQ(client.poll(POLLOUT), POLLOUT);
    }
  }
  EXPECT_EQ(clients.back().poll(POLLOUT, 50), 0);
  for (int i = 0; i < 12; ++i) listener.accept();
  for (int i = 128; i < 140; ++i) EXPECT_EQ(clients[i].poll(POLLOUT), POLLOUT);
}

TEST(Stream, AReaderAndAWriterThreadAtEachEnd) {
  for (const bool small : {false, true}) {
    const Pair pair = small ? Pair::connected(smallest_sizes) : Pair::connected();
    const std::string text = pattern(small ? 200'000 : 2'000'000);
    std::vector<std::jthread> threads;
    for (const Socket* socket : {&pair.client, &pair.server}) {
      threads.emplace_back([&, socket] {
        for (std::size_t done = 0, size = 1; done < text.size(); done += size) {
          size = size * 7 % 50'021;
          socket->send(std::string_view{text}.substr(done, size));
        }
        EXPECT_EQ(rshutdown(*socket, SHUT_WR), 0);
      });
      threads.emplace_back([&, socket] { EXPECT_TRUE(socket->receive(text.size() + 1) == text); });
    }
  }
}

TEST(Stream, ScattersGathersAndPeeks) {
  const auto [client, server] = Pair::connected();
  std::string a = "one ", b = "two ", c = "three";
  std::array<iovec, 4> parts{{{a.data(), 4}, {nullptr, 0}, {b.data(), 4}, {c.data(), 5}}};
  EXPECT_EQ(rwritev(client, parts.data(), 4), 13);
  EXPECT_EQ(server.receive(13, MSG_PEEK | MSG_WAITALL), "one two three");
  EXPECT_EQ(server.receive(2), "on");
  EXPECT_EQ(rreadv(server, parts.data(), 3), 8);
  EXPECT_EQ(a + '|' + b, "e tw|o th");
  msghdr message{.msg_iov = &parts[3], .msg_iovlen = 1};
  EXPECT_EQ(rrecvmsg(server, &message, 0), 3);
  EXPECT_FAILS(rrecvmsg(server, &message, MSG_DONTWAIT), EAGAIN);
  EXPECT_EQ(rsendmsg(server, &message, 0), 5);
  EXPECT_EQ(client.receive(5), "reeee");
}

TEST(Stream, AFullSocketRefusesThenBecomesWritable) {
  const auto [client, server] = Pair::connected(smallest_sizes);
  const std::string text = pattern(100'000);
  std::size_t sent = 0;
  while (sent < 4096) {
    server.poll(POLLIN, 1);
    sent += std::max(rsend(client, &text[sent], text.size() - sent, MSG_DONTWAIT), 0L);
  }
  EXPECT_FAILS(rsend(client, "x", 1, MSG_DONTWAIT), EAGAIN);
  EXPECT_EQ(client.poll(POLLOUT, 10), 0);
  EXPECT_EQ(server.receive(sent), text.substr(0, 4096));
  EXPECT_EQ(client.poll(POLLOUT), POLLOUT);
}

TEST(Stream, HalfCloseLeavesTheOtherDirection) {
  auto [client, server] = Pair::connected();
  client.send("question");
  ASSERT_EQ(rshutdown(client, SHUT_WR), 0);
  EXPECT_FAILS(rwrite(client, "x", 1), EPIPE);
  EXPECT_EQ(server.receive(100), "question");
  EXPECT_EQ(server.poll(POLLIN | POLLRDHUP), POLLIN | POLLRDHUP);
  const std::string answer = pattern(400'000);
  const std::jthread answering{[&] {
    server.send(answer);
    server.close();
  }};
  EXPECT_TRUE(client.receive(500'000) == answer);
  EXPECT_EQ(client.poll(POLLIN), POLLIN | POLLHUP);
}

TEST(Stream, AHangUpShowsOnlyAfterTheLastByte) {
  auto [client, server] = Pair::connected();
  client.send("last");
  client.close();
  EXPECT_EQ(server.poll(POLLRDHUP), POLLRDHUP);
  EXPECT_FAILS(rwrite(server, "x", 1), ECONNRESET);
  EXPECT_EQ(server.receive(4), "last");
  EXPECT_EQ(server.poll(0), POLLHUP);
}

/// Forks a child that connects, sends "bye" and then does `last`.
std::string from_child_that(void (*last)()) {
  const Socket listener = Socket::listening();
  const Address address = listener.name();
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    const Socket socket = Socket::open();
    if (socket.connect(address) != 0) _exit(1);
    if (socket.receive(2) == "go") socket.send("bye");
    last();
  }
  const Socket server = listener.accept();
  server.send("go");
  std::string text = server.receive(100);
  EXPECT_EQ(waitpid(child, nullptr, 0), child);
  return text;
}

TEST(Process, ExitWithoutCloseDeliversEverything) {
  EXPECT_EQ(from_child_that([] { std::exit(0); }), "bye");
}

TEST(Process, AKilledPeerEndsTheStreamAndNoOther) {
  const auto [client, server] = Pair::connected();
  const std::string text = from_child_that([] { raise(SIGKILL); });
  EXPECT_TRUE(text == "bye" || text.empty() || text == strerror(ECONNRESET)) << text;
  client.send("still here");
  EXPECT_EQ(server.receive(10), "still here");
}

TEST(Blocking, ShutdownAndCloseEndAnotherThreadsCall) {
  const auto [client, server] = Pair::connected();
  {
    const auto ending = soon([&] { rshutdown(server, SHUT_RD); });
    EXPECT_EQ(server.receive(1), "");
  }
  const Socket listener = Socket::listening();
  {
    const auto ending = soon([&] { rshutdown(listener, SHUT_RDWR); });
    EXPECT_FAILS(raccept(listener, nullptr, nullptr), EINVAL);
  }
  Socket other = Socket::listening();
  const int number = other;
  const auto closing = soon([&] { other.close(); });
  EXPECT_FAILS(raccept(number, nullptr, nullptr), EBADF);
}

TEST(Blocking, TimesOut) {
  const auto [client, server] = Pair::connected(smallest_sizes);
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO})
    client.set(SOL_SOCKET, option, timeval{0, 20'000});
  EXPECT_EQ(client.receive(1), strerror(EAGAIN));
  EXPECT_EQ(rwrite(client, pattern(10'000).data(), 10'000), 2048);
}

TEST(Blocking, ASignalInterruptsUnlessItsHandlerRestarts) {
  const auto [client, server] = Pair::connected();
  for (const int flags : {0, SA_RESTART}) {
    struct sigaction action{};
    action.sa_handler = [](int) {};
    action.sa_flags = flags;
    sigaction(SIGUSR1, &action, nullptr);
    const std::jthread signals{[&, reader = pthread_self()](const std::stop_token& stop) {
      for (int i = 0; !stop.stop_requested(); ++i) {
        std::this_thread::sleep_for(5ms);
        pthread_kill(reader, SIGUSR1);
        if (i == 5 && flags != 0) client.send("x");
      }
    }};
    EXPECT_EQ(server.receive(1), flags != 0 ? "x" : strerror(EINTR));
  }
}

TEST(Blocking, ACancelledReaderLeavesTheSocketUsable) {
  const auto [client, server] = Pair::connected();
  std::thread reader{[&] { ADD_FAILURE() << server.receive(1); }};
  std::this_thread::sleep_for(20ms);
  pthread_cancel(reader.native_handle());
  reader.join();
  client.send("x");
  EXPECT_EQ(server.receive(1), "x");
}

TEST(Options, AreStoredInheritedAndThenFixed) {
  const auto [client, server] = Pair::connected([](const Socket& socket) {
    socket.set(SOL_SOCKET, SO_RCVBUF, 8192);
    socket.set(SOL_RDMA, RDMA_SQSIZE, 100);
    socket.set(IPPROTO_TCP, TCP_NODELAY, 5);
    socket.set(IPPROTO_IP, IP_TOS, 32);
  });
  server.set(SOL_SOCKET, SO_RCVBUF, 100'000);
  EXPECT_EQ(server.get(SOL_SOCKET, SO_RCVBUF), 16384);
  EXPECT_EQ(server.get(SOL_RDMA, RDMA_SQSIZE), 100);
  EXPECT_EQ(server.get(IPPROTO_TCP, TCP_NODELAY), 1);
  EXPECT_EQ(server.get(SOL_SOCKET, SO_TYPE), SOCK_STREAM);
  EXPECT_EQ(server.get<tcp_info>(IPPROTO_TCP, TCP_INFO).tcpi_state, TCP_ESTABLISHED);
  const int value = 1;
  EXPECT_FAILS(rsetsockopt(server, SOL_RDMA, RDMA_SQSIZE, &value, sizeof value), EINVAL);
  EXPECT_FAILS(rsetsockopt(server, SOL_SOCKET, SO_REUSEADDR, &value, 1), EINVAL);
  EXPECT_FAILS(rsetsockopt(server, SOL_SOCKET, SO_MARK, &value, sizeof value), EOPNOTSUPP);
}

TEST(Options, KeepAliveProbesAreInvisible) {
  const auto [client, server] = Pair::connected([](const Socket& socket) {
    socket.set(SOL_SOCKET, SO_KEEPALIVE, 1);
    socket.set(IPPROTO_TCP, TCP_KEEPIDLE, 1);
  });
  EXPECT_EQ(server.poll(POLLIN, 1200), 0);
  client.send("x");
  EXPECT_EQ(server.receive(1), "x");
}

TEST(Mapping, WritesLandInTheMappedBuffer) {
  const auto [client, server] =
      Pair::connected([](const Socket& socket) { socket.set(SOL_RDMA, RDMA_IOMAPSIZE, 2); });
  std::string low(100, '.'), high(300'000, '.');
  EXPECT_EQ(riomap(server, low.data(), low.size(), PROT_WRITE, 0, 1000), 1000);
  EXPECT_EQ(riomap(server, high.data(), high.size(), PROT_WRITE, 0, 1100), 1100);
  EXPECT_FAILS(riomap(server, low.data(), 1, PROT_WRITE, 0, 0), ENOMEM);
  EXPECT_EQ(riomap(server, low.data(), 1, PROT_NONE, 0, -1), reinterpret_cast<off_t>(low.data()));
  server.send("m");
  ASSERT_EQ(client.receive(1), "m");

  const std::string text = pattern(300'090);
  EXPECT_EQ(riowrite(client, text.data(), text.size() - 1, 1010, 0), text.size() - 1);
  EXPECT_EQ(riowrite(client, "!?", 2, 1010 + text.size() - 1, 0), 1);
  client.send("w");
  ASSERT_EQ(server.receive(1), "w");
  EXPECT_TRUE(low + high == ".........." + text.substr(0, text.size() - 1) + '!');

  EXPECT_EQ(riounmap(server, low.data(), 1), 0);
  EXPECT_EQ(riounmap(server, low.data(), low.size()), 0);
  EXPECT_FAILS(riounmap(server, low.data(), low.size()), EINVAL);
  server.send("u");
  ASSERT_EQ(client.receive(1), "u");
  EXPECT_FAILS(riowrite(client, "x", 1, 1000, 0), EINVAL);
}

TEST(Mistakes, GetTheirErrorNumbers) {
  EXPECT_FAILS(rsocket(AF_UNIX, SOCK_STREAM, 0), EOPNOTSUPP);
  EXPECT_FAILS(rsocket(AF_INET, SOCK_STREAM, IPPROTO_UDP), EOPNOTSUPP);
  for (const int number : {-1, 0, INT32_MAX}) {
    EXPECT_FAILS(rwrite(number, "x", 1), EBADF);
    EXPECT_FAILS(rclose(number), EBADF);
  }
  const Socket socket = Socket::open();
  Address address = own_host();
  EXPECT_FAILS(rbind(socket, address.get(), 4), EINVAL);
  EXPECT_FAILS(rconnect(socket, nullptr, sizeof address), EFAULT);
  EXPECT_FAILS(rwrite(socket, "x", 1), ENOTCONN);
  EXPECT_FAILS(rread(socket, nullptr, 1), EFAULT);
  EXPECT_FAILS(rreadv(socket, nullptr, -1), EINVAL);
  EXPECT_FAILS(rsend(socket, "x", 1, MSG_OOB), EOPNOTSUPP);
  EXPECT_FAILS(rshutdown(socket, SHUT_WR), ENOTCONN);
  EXPECT_FAILS(raccept(socket, nullptr, nullptr), EINVAL);
  EXPECT_FAILS(rlisten(Socket::open(SOCK_DGRAM), 1), EOPNOTSUPP);
  EXPECT_EQ(socket.name().text(), "0.0.0.0:0");
}

}  // namespace
}  // namespace sockets
