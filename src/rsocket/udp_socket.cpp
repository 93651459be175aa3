#include "rsocket/udp_socket.h"

#include <sys/syscall.h>
#include <unistd.h>

namespace verbena::rsocket {
namespace {

Result<cma::Address> name_of(int fd, decltype(getsockname) ask, std::string_view call) {
  RawAddress address;
  socklen_t length = sizeof address;
  TRY(succeeded(ask(fd, address.get(), &length), call));
  return plain_ip(TRY(SocketAddress::from(*address.get())));
}

}  // namespace

Result<UdpSocket> UdpSocket::open(int domain) {
  UdpSocket udp;
  // Not through libc: librspreload would turn this socket into one more rsocket.
  udp.fd_ = TRY(Fd::from(syscall(SYS_socket, domain, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
                         "socket"));
  udp.domain_ = domain;
  return udp;
}

SocketAddress UdpSocket::in_family(cma::Address address) const {
  if (domain_ == AF_INET6) address.family = cma::Family::ipv6;
  return {address};
}

Result<> UdpSocket::bind(const SocketAddress& address) {
  RawAddress raw{address};
  return succeeded(::bind(fd(), raw.get(), raw.length()), "bind");
}

Result<cma::Address> UdpSocket::connect(const cma::Address& address) {
  RawAddress raw{in_family(address)};
  TRY(succeeded(::connect(fd(), raw.get(), raw.length()), "connect"));
  return name_of(fd(), getpeername, "getpeername");
}

Result<cma::Address> UdpSocket::local_address() const {
  return name_of(fd(), getsockname, "getsockname");
}

Result<cma::Address> UdpSocket::source_for(const cma::Address& peer) const {
  const cma::Address bound = TRY(local_address());
  if (!bound.is_wildcard()) return bound;
  UdpSocket probe = TRY(open(domain_));
  TRY(probe.connect(peer));
  cma::Address source = TRY(probe.local_address());
  source.port = bound.port;
  return source;
}

Result<> UdpSocket::send(Bytes datagram, const cma::Address& to) {
  RawAddress raw{in_family(to)};
  // A full buffer, or word that an earlier datagram found no socket, is a loss like any other.
  if (sendto(fd(), datagram.data(), datagram.size(), 0, raw.get(), raw.length()) < 0 &&
      errno != EAGAIN && errno != ECONNREFUSED)
    return fail_errno("sendto");
  return {};
}

std::optional<cma::Address> UdpSocket::receive(MutableBytes& buffer) {
  RawAddress raw;
  socklen_t length = sizeof raw;
  const ssize_t size = recvfrom(fd(), buffer.data(), buffer.size(), 0, raw.get(), &length);
  if (size < 0) return std::nullopt;
  buffer = buffer.first(size);
  return plain_ip(SocketAddress::from(*raw.get()).value_or(SocketAddress{}));
}

Result<> UdpSocket::set_option(OptionName option, Bytes value) {
  return succeeded(setsockopt(fd(), option.level, option.name, value.data(), value.size()),
                   "setsockopt");
}

Result<OptionValue> UdpSocket::get_option(OptionName option) const {
  OptionValue value(256);
  socklen_t length = value.size();
  TRY(succeeded(getsockopt(fd(), option.level, option.name, value.data(), &length), "getsockopt"));
  value.resize(length);
  return value;
}

}  // namespace verbena::rsocket
