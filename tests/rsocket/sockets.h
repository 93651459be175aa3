#pragma once

// What the tests of the r* calls share. They use the address in $SANDBOX_ADDRESS.

#include <arpa/inet.h>
#include <gtest/gtest.h>
#include <rdma/rsocket.h>
#include <sys/epoll.h>

#include <chrono>
#include <string>
#include <thread>
#include <utility>

extern "C" {
int repoll_create(int flags);
int repoll_ctl(int epfd, int op, int fd, epoll_event* event);
int repoll_wait(int epfd, epoll_event* events, int maxevents, int timeout);
}

#define EXPECT_FAILS(call, code) EXPECT_EQ(static_cast<long>(call) == -1 ? errno : 0, code) << #call

namespace sockets {

using namespace std::chrono_literals;

/// For what must happen, however busy the machine.
inline constexpr int patience_ms = 30'000;

struct Address : sockaddr_in {
  sockaddr* get() { return reinterpret_cast<sockaddr*>(this); }
  std::string text() const { return inet_ntoa(sin_addr) + (":" + std::to_string(ntohs(sin_port))); }
};

inline Address own_host() {
  const char* text = std::getenv("SANDBOX_ADDRESS");
  return {{AF_INET, 0, {inet_addr(text != nullptr ? text : "127.0.0.1")}, {}}};
}

class Socket {
 public:
  explicit Socket(int fd) : fd_(fd) { EXPECT_GE(fd, 0) << strerror(errno); }
  static Socket open(int type = SOCK_STREAM) { return Socket{rsocket(AF_INET, type, 0)}; }
  static Socket bound(int type = SOCK_STREAM, Address address = own_host()) {
    Socket socket = open(type);
    EXPECT_EQ(rbind(socket, address.get(), sizeof address), 0) << strerror(errno);
    return socket;
  }
  static Socket listening(int type = SOCK_STREAM) {
    Socket socket = bound(type);
    EXPECT_EQ(rlisten(socket, 1), 0);
    return socket;
  }
  Socket(Socket&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  ~Socket() { close(); }
  operator int() const { return fd_; }

  void close() { EXPECT_TRUE(fd_ < 0 || rclose(std::exchange(fd_, -1)) == 0); }
  int connect(Address to) const { return rconnect(fd_, to.get(), sizeof to); }
  Socket accept() const { return Socket{raccept(fd_, nullptr, nullptr)}; }
  Address name(decltype(rgetsockname) ask = rgetsockname) const {
    Address address{};
    socklen_t length = sizeof address;
    EXPECT_EQ(ask(fd_, address.get(), &length), 0);
    return address;
  }
  void set(int level, int name, auto value) const {
    EXPECT_EQ(rsetsockopt(fd_, level, name, &value, sizeof value), 0) << strerror(errno);
  }
  template <class T = int>
  T get(int level, int name) const {
    T value{};
    socklen_t length = sizeof value;
    EXPECT_EQ(rgetsockopt(fd_, level, name, &value, &length), 0) << strerror(errno);
    return value;
  }
  void send(std::string_view text) const {
    EXPECT_EQ(rsend(fd_, text.data(), text.size(), 0), text.size()) << strerror(errno);
  }
  std::string receive(std::size_t most, int flags = MSG_WAITALL) const {
    std::string text(most, '\0');
    const ssize_t size = rrecv(fd_, text.data(), most, flags);
    return size < 0 ? strerror(errno) : text.substr(0, size);
  }
  int poll(short events, int timeout = patience_ms) const {
    pollfd entry{fd_, events, 0};
    EXPECT_GE(rpoll(&entry, 1, timeout), 0);
    return entry.revents;
  }

 private:
  int fd_;
};

struct Pair {
  /// `configure` sees the listener and the client before they connect.
  template <class Configure = void (*)(const Socket&)>
  static Pair connected(Configure configure = [](const Socket&) {}) {
    const Socket listener = Socket::listening();
    Socket client = Socket::open();
    configure(listener);
    configure(client);
    if (client.connect(listener.name()) != 0)
      throw std::system_error{errno, std::generic_category()};
    return {std::move(client), listener.accept()};
  }
  Socket client, server;
};

/// Runs `action` once the caller has most likely gone to sleep. Either order must work.
inline std::jthread soon(auto action) {
  return std::jthread{[action] {
    std::this_thread::sleep_for(20ms);
    action();
  }};
}

inline std::string pattern(std::size_t size) {
  std::string text;
  for (int i = 0; text.size() < size; ++i) text += std::to_string(i) + ' ';
  return text.substr(0, size);
}

}  // namespace sockets
