#pragma once

#include "base/fd.h"
#include "rsocket/options.h"
#include "rsocket/rdma.h"

namespace verbena::rsocket {

/// The kernel's UDP socket that holds a datagram rsocket's port and carries its introductions.
/// An IPv4 address is always in its own family here, even on an AF_INET6 socket.
class UdpSocket {
 public:
  static Result<UdpSocket> open(int domain);

  int fd() const { return fd_.get(); }
  /// The address as this socket's family writes it.
  SocketAddress in_family(cma::Address address) const;

  Result<> bind(const SocketAddress& address);
  /// Returns the peer as the kernel took it, which is a local address for a wildcard.
  Result<cma::Address> connect(const cma::Address& address);
  Result<cma::Address> local_address() const;
  /// The address and port from which a datagram to `peer` leaves.
  Result<cma::Address> source_for(const cma::Address& peer) const;

  Result<> send(Bytes datagram, const cma::Address& to);
  /// Never blocks. Cuts `buffer` to the datagram, and returns its source.
  std::optional<cma::Address> receive(MutableBytes& buffer);

  Result<> set_option(OptionName option, Bytes value);
  Result<OptionValue> get_option(OptionName option) const;

 private:
  Fd fd_;
  int domain_ = AF_UNSPEC;
};

inline cma::Address plain_ip(const cma::Address& address) {
  return cma::Address::ip(address.host, address.port, address.scope);
}

}  // namespace verbena::rsocket
