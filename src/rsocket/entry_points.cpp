// The C entry points of rsockets, except for rpoll and rselect.

#include <rdma/rsocket.h>

#include <climits>
#include <cstdarg>

#include "base/clock.h"
#include "rsocket/call.h"
#include "rsocket/datagram_socket.h"
#include "rsocket/epoll_set.h"
#include "rsocket/process.h"
#include "rsocket/stream_socket.h"

namespace verbena::rsocket {
namespace {

/// An entry point that runs `body` on a socket, which stays allocated meanwhile.
template <class Value = int, class Body>
Value on_socket(const char* name, int number, Body body) {
  return enter<Value>(name, [&]() -> std::invoke_result_t<Body, Socket&> {
    const auto found = process().table.find(number);
    if (!found || found->as_socket() == nullptr) return fail(EBADF, "{} is not an rsocket", number);
    return body(*found->as_socket());
  });
}

Result<StreamSocket*> as_stream(Socket& socket) {
  auto* const stream = dynamic_cast<StreamSocket*>(&socket);
  if (stream == nullptr) return fail(EOPNOTSUPP, "rsocket {} is not a stream", socket.number());
  return stream;
}

Result<std::shared_ptr<EpollSet>> epoll_set(int number) {
  auto set = std::dynamic_pointer_cast<EpollSet>(process().table.find(number));
  if (!set) return fail(EINVAL, "{} is not from repoll_create", number);
  return set;
}

Result<> present(const void* pointer, std::size_t size = 1) {
  if (pointer == nullptr && size != 0) return fail(EFAULT, "an argument is a null pointer");
  return {};
}

Result<SocketAddress> address_in(const sockaddr* address, socklen_t length) {
  TRY(present(address));
  if (length < sizeof(sa_family_t) || length < RawAddress::length_of(address->sa_family))
    return fail(EINVAL, "{} bytes are too few for the address", length);
  if (RawAddress::length_of(address->sa_family) == 0)
    return fail(EAFNOSUPPORT, "rsockets have no address family {}", address->sa_family);
  return SocketAddress::from(*address);
}

/// Stores what fits, and the whole length.
Result<> address_out(const SocketAddress& address, void* out, socklen_t* length) {
  TRY(present(length));
  TRY(present(out, *length));
  RawAddress raw{address};
  if (*length != 0) std::memcpy(out, raw.get(), std::min(*length, raw.length()));
  *length = raw.length();
  return {};
}

Result<Cursor> buffers_of(const msghdr& message, int flags) {
  if ((flags & MSG_OOB) != 0) return fail(EOPNOTSUPP, "rsockets have no urgent data");
  if (message.msg_iovlen > IOV_MAX) return fail(EINVAL, "there are more than {} buffers", IOV_MAX);
  TRY(present(message.msg_iov, message.msg_iovlen));
  const std::span<const iovec> parts{message.msg_iov, message.msg_iovlen};
  std::size_t room = SSIZE_MAX;
  for (const iovec& part : parts) {
    TRY(present(part.iov_base, part.iov_len));
    if (part.iov_len > room) return fail(EINVAL, "the buffers' lengths overflow");
    room -= part.iov_len;
  }
  return Cursor{parts};
}

msghdr message_of(const iovec* parts, int count, const void* address = nullptr,
                  socklen_t length = 0) {
  return {.msg_name = const_cast<void*>(address),
          .msg_namelen = length,
          .msg_iov = const_cast<iovec*>(parts),
          .msg_iovlen = static_cast<std::size_t>(count)};
}

ssize_t send_message(const char* name, int number, const msghdr* message, int flags) {
  return on_socket<ssize_t>(name, number, [&](Socket& socket) -> Result<std::size_t> {
    TRY(present(message));
    if (message->msg_control != nullptr && message->msg_controllen != 0)
      return fail(EOPNOTSUPP, "rsockets carry no ancillary data");
    Cursor from = TRY(buffers_of(*message, flags));
    if (message->msg_name == nullptr || message->msg_namelen == 0)
      return socket.send(from, flags, nullptr);
    const SocketAddress to =
        TRY(address_in(static_cast<const sockaddr*>(message->msg_name), message->msg_namelen));
    return socket.send(from, flags, &to);
  });
}

ssize_t send_bytes(const char* name, int number, const void* data, std::size_t size, int flags,
                   const sockaddr* to = nullptr, socklen_t to_length = 0) {
  const iovec part{const_cast<void*>(data), size};
  const msghdr message = message_of(&part, 1, to, to_length);
  return send_message(name, number, &message, flags);
}

ssize_t receive_message(const char* name, int number, msghdr* message, int flags) {
  return on_socket<ssize_t>(name, number, [&](Socket& socket) -> Result<std::size_t> {
    TRY(present(message));
    Cursor into = TRY(buffers_of(*message, flags));
    const Received received = TRY(socket.receive(into, flags));
    message->msg_controllen = 0;
    message->msg_flags = received.size < received.whole_size ? MSG_TRUNC : 0;
    if (message->msg_name != nullptr) {
      const bool named = received.source.family != cma::Family::none;
      TRY(address_out(named ? received.source : socket.peer_address().value_or(SocketAddress{}),
                      message->msg_name, &message->msg_namelen));
    }
    return (flags & MSG_TRUNC) != 0 ? received.whole_size : received.size;
  });
}

ssize_t receive_bytes(const char* name, int number, void* data, std::size_t size, int flags,
                      sockaddr* from = nullptr, socklen_t* from_length = nullptr) {
  const bool wants_source = from != nullptr && from_length != nullptr;
  const iovec part{data, size};
  msghdr message = wants_source ? message_of(&part, 1, from, *from_length) : message_of(&part, 1);
  const ssize_t result = receive_message(name, number, &message, flags);
  if (wants_source) *from_length = message.msg_namelen;
  return result;
}

Result<std::shared_ptr<Socket>> open_socket(int domain, int type, int protocol) {
  const int kind = type & ~(SOCK_NONBLOCK | SOCK_CLOEXEC);
  if (RawAddress::length_of(domain) != 0) {
    if (kind == SOCK_STREAM && (protocol == 0 || protocol == IPPROTO_TCP))
      return StreamSocket::open(domain, type);
    if (kind == SOCK_DGRAM && (protocol == 0 || protocol == IPPROTO_UDP))
      return DatagramSocket::open(domain, type);
  }
  return fail(EOPNOTSUPP, "there is no rsocket of domain {}, type {} and protocol {}", domain, kind,
              protocol);
}

}  // namespace

extern "C" {

int rsocket(int domain, int type, int protocol) {
  return enter(__func__, [&]() -> Result<int> {
    return process().table.add(TRY(open_socket(domain, type, protocol)));
  });
}

int rclose(int socket) {
  return enter(__func__, [&]() -> Result<> {
    const auto found = process().table.find(socket);
    if (found) found->finish(Ending::close, never);
    // The service thread had to find it until now, to hear of the peer's end.
    if (!found || !process().table.remove(*found))
      return fail(EBADF, "{} is not an rsocket", socket);
    found->close();
    return {};
  });
}

int rbind(int socket, const sockaddr* addr, socklen_t addrlen) {
  return on_socket(__func__, socket, [&](Socket& self) -> Result<> {
    return self.bind(TRY(address_in(addr, addrlen)));
  });
}

int rlisten(int socket, int backlog) {
  return on_socket(__func__, socket,
                   [&](Socket& self) -> Result<> { return TRY(as_stream(self))->listen(backlog); });
}

int raccept(int socket, sockaddr* addr, socklen_t* addrlen) {
  return on_socket(__func__, socket, [&](Socket& self) -> Result<int> {
    const auto accepted = TRY(TRY(as_stream(self))->accept());
    if (addr != nullptr && addrlen != nullptr)
      TRY(address_out(accepted->peer_address().value_or(SocketAddress{}), addr, addrlen));
    return accepted->number();
  });
}

int rconnect(int socket, const sockaddr* addr, socklen_t addrlen) {
  return on_socket(__func__, socket, [&](Socket& self) -> Result<> {
    return self.connect(TRY(address_in(addr, addrlen)));
  });
}

int rshutdown(int socket, int how) {
  return on_socket(__func__, socket, [&](Socket& self) -> Result<> {
    if (how != SHUT_RD && how != SHUT_WR && how != SHUT_RDWR)
      return fail(EINVAL, "{} is none of SHUT_RD, SHUT_WR and SHUT_RDWR", how);
    return self.shut_down(how != SHUT_WR, how != SHUT_RD);
  });
}

ssize_t rrecv(int socket, void* buf, size_t len, int flags) {
  return receive_bytes(__func__, socket, buf, len, flags);
}

ssize_t rrecvfrom(int socket, void* buf, size_t len, int flags, sockaddr* src_addr,
                  socklen_t* addrlen) {
  return receive_bytes(__func__, socket, buf, len, flags, src_addr, addrlen);
}

ssize_t rrecvmsg(int socket, msghdr* msg, int flags) {
  return receive_message(__func__, socket, msg, flags);
}

ssize_t rread(int socket, void* buf, size_t count) {
  return receive_bytes(__func__, socket, buf, count, 0);
}

ssize_t rreadv(int socket, const iovec* iov, int iovcnt) {
  msghdr message = message_of(iov, iovcnt);
  return receive_message(__func__, socket, &message, 0);
}

ssize_t rsend(int socket, const void* buf, size_t len, int flags) {
  return send_bytes(__func__, socket, buf, len, flags);
}

ssize_t rsendto(int socket, const void* buf, size_t len, int flags, const sockaddr* dest_addr,
                socklen_t addrlen) {
  return send_bytes(__func__, socket, buf, len, flags, dest_addr, addrlen);
}

ssize_t rsendmsg(int socket, const msghdr* msg, int flags) {
  return send_message(__func__, socket, msg, flags);
}

ssize_t rwrite(int socket, const void* buf, size_t count) {
  return send_bytes(__func__, socket, buf, count, 0);
}

ssize_t rwritev(int socket, const iovec* iov, int iovcnt) {
  const msghdr message = message_of(iov, iovcnt);
  return send_message(__func__, socket, &message, 0);
}

int rgetpeername(int socket, sockaddr* addr, socklen_t* addrlen) {
  return on_socket(__func__, socket, [&](Socket& self) -> Result<> {
    return address_out(TRY(self.peer_address()), addr, addrlen);
  });
}

int rgetsockname(int socket, sockaddr* addr, socklen_t* addrlen) {
  return on_socket(__func__, socket, [&](Socket& self) -> Result<> {
    return address_out(TRY(self.local_address()), addr, addrlen);
  });
}

int rsetsockopt(int socket, int level, int optname, const void* optval, socklen_t optlen) {
  return on_socket(__func__, socket, [&](Socket& self) -> Result<> {
    TRY(present(optval, optlen));
    return self.set_option({level, optname}, {static_cast<const std::uint8_t*>(optval), optlen});
  });
}

int rgetsockopt(int socket, int level, int optname, void* optval, socklen_t* optlen) {
  return on_socket(__func__, socket, [&](Socket& self) -> Result<> {
    TRY(present(optlen));
    TRY(present(optval, *optlen));
    const OptionValue value = TRY(self.get_option({level, optname}));
    *optlen = std::min<std::size_t>(*optlen, value.size());
    std::copy_n(value.begin(), *optlen, static_cast<std::uint8_t*>(optval));
    return {};
  });
}

int rfcntl(int socket, int cmd, ...) {
  va_list arguments;
  va_start(arguments, cmd);
  const int argument = cmd == F_SETFL || cmd == F_SETFD ? va_arg(arguments, int) : 0;
  va_end(arguments);
  return on_socket(__func__, socket, [&](Socket& self) { return self.control(cmd, argument); });
}

off_t riomap(int socket, void* buf, size_t len, int prot, int /*flags*/, off_t offset) {
  return on_socket<off_t>(__func__, socket, [&](Socket& self) -> Result<off_t> {
    if ((prot & ~PROT_WRITE) != 0)
      return fail(EINVAL, "the protection is {:#x}, not PROT_NONE or PROT_WRITE", prot);
    const off_t place = offset == -1 ? reinterpret_cast<off_t>(buf) : offset;
    TRY(TRY(as_stream(self))
            ->map({static_cast<std::uint8_t*>(buf), len},
                  prot == PROT_WRITE ? std::optional<std::uint64_t>{place} : std::nullopt));
    return place;
  });
}

int riounmap(int socket, void* buf, size_t len) {
  return on_socket(__func__, socket, [&](Socket& self) -> Result<> {
    return TRY(as_stream(self))->unmap({static_cast<std::uint8_t*>(buf), len});
  });
}

size_t riowrite(int socket, const void* buf, size_t count, off_t offset, int flags) {
  return on_socket<size_t>(__func__, socket, [&](Socket& self) -> Result<std::size_t> {
    const iovec part{const_cast<void*>(buf), count};
    Cursor from = TRY(buffers_of(message_of(&part, 1), flags));
    return TRY(as_stream(self))->write(from, flags, offset);
  });
}

/// Any argument will do: the set never survives an exec, and librspreload passes on a size.
int repoll_create(int /*flags*/) {
  return enter(__func__,
               []() -> Result<int> { return process().table.add(TRY(EpollSet::open())); });
}

int repoll_ctl(int epfd, int op, int fd, epoll_event* event) {
  return enter(__func__, [&]() -> Result<> {
    if (op != EPOLL_CTL_DEL) TRY(present(event));
    auto socket = process().table.find(fd);
    if (socket && socket->as_socket() == nullptr) socket = nullptr;
    return TRY(epoll_set(epfd))
        ->control(op, fd, std::move(socket), op == EPOLL_CTL_DEL ? epoll_event{} : *event);
  });
}

int repoll_wait(int epfd, epoll_event* events, int maxevents, int timeout) {
  return enter(__func__, [&]() -> Result<int> {
    if (maxevents <= 0) return fail(EINVAL, "there is room for {} events", maxevents);
    TRY(present(events));
    return TRY(epoll_set(epfd))
        ->wait({events, static_cast<std::size_t>(maxevents)},
               timeout < 0 ? never : now() + timeout * 1ms);
  });
}

}  // extern "C"
}  // namespace verbena::rsocket
