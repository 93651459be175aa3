#include "node/socket.h"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstddef>
#include <cstring>
#include <fstream>

// connect, accept4, sendmsg and recvmsg go through syscall(): libc's wrappers are cancellation
// points, our callers hold locks, and a preloaded socket library may have replaced them.

namespace verbena::node {
namespace {

constexpr int socket_flags = SOCK_NONBLOCK | SOCK_CLOEXEC;

struct AbstractAddress {
  explicit AbstractAddress(std::string_view name)
      : size(offsetof(sockaddr_un, sun_path) + 1 +
             name.copy(address.sun_path + 1, sizeof address.sun_path - 1)) {}

  sockaddr_un address{.sun_family = AF_UNIX};
  socklen_t size;
};

Result<Fd> new_socket() {
  return Fd::from(socket(AF_UNIX, SOCK_SEQPACKET | socket_flags, 0), "opening a Unix socket");
}

ucred peer_credentials(int socket) {
  ucred peer{.pid = 0, .uid = static_cast<uid_t>(-1)};
  socklen_t size = sizeof peer;
  getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer;
}

/// A message header with room for one descriptor.
struct Envelope {
  Envelope(const void* data, std::size_t size) : payload{const_cast<void*>(data), size} {}
  Envelope(const Envelope&) = delete;

  iovec payload;
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))]{};
  msghdr header{.msg_iov = &payload,
                .msg_iovlen = 1,
                .msg_control = control,
                .msg_controllen = CMSG_LEN(sizeof(int))};
};

Failure transfer_failure(std::string_view what) {
  if (errno == EAGAIN) return fail(EAGAIN);
  if (errno == EPIPE || errno == ECONNRESET) return fail(EPIPE);
  return fail_errno(what);
}

}  // namespace

Result<Fd> listen_at(std::string_view name) {
  Fd socket = TRY(new_socket());
  const AbstractAddress at{name};
  if (bind(socket.get(), reinterpret_cast<const sockaddr*>(&at.address), at.size) != 0 ||
      listen(socket.get(), SOMAXCONN) != 0)
    return fail_errno("listening on a Unix socket");
  return socket;
}

Result<Fd> connect_to(std::string_view name) {
  Fd socket = TRY(new_socket());
  const AbstractAddress to{name};
  if (syscall(SYS_connect, socket.get(), &to.address, to.size) != 0)
    return fail_errno("connecting to a Unix socket");
  if (const uid_t user = peer_credentials(socket.get()).uid; user != geteuid())
    return fail(EACCES, "the Unix socket @{} belongs to user {}", name, user);
  return socket;
}

Result<Fd> accept_from(int listener) {
  for (;;) {
    Fd socket{static_cast<int>(syscall(SYS_accept4, listener, nullptr, nullptr, socket_flags))};
    if (!socket) return transfer_failure("accepting on a Unix socket");
    // The user who began to listen, since a server may have given up root since.
    if (peer_credentials(socket.get()).uid == peer_credentials(listener).uid) return socket;
  }
}

Result<> check_users_are_distinct() {
  uid_t unmapped = 65534;
  std::ifstream{"/proc/sys/kernel/overflowuid"} >> unmapped;
  if (geteuid() != unmapped) return {};
  // The kernel withholds the owner of a network namespace that was made outside our user namespace.
  const Fd network{open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC)};
  if (Fd{ioctl(network.get(), NS_GET_USERNS)} || errno != EPERM) return {};
  return fail_setup(
      EPERM,
      "in this user namespace all outside users look like user {}, which this process is; "
      "run it as another user, or in a network namespace of its own",
      unmapped);
}

pid_t peer_process(int socket) { return peer_credentials(socket).pid; }

Result<> send_message(int socket, Bytes message, int descriptor) {
  Envelope envelope{message.data(), message.size()};
  if (descriptor < 0) {
    envelope.header.msg_controllen = 0;
  } else {
    const cmsghdr rights{
        .cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    std::memcpy(envelope.control, &rights, sizeof rights);
    std::memcpy(envelope.control + CMSG_LEN(0), &descriptor, sizeof descriptor);
  }
  if (syscall(SYS_sendmsg, socket, &envelope.header, MSG_NOSIGNAL | MSG_DONTWAIT) < 0)
    return transfer_failure("sending on a Unix socket");
  return {};
}

Result<Received> receive_message(int socket, MutableBytes buffer) {
  Envelope envelope{buffer.data(), buffer.size()};
  const auto receive = [&] {
    return syscall(SYS_recvmsg, socket, &envelope.header, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);
  };
  long size = receive();
  // A peer that left our messages unread is reported once, ahead of what it had sent.
  if (size < 0 && errno == ECONNRESET) size = receive();
  if (size < 0) return transfer_failure("receiving on a Unix socket");

  Received received{.size = static_cast<std::size_t>(size)};
  const cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header);
  if (rights != nullptr && rights->cmsg_type == SCM_RIGHTS) {
    int descriptor = -1;
    std::memcpy(&descriptor, CMSG_DATA(rights), sizeof descriptor);
    received.descriptor = Fd{descriptor};
  }
  if (size == 0) return fail(EPIPE);
  if (envelope.header.msg_flags & MSG_TRUNC)
    return fail(EMSGSIZE, "a peer sent a message of over {} bytes", buffer.size());
  if (envelope.header.msg_flags & MSG_CTRUNC)
    return fail(EMFILE, "no descriptor is free to receive a peer's; raise `ulimit -n`");
  return received;
}

}  // namespace verbena::node
