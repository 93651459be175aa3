// Loads a path daemon, ours or the stock one, that serves host h2 of tests/lab/ib-fabric.
//
//   acm_load table HOSTS           µs for a look-up in the shared table
//   acm_load single HOSTS          µs for a cached look-up on the socket
//   acm_load warm CLIENTS HOSTS    cached look-ups a second, each client with one at a time
//   acm_load cold CLIENTS HOSTS    µs for the first look-ups of all the hosts
//   acm_load echo                  stands in for a daemon that does no work: the machine's limit

#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstdio>

#include "base/clock.h"
#include "paths/client.h"
#include "paths/connection.h"

namespace verbena {
namespace {

constexpr unsigned first_host = 3;
constexpr std::size_t message_size = sizeof(wire::AcmHeader) + sizeof(wire::AcmEntry);

Gid gid_of(unsigned host) {
  return wire::make_gid(0xfe80ULL << 48, Guid{0x0002'0000'0000'0001ULL | host << 16});
}
double seconds_since(Time start) { return std::chrono::duration<double>{now() - start}.count(); }

wire::AcmMessage request_for(unsigned host) {
  auto message = wire::AcmMessage::request(wire::AcmOperation::resolve);
  message.header.tid = host;
  message.add(wire::AcmEntry::of(sa::PathKey{gid_of(host)}.query(), 0));
  return message;
}

Result<Fd> connect_client() {
  Fd fd = TRY(paths::connect_to_daemon(paths::Files::from_environment(), now() + 3s));
  const timeval patience{3, 0};
  setsockopt(fd.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  return fd;
}

bool ask(const Fd& fd, unsigned host) {
  const wire::AcmMessage message = request_for(host);
  return send(fd.get(), &message, message_size, MSG_NOSIGNAL) == message_size;
}

/// A host's LID is its number.
bool gets_right_answer(const Fd& fd) {
  wire::AcmMessage answer;
  return recv(fd.get(), &answer, message_size, 0) == message_size &&
         answer.header.status == wire::AcmStatus::success &&
         raw(answer.slots[0].path().dlid) == answer.header.tid;
}

/// The seconds that `total` look-ups take, going round the hosts.
Result<double> drive(unsigned client_count, unsigned hosts, unsigned total) {
  const Fd epoll = TRY(Fd::from(epoll_create1(0), "epoll_create1"));
  std::vector<Fd> clients;
  for (unsigned index = 0; index < client_count; ++index) {
    clients.push_back(TRY(connect_client()));
    epoll_event event{EPOLLIN | EPOLLET, {.u32 = index}};
    epoll_ctl(epoll.get(), EPOLL_CTL_ADD, clients.back().get(), &event);
  }
  unsigned asked = 0;
  const auto ask_next = [&](const Fd& fd) {
    if (asked == total) return true;
    return ask(fd, first_host + asked++ % hosts);
  };
  const Time start = now();
  for (const Fd& fd : clients) ask_next(fd);
  std::vector<epoll_event> events(client_count);
  for (unsigned answered = 0; answered < total;) {
    const int ready = epoll_wait(epoll.get(), events.data(), events.size(), 10'000);
    if (ready <= 0) return fail(ETIMEDOUT, "the daemon stalled after {} answers", answered);
    for (const epoll_event& event : std::span{events}.first(ready)) {
      const Fd& fd = clients[event.data.u32];
      if (!gets_right_answer(fd) || !ask_next(fd))
        return fail(EPROTO, "answer {} is wrong or missing", answered);
      ++answered;
    }
  }
  return seconds_since(start);
}

Result<double> table_microseconds(unsigned hosts) {
  TRY(drive(64, hosts, hosts));
  paths::Client& client = paths::Client::system();
  constexpr unsigned total = 3'000'000;
  const Time start = now();
  for (unsigned i = 0; i < total; ++i) {
    const unsigned host = first_host + i * 7919ULL % hosts;
    const auto answer = client.find({gid_of(host)});
    if (!answer || raw(answer->paths[0].dlid) != host)
      return fail(ENODATA, "the table lacks host {}", host);
  }
  return seconds_since(start) * 1e6 / total;
}

/// Listens where the daemon would, until it is killed.
Result<double> echo() {
  sockaddr_un name{AF_UNIX};
  paths::Files::from_environment().socket_link().copy(name.sun_path, sizeof name.sun_path - 1);
  const Fd listener = TRY(Fd::from(socket(AF_UNIX, SOCK_STREAM, 0), "socket"));
  if (bind(listener.get(), reinterpret_cast<sockaddr*>(&name), sizeof name) != 0 ||
      listen(listener.get(), 4096) != 0) {
    return fail_errno(name.sun_path);
  }
  const Fd epoll = TRY(Fd::from(epoll_create1(0), "epoll_create1"));
  const auto watch = [&](int fd) {
    epoll_event event{EPOLLIN, {.fd = fd}};
    epoll_ctl(epoll.get(), EPOLL_CTL_ADD, fd, &event);
  };
  watch(listener.get());
  std::array<epoll_event, 256> events{};
  wire::AcmMessage message;
  while (true) {
    const int ready = epoll_wait(epoll.get(), events.data(), events.size(), -1);
    if (ready < 0) return fail_errno("epoll_wait");
    for (const epoll_event& event : std::span{events}.first(ready)) {
      if (event.data.fd == listener.get()) {
        watch(accept(listener.get(), nullptr, nullptr));
      } else if (recv(event.data.fd, &message, message_size, 0) == message_size) {
        message.slots[0].bytes =
            wire::encode(wire::PathRecord{.dlid = static_cast<Lid>(message.header.tid)});
        send(event.data.fd, &message, message_size, MSG_NOSIGNAL);
      } else {
        close(event.data.fd);
      }
    }
  }
}

Result<double> look_ups_a_second(unsigned clients, unsigned hosts, unsigned total) {
  TRY(drive(clients, hosts, hosts));
  return total / TRY(drive(clients, hosts, total));
}

Result<double> measure(std::string_view what, unsigned first, unsigned second) {
  if (what == "table" && first != 0) return table_microseconds(first);
  if (what == "single" && first != 0) return 1e6 / TRY(look_ups_a_second(1, first, 30'000));
  if (what == "cold" && second != 0) return TRY(drive(first, second, second)) * 1e6;
  if (what == "warm" && second != 0) return look_ups_a_second(first, second, 300'000);
  if (what == "echo") return echo();
  return fail(EINVAL, "there is no measure '{}' with those numbers", what);
}

}  // namespace
}  // namespace verbena

int main(int argc, char** argv) {
  const auto number = [&](int index) {
    return index < argc ? std::strtoul(argv[index], nullptr, 10) : 0;
  };
  const auto result = verbena::measure(argc > 1 ? argv[1] : "", number(2), number(3));
  if (!result) std::fprintf(stderr, "acm_load: %s\n", result.error().why.c_str());
  if (result) std::printf("%.4f\n", *result);
  return result ? 0 : 1;
}
