#include "rsocket/datagram_socket.h"

#include <rdma/rsocket.h>
#include <sys/epoll.h>

#include "base/clock.h"
#include "base/trace.h"
#include "rsocket/process.h"

namespace verbena::rsocket {
namespace {

/// A peer that restarts has a new QP, and learns of us only through UDP. So while we send, we
/// introduce ourselves again this often. A route that was not found is also sought again.
constexpr Duration reminder_interval = 1s;

/// Beyond this many peers, all are forgotten and those still active are introduced again.
constexpr std::size_t most_peers = 16384;

/// The service thread reads no more than this before it turns to other sockets.
constexpr int introductions_per_turn = 64;

using UdpDatagram = std::array<std::uint8_t, wire::rsocket::datagram_size + 32>;

}  // namespace

Result<std::shared_ptr<Socket>> DatagramSocket::open(int domain, int type) {
  if (domain == AF_IB) return fail(EAFNOSUPPORT, "datagram rsockets need IP addresses");
  CmChannel channel = TRY(open_cm_channel());
  UdpSocket udp = TRY(UdpSocket::open(domain));
  Fd signals = TRY(Fd::from(epoll_create1(EPOLL_CLOEXEC), "epoll_create1"));
  return std::make_shared<DatagramSocket>(std::move(udp), std::move(channel), std::move(signals),
                                          domain, type);
}

DatagramSocket::DatagramSocket(UdpSocket udp, CmChannel channel, Fd signals, int domain, int type)
    : Socket(udp.fd(), domain, type, {.sizes = process().defaults.sizes}),
      udp_(std::move(udp)),
      channel_(std::move(channel)),
      signals_(std::move(signals)) {}

Result<> DatagramSocket::start_serving() {
  if (serving_) return {};
  if (const cma::Address local = TRY(udp_.local_address()); local.port == 0)
    TRY(udp_.bind(udp_.in_family(local)));
  TRY(process().service.watch(udp_.fd(), *this));
  TRY(process().service.watch(channel_->fd, *this));
  serving_ = true;
  return {};
}

Result<> DatagramSocket::bind(const SocketAddress& address) {
  return locked([&]() -> Result<> {
    TRY(udp_.bind(address));
    return start_serving();
  });
}

Result<> DatagramSocket::connect(const SocketAddress& address) {
  return locked([&]() -> Result<> {
    connected_to_ = TRY(udp_.connect(plain_ip(address)));
    TRY(peer_at(*connected_to_));
    return {};
  });
}

Result<> DatagramSocket::shut_down(bool reading, bool writing) {
  return locked([&]() -> Result<> {
    read_shut_ |= reading;
    write_shut_ |= writing;
    changed();
    // As in Linux, it takes effect either way.
    if (!connected_to_) return fail(ENOTCONN, "rsocket {} is not connected", number());
    return {};
  });
}

Result<DatagramPort*> DatagramSocket::port_at(const cma::Address& address) {
  for (const auto& port : ports_) {
    if (port->address() == address) return port.get();
  }
  auto port = TRY(DatagramPort::create(address, options().sizes));
  epoll_event readable{.events = EPOLLIN};
  TRY(succeeded(epoll_ctl(signals_.get(), EPOLL_CTL_ADD, port->queues().signal(), &readable),
                "epoll_ctl"));
  // A thread may be asleep already, having armed only the other ports.
  port->queues().arm();
  return ports_.emplace_back(std::move(port)).get();
}

Result<DatagramSocket::Peer*> DatagramSocket::peer_at(const cma::Address& address) {
  if (const auto found = peers_.find(address); found != peers_.end()) return &found->second;
  if (address.port == 0) return fail(EINVAL, "a datagram cannot go to port 0");
  if (peers_.size() >= most_peers) {
    refresh();
    if (all_ports(&DatagramPort::settled)) peers_.clear();
  }
  TRY(start_serving());
  DatagramPort* const port = TRY(port_at(TRY(udp_.source_for(address))));
  return &peers_.emplace(address, Peer{address, port}).first->second;
}

bool DatagramSocket::all_ports(bool (DatagramPort::*test)() const) const {
  return std::ranges::all_of(ports_, test);
}

Result<std::size_t> DatagramSocket::send(Cursor& from, int flags, const SocketAddress* to) {
  const std::size_t size = from.left();
  return persist(flags, &Options::send_timeout, [&]() -> Result<std::size_t> {
    if (write_shut_) return fail(EPIPE, "the socket was shut down for writing");
    if (to == nullptr && !connected_to_)
      return fail(EDESTADDRREQ, "rsocket {} is not connected", number());
    Peer& peer = *TRY(peer_at(to != nullptr ? plain_ip(*to) : *connected_to_));
    if (const std::size_t most = largest_payload(peer.port->address().host); size > most)
      return fail(EMSGSIZE, "a datagram holds at most {} bytes, not {}", most, size);
    if (!peer.route || !peer.port->carries(size)) {
      TRY(introduce(peer, &from));
      return size;
    }
    if (!peer.port->has_room()) refresh();
    if (!peer.port->has_room()) return fail(EAGAIN);
    TRY(peer.port->send(*peer.route, *peer.qpn, from));
    if (now() >= peer.next_introduction) std::ignore = introduce(peer, nullptr);
    return size;
  });
}

Result<> DatagramSocket::introduce(Peer& peer, Cursor* payload) {
  UdpDatagram datagram;
  const auto kind = payload != nullptr ? Introduction::Kind::with_data : Introduction::Kind::alone;
  const std::size_t header =
      write_introduction(kind, peer.port->qpn(), peer.port->address().host, datagram);
  const std::size_t size = payload != nullptr ? payload->left() : 0;
  if (payload != nullptr) payload->gather(MutableBytes{datagram}.subspan(header, size));
  peer.next_introduction = now() + reminder_interval;
  return udp_.send(Bytes{datagram}.first(header + size), peer.address);
}

Result<> DatagramSocket::introduced(const cma::Address& source, Bytes datagram) {
  const auto header = take_introduction(datagram);
  if (!header) return fail(EPROTO, "it is not an rsocket");
  Peer& peer = *TRY(peer_at(source));
  const bool with_data = header->kind == Introduction::Kind::with_data;
  // What came by the QP before this is read before it.
  refresh();
  if (with_data && arrivals_.size() < options().sizes.receive_queue) {
    Arrival& arrival = arrivals_.emplace_back(source);
    arrival.copy.assign(datagram.begin(), datagram.end());
    arrival.payload = arrival.copy;
    changed();
  }
  const bool news = std::exchange(peer.qpn, header->qpn) != header->qpn;
  if (with_data || news) TRY(introduce(peer, nullptr));
  if (peer.route || peer.resolver || now() < peer.next_resolution) return {};
  return start_resolving(peer);
}

Result<> DatagramSocket::start_resolving(Peer& peer) {
  peer.next_resolution = now() + reminder_interval;
  CmId id = TRY(create_id(channel_.get(), RDMA_PS_UDP, &peer));
  SocketAddress source{peer.port->address()};
  source.port = 0;
  TRY(succeeded(rdma_resolve_addr(id.get(), RawAddress{source}.get(),
                                  RawAddress{{peer.address}}.get(), resolve_timeout_ms),
                "rdma_resolve_addr"));
  peer.resolver = std::move(id);
  return {};
}

Result<> DatagramSocket::continue_resolving(Peer& peer, const CmEvent& event) {
  CmId id = std::move(peer.resolver);
  if (event.type == RDMA_CM_EVENT_ADDR_RESOLVED) {
    TRY(succeeded(rdma_resolve_route(id.get(), resolve_timeout_ms), "rdma_resolve_route"));
    peer.resolver = std::move(id);
  } else if (event.type == RDMA_CM_EVENT_ROUTE_RESOLVED) {
    peer.route = TRY(peer.port->handle_for(*id));
    VERBENA_TRACE(trace::Topic::connection, "rsocket datagrams to {} now go to QP {:#x}",
                  to_string(peer.address), raw(*peer.qpn));
  } else {
    return fail(EHOSTUNREACH, "{} with status {}", rdma_event_str(event.type), event.status);
  }
  return {};
}

void DatagramSocket::serve() {
  std::ignore = locked([&]() -> Result<> {
    for (int i = 0; i < introductions_per_turn; ++i) {
      UdpDatagram buffer;
      MutableBytes datagram = buffer;
      const auto source = udp_.receive(datagram);
      if (!source) break;
      if (const Result<> taken = introduced(*source, datagram); !taken) {
        VERBENA_TRACE(trace::Topic::connection, "a UDP datagram from {} sets up no route: {}",
                      to_string(*source), taken.error().why);
      }
    }
    while (const auto event = next_event(*channel_)) {
      Peer& peer = *static_cast<Peer*>(event->id->context);
      if (const Result<> step = continue_resolving(peer, *event); !step) {
        VERBENA_TRACE(trace::Topic::connection, "rsocket datagrams to {} stay on UDP: {}",
                      to_string(peer.address), step.error().why);
      }
    }
    return {};
  });
}

Result<Received> DatagramSocket::receive(Cursor& into, int flags) {
  return persist(flags, &Options::receive_timeout, [&]() -> Result<Received> {
    if (arrivals_.empty()) refresh();
    if (arrivals_.empty()) return read_shut_ ? Result<Received>{} : fail(EAGAIN);
    const Arrival& first = arrivals_.front();
    const Received received{into.scatter(first.payload), first.payload.size(),
                            udp_.in_family(first.source)};
    if ((flags & MSG_PEEK) == 0) {
      if (first.port != nullptr) std::ignore = first.port->repost(first.slot);
      arrivals_.pop_front();
    }
    return received;
  });
}

bool DatagramSocket::advance() {
  bool any = false;
  for (const auto& port : ports_) {
    any |= port->advance([&](std::uint32_t slot, const cma::Address& source, Bytes payload) {
      if (connected_to_ && *connected_to_ != source) {
        std::ignore = port->repost(slot);
      } else {
        arrivals_.push_back({source, payload, port.get(), slot});
      }
    });
  }
  return any;
}

short DatagramSocket::events() {
  short events = 0;
  if (!arrivals_.empty() || read_shut_) events |= POLLIN | POLLRDNORM;
  if (all_ports(&DatagramPort::has_room)) events |= POLLOUT | POLLWRNORM;
  if (read_shut_) events |= POLLRDHUP | (write_shut_ ? POLLHUP : 0);
  return events;
}

int DatagramSocket::request_signal() {
  for (const auto& port : ports_) port->queues().arm();
  return signals_.get();
}

void DatagramSocket::finish(Ending /*why*/, Time limit) {
  linger_until(std::min(limit, now() + 1s), [this] { return all_ports(&DatagramPort::settled); });
}

void DatagramSocket::release() {
  process().service.forget(udp_.fd());
  process().service.forget(channel_->fd);
  arrivals_.clear();
  peers_.clear();
  ports_.clear();
  signals_ = {};
  channel_.reset();
  udp_ = {};
}

Result<SocketAddress> DatagramSocket::local_address() {
  return locked(
      [&]() -> Result<SocketAddress> { return udp_.in_family(TRY(udp_.local_address())); });
}

Result<SocketAddress> DatagramSocket::peer_address() {
  return locked([&]() -> Result<SocketAddress> {
    if (!connected_to_) return fail(ENOTCONN, "rsocket {} is not connected", number());
    return udp_.in_family(*connected_to_);
  });
}

Result<> DatagramSocket::apply_option(OptionName option, Bytes value, Result<> stored) {
  return option.level == SOL_RDMA ? std::move(stored) : udp_.set_option(option, value);
}

Result<OptionValue> DatagramSocket::report_option(OptionName option, Result<OptionValue> stored) {
  return stored || option.level == SOL_RDMA ? std::move(stored) : udp_.get_option(option);
}

}  // namespace verbena::rsocket
