#include <linux/filter.h>
#include <unistd.h>

#include "rsocket/sockets.h"

namespace sockets {
namespace {

void send_to(const Socket& from, Address to, std::string_view text) {
  EXPECT_EQ(rsendto(from, text.data(), text.size(), 0, to.get(), sizeof to), text.size())
      << strerror(errno);
}

/// Makes the kernel drop what arrives by UDP, which leaves only the QP.
void deafen_to_udp(const Socket& socket, bool deaf) {
  sock_filter verdict{BPF_RET | BPF_K, 0, 0, deaf ? 0 : UINT32_MAX};
  socket.set(SOL_SOCKET, SO_ATTACH_FILTER, sock_fprog{1, &verdict});
}

/// Sends until a datagram arrives by the QP. The receiver stays deaf to UDP.
bool reaches_by_qp(const Socket& from, const Socket& to) {
  for (int attempt = 0; attempt < 300; ++attempt) {
    deafen_to_udp(to, false);
    send_to(from, to.name(), "either");
    std::this_thread::sleep_for(10ms);
    deafen_to_udp(to, true);
    send_to(from, to.name(), "qp");
    bool arrived = false;
    while (to.poll(POLLIN, 50) != 0) arrived |= to.receive(10) == "qp";
    if (arrived) return true;
  }
  return false;
}

TEST(Datagram, TheFirstArrivesWithItsSourceAndCanBeAnswered) {
  const Socket server = Socket::bound(SOCK_DGRAM), client = Socket::open(SOCK_DGRAM);
  send_to(client, server.name(), "ping");
  Address source{}, expected = own_host();
  socklen_t length = sizeof source;
  std::array<char, 10> text{};
  ASSERT_EQ(rrecvfrom(server, text.data(), text.size(), 0, source.get(), &length), 4);
  expected.sin_port = client.name().sin_port;
  EXPECT_EQ(source.text(), expected.text());
  send_to(server, source, "pong");
  EXPECT_EQ(client.receive(10), "pong");
}

TEST(Datagram, MovesToTheQpAndKeepsBoundaries) {
  const Socket server = Socket::bound(SOCK_DGRAM), client = Socket::bound(SOCK_DGRAM);
  ASSERT_TRUE(reaches_by_qp(client, server));
  ASSERT_EQ(client.connect(server.name()), 0);
  for (std::size_t size = 0; size <= 1000; size += 4) {
    client.send(pattern(size));
    ASSERT_EQ(server.receive(2000), pattern(size));
  }
  const auto sending = soon([&] { client.send("too long"); });
  EXPECT_EQ(server.receive(3, MSG_PEEK), "too");
  std::array<char, 2> text{};
  iovec part{text.data(), text.size()};
  Address source{};
  msghdr message{source.get(), sizeof source, &part, 1};
  EXPECT_EQ(rrecvmsg(server, &message, MSG_TRUNC), 8);
  EXPECT_EQ(message.msg_flags, MSG_TRUNC);
  EXPECT_EQ(source.text(), client.name().text());
  EXPECT_EQ(server.receive(10, MSG_DONTWAIT), strerror(EAGAIN));

  deafen_to_udp(server, false);
  client.send(pattern(2040));
  EXPECT_EQ(server.receive(3000), pattern(2040));
  EXPECT_FAILS(rwrite(client, pattern(2041).data(), 2041), EMSGSIZE);
  EXPECT_FAILS(rwrite(server, "x", 1), EDESTADDRREQ);
}

TEST(Datagram, FindsAPeerThatRestarted) {
  const Socket client = Socket::bound(SOCK_DGRAM);
  Socket server = Socket::bound(SOCK_DGRAM);
  const Address address = server.name();
  ASSERT_TRUE(reaches_by_qp(client, server));
  server.close();
  EXPECT_TRUE(reaches_by_qp(client, Socket::bound(SOCK_DGRAM, address)));
}

TEST(Datagram, AConnectedSocketHearsOnlyItsPeer) {
  const Socket server = Socket::bound(SOCK_DGRAM), peer = Socket::bound(SOCK_DGRAM),
               stranger = Socket::bound(SOCK_DGRAM);
  ASSERT_TRUE(reaches_by_qp(stranger, server));
  deafen_to_udp(server, false);
  ASSERT_EQ(server.connect(peer.name()), 0);
  send_to(stranger, server.name(), "stranger");
  send_to(peer, server.name(), "peer");
  EXPECT_EQ(server.receive(10), "peer");
  EXPECT_EQ(server.poll(POLLIN, 20), 0);
}

TEST(Datagram, PlainUdpIsIgnored) {
  const Socket server = Socket::bound(SOCK_DGRAM), client = Socket::open(SOCK_DGRAM);
  Address address = server.name();
  const int plain = socket(AF_INET, SOCK_DGRAM, 0);
  for (const std::string& text : {std::string{}, std::string{"UUUU\4"}, pattern(5000)})
    EXPECT_EQ(sendto(plain, text.data(), text.size(), 0, address.get(), sizeof address),
              text.size());
  close(plain);
  send_to(client, address, "real");
  EXPECT_EQ(server.receive(10), "real");
}

}  // namespace
}  // namespace sockets
