// Times connection set-up between two processes of this host, through the public API only.
//
//   verbena run -- connection_rate cycle COUNT [WINDOW]  connect, accept, disconnect and destroy
//   verbena run -- connection_rate hold COUNT [WINDOW]   keep them all open, and weigh them
//   connection_rate tcp COUNT                            the same cycle over TCP
//   connection_rate tcp-byte COUNT                       with one byte each way as well

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <string_view>

#include "side.h"

namespace {

/// One destination has 28,232 ephemeral ports.
constexpr int port_count = 8;
constexpr int first_port = 7500;

void report(int count, Clock::time_point start) {
  const double seconds = seconds_since(start);
  std::printf("%d connections: %.0f a second, %.2f us each\n", count, count / seconds,
              seconds * 1e6 / count);
}

void destroy(rdma_cm_id* id) {
  rdma_destroy_qp(id);
  check(rdma_destroy_id(id) == 0, "rdma_destroy_id");
}

void serve_rdma(int count, int ready) {
  Side side;
  for (int port = first_port; port < first_port + port_count; ++port) side.listen(port);
  close(ready);
  while (count > 0) {
    const auto [id, type] = side.next();
    if (type == RDMA_CM_EVENT_CONNECT_REQUEST) {
      side.accept(id);
    } else if (type == RDMA_CM_EVENT_DISCONNECTED) {
      destroy(id);
      --count;
    }
  }
}

void connect_rdma(int count, int window, bool hold) {
  Side side;
  int started = 0;
  const auto start_one = [&] { side.resolve(first_port + started++ % port_count); };
  const long resident = resident_bytes();
  const Clock::time_point start = Clock::now();
  while (started < std::min(count, window)) start_one();
  for (int finished = 0; finished < count;) {
    const auto [id, type] = side.next();
    if (side.goes_on_connecting(id, type)) continue;
    if (type == RDMA_CM_EVENT_ESTABLISHED && !hold) {
      check(rdma_disconnect(id) == 0, "rdma_disconnect");
    } else {
      if (!hold) destroy(id);
      ++finished;
      if (started < count) start_one();
    }
  }
  report(count, start);
  if (hold) std::printf("%ld resident bytes each\n", (resident_bytes() - resident) / count);
}

void serve_tcp(int count, int ready, bool echo) {
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  const int on = 1;
  setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  sockaddr_in address = loopback(first_port);
  check(bind(listener, generic(address), sizeof address) == 0, "bind");
  check(listen(listener, SOMAXCONN) == 0, "listen");
  close(ready);
  while (count-- > 0) {
    const int client = accept(listener, nullptr, nullptr);
    char byte = 0;
    check(!echo || (read(client, &byte, 1) == 1 && write(client, &byte, 1) == 1), "echo");
    check(close(client) == 0, "accept");
  }
}

void connect_tcp(int count, bool echo) {
  const Clock::time_point start = Clock::now();
  for (int i = 0; i < count; ++i) {
    const int client = socket(AF_INET, SOCK_STREAM, 0);
    sockaddr_in address = loopback(first_port);
    char none = 0;
    check(connect(client, generic(address), sizeof address) == 0, "connect");
    check(!echo || write(client, &none, 1) == 1, "write");
    check(read(client, &none, 1) == (echo ? 1 : 0), "read");
    close(client);
  }
  report(count, start);
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view mode = argc > 1 ? argv[1] : "";
  const int count = argc > 2 ? number(argv[2]) : 0;
  const int window = argc > 3 ? number(argv[3]) : 64;
  const bool echo = mode == "tcp-byte", tcp = echo || mode == "tcp";
  if ((mode != "cycle" && mode != "hold" && !tcp) || count <= 0 || window <= 0)
    errx(2, "usage: connection_rate cycle|hold|tcp|tcp-byte COUNT [WINDOW]");

  std::array<int, 2> ready{};
  check(pipe(ready.data()) == 0, "pipe");
  // The parent serves, so that it outlives the client and sees held connections end.
  const pid_t client = fork();
  check(client >= 0, "fork");
  if (client == 0) {
    char none = 0;
    close(ready[1]);
    check(read(ready[0], &none, 1) == 0, "read");
    tcp ? connect_tcp(count, echo) : connect_rdma(count, window, mode == "hold");
    return 0;
  }
  tcp ? serve_tcp(count, ready[1], echo) : serve_rdma(count, ready[1]);
  int status = 0;
  return waitpid(client, &status, 0) == client && status == 0 ? 0 : 1;
}
