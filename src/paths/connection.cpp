#include "paths/connection.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <charconv>

#include "base/clock.h"

namespace verbena::paths {
namespace {

Failure daemon_hung_up() { return fail(ECONNRESET, "the path daemon closed the connection"); }
Failure daemon_is_late() { return fail(ETIMEDOUT, "the path daemon did not answer in time"); }

/// Repeats an interrupted socket call until the deadline. `option` is the timeout that governs it.
/// It does without poll, which ibsim's preloaded library takes over for descriptors from 1024 up.
template <class Call>
Result<std::size_t> call_before(Time deadline, const Fd& socket, int option, Call call) {
  while (true) {
    const auto left = std::chrono::duration_cast<std::chrono::microseconds>(deadline - now());
    if (left <= 0us) return daemon_is_late();
    const timeval timeout{left / 1s, (left % 1s).count()};
    setsockopt(socket.get(), SOL_SOCKET, option, &timeout, sizeof timeout);
    const ssize_t result = call();
    if (result >= 0) return result;
    if (errno == EAGAIN || errno == EINPROGRESS) return daemon_is_late();
    if (errno != EINTR) return fail_errno("the path daemon");
  }
}

template <class Address>
Result<Fd> connect_stream(int family, const Address& address, Time deadline) {
  Fd fd = TRY(Fd::from(socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket"));
  TRY(call_before(deadline, fd, SO_SNDTIMEO, [&] {
    return connect(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address);
  }));
  return fd;
}

/// 0 if the daemon has published none.
std::uint16_t published_port(const std::string& file) {
  const Fd fd{open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  std::array<char, 8> text{};
  std::uint16_t port = 0;
  if (fd && pread(fd.get(), text.data(), text.size(), 0) > 0) {
    std::from_chars(text.begin(), text.end(), port);
  }
  return port;
}

Result<void> receive_all(const Fd& connection, void* into, std::size_t size, Time deadline) {
  for (std::size_t done = 0; done < size;) {
    const std::size_t received = TRY(call_before(deadline, connection, SO_RCVTIMEO, [&] {
      return recv(connection.get(), static_cast<char*>(into) + done, size - done, 0);
    }));
    if (received == 0) return daemon_hung_up();
    done += received;
  }
  return {};
}

}  // namespace

Result<Fd> connect_to_daemon(const Files& files, Time deadline) {
  const std::string path = files.for_tool ? files.socket() : files.socket_link();
  sockaddr_un local{.sun_family = AF_UNIX};
  if (path.size() >= sizeof local.sun_path) {
    return fail_setup(ENAMETOOLONG, "{} is too long for a socket's name", path);
  }
  path.copy(local.sun_path, path.size());

  const std::uint16_t port = published_port(files.for_tool ? files.port_file() : files.port_link());
  const sockaddr_in loopback{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  auto fd = port != 0 ? connect_stream(AF_INET, loopback, deadline)
                      : connect_stream(AF_UNIX, local, deadline);
  if (!fd && (fd.error().code == ENOENT || fd.error().code == ECONNREFUSED)) {
    return fail(ENOENT, "no path daemon listens in {}: start `verbena acm`", files.folder);
  }
  return fd;
}

Result<Reply> round_trip(const Fd& connection, Bytes request, Time deadline) {
  // A stock daemon drops a client whose request comes in pieces, and this much always fits.
  if (send(connection.get(), request.data(), request.size(), MSG_NOSIGNAL | MSG_DONTWAIT) < 0) {
    return errno == EPIPE ? daemon_hung_up() : fail_errno("the path daemon");
  }
  Reply reply;
  TRY(receive_all(connection, &reply.header, sizeof reply.header, deadline));
  if (reply.header.length() < sizeof reply.header) {
    return fail(EPROTO, "the path daemon's answer claims {} bytes", reply.header.length());
  }
  reply.body.resize(reply.header.length() - sizeof reply.header);
  TRY(receive_all(connection, reply.body.data(), reply.body.size(), deadline));
  return reply;
}

}  // namespace verbena::paths
