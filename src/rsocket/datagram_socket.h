#pragma once

#include <deque>
#include <unordered_map>

#include "rsocket/datagram_port.h"
#include "rsocket/socket.h"
#include "rsocket/udp_socket.h"

namespace verbena::rsocket {

/// A SOCK_DGRAM rsocket. Datagrams to a new peer go by UDP, under a header that names our QP. Once
/// the peer has named its own and the route is known, they go between the QPs.
class DatagramSocket final : public Socket {
 public:
  static Result<std::shared_ptr<Socket>> open(int domain, int type);

  DatagramSocket(UdpSocket udp, CmChannel channel, Fd signals, int domain, int type);

  Result<> bind(const SocketAddress& address) override;
  Result<> connect(const SocketAddress& address) override;
  Result<> shut_down(bool reading, bool writing) override;
  Result<std::size_t> send(Cursor& from, int flags, const SocketAddress* to) override;
  Result<Received> receive(Cursor& into, int flags) override;
  Result<SocketAddress> local_address() override;
  Result<SocketAddress> peer_address() override;

  void serve() override;
  void finish(Ending why, Time limit) override;

 private:
  struct Peer {
    cma::Address address;
    DatagramPort* port = nullptr;
    std::optional<Qpn> qpn;
    AddressHandle route;
    /// While the route is being found.
    CmId resolver;
    Time next_resolution, next_introduction;
  };
  struct AddressHash {
    std::size_t operator()(const cma::Address& address) const {
      return hash_value(address.host) * 31 + address.port;
    }
  };
  /// A datagram that waits to be read: in a slot of a port, or else in `copy`.
  struct Arrival {
    cma::Address source;
    Bytes payload;
    DatagramPort* port = nullptr;
    std::uint32_t slot = 0;
    std::vector<std::uint8_t> copy;
  };

  bool advance() override;
  short events() override;
  int request_signal() override;
  void release() override;
  bool sizes_fixed() const override { return !ports_.empty(); }
  Result<> apply_option(OptionName option, Bytes value, Result<> stored) override;
  Result<OptionValue> report_option(OptionName option, Result<OptionValue> stored) override;

  Result<> start_serving();
  Result<Peer*> peer_at(const cma::Address& address);
  Result<DatagramPort*> port_at(const cma::Address& address);
  bool all_ports(bool (DatagramPort::*test)() const) const;
  Result<> introduce(Peer& peer, Cursor* payload);
  Result<> introduced(const cma::Address& source, Bytes datagram);
  Result<> start_resolving(Peer& peer);
  static Result<> continue_resolving(Peer& peer, const CmEvent& event);

  UdpSocket udp_;
  CmChannel channel_;
  /// An epoll set of the ports' completion channels.
  Fd signals_;
  std::vector<std::unique_ptr<DatagramPort>> ports_;
  std::unordered_map<cma::Address, Peer, AddressHash> peers_;
  std::optional<cma::Address> connected_to_;
  std::deque<Arrival> arrivals_;
  bool serving_ = false, read_shut_ = false, write_shut_ = false;
};

}  // namespace verbena::rsocket
