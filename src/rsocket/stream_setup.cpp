// How a stream rsocket binds, listens, accepts and connects.

#include "base/trace.h"
#include "rsocket/process.h"
#include "rsocket/stream_socket.h"

namespace verbena::rsocket {
namespace {

Result<> set_id_option(rdma_cm_id& id, int name, auto value) {
  return succeeded(rdma_set_option(&id, RDMA_OPTION_ID, name, &value, sizeof value),
                   "rdma_set_option");
}

SocketAddress wildcard_of(int domain) {
  using cma::Family;
  return {cma::Address::wildcard(domain == AF_INET    ? Family::ipv4
                                 : domain == AF_INET6 ? Family::ipv6
                                                      : Family::ib)};
}

}  // namespace

Result<std::shared_ptr<Socket>> StreamSocket::open(int domain, int type) {
  CmChannel channel = TRY(open_cm_channel());
  Connection connection{TRY(create_id(channel.get(), RDMA_PS_TCP))};
  return std::make_shared<StreamSocket>(std::move(channel), std::move(connection), domain, type,
                                        Options{.sizes = process().defaults.sizes});
}

StreamSocket::StreamSocket(CmChannel channel, Connection connection, int domain, int type,
                           Options options)
    : Socket(channel->fd, domain, type, std::move(options)),
      channel_(std::move(channel)),
      connection_(std::move(connection)) {}

Result<> StreamSocket::bind(const SocketAddress& address) {
  return locked([&]() -> Result<> {
    if (state_ != State::idle || bound_)
      return fail(EINVAL, "rsocket {} is already bound", number());
    return bind_id(address);
  });
}

Result<> StreamSocket::bind_id(const SocketAddress& address) {
  if (options().reuse_address != 0) TRY(set_id_option(id(), RDMA_OPTION_ID_REUSEADDR, 1));
  if (options().ipv6_only != 0) TRY(set_id_option(id(), RDMA_OPTION_ID_AFONLY, 1));
  TRY(succeeded(rdma_bind_addr(&id(), RawAddress{address}.get()), "rdma_bind_addr"));
  bound_ = address;
  return {};
}

Result<> StreamSocket::apply_id_options() {
  const auto type_of_service = static_cast<std::uint8_t>(options().type_of_service);
  if (type_of_service == 0) return {};
  return set_id_option(id(), RDMA_OPTION_ID_TOS, type_of_service);
}

Result<> StreamSocket::listen(int backlog) {
  return locked([&]() -> Result<> {
    if (state_ == State::idle) {
      if (!bound_) TRY(bind_id(wildcard_of(domain())));
      TRY(apply_id_options());
      TRY(process().service.watch(number(), *this));
      // The service thread takes requests at once, so the limit that counts is the Backlog's.
      TRY(succeeded(rdma_listen(&id(), 0), "rdma_listen"));
      backlog_ = std::make_unique<Backlog>();
      state_ = State::listening;
    }
    if (state_ != State::listening) return fail(EINVAL, "rsocket {} has been in use", number());
    backlog_->set_limit(backlog);
    return {};
  });
}

void StreamSocket::stop_listening() {
  backlog_.reset();
  connection_.id.reset();
  state_ = State::failed;
}

Result<std::shared_ptr<StreamSocket>> StreamSocket::accept() {
  return persist(0, &Options::receive_timeout, [&]() -> Result<std::shared_ptr<StreamSocket>> {
    if (state_ != State::listening) return fail(EINVAL, "rsocket {} is not listening", number());
    if (!backlog_->has_ready()) return fail(EAGAIN);
    CmChannel channel = TRY(open_cm_channel());
    Connection connection = TRY(backlog_->take(*channel, options().sizes));
    auto accepted = std::make_shared<StreamSocket>(std::move(channel), std::move(connection),
                                                   domain(), SOCK_STREAM, options());
    process().table.add(accepted);
    const Result<> ready = accepted->locked([&]() -> Result<> {
      TRY(accepted->become_connected());
      return process().service.watch(accepted->number(), *accepted);
    });
    if (ready) return accepted;
    process().table.remove(*accepted);
    accepted->close();
    return Failure{ready.error()};
  });
}

Result<> StreamSocket::connect(const SocketAddress& address) {
  const bool blocking = may_block(0);
  Duration timeout{};
  TRY(locked([&]() -> Result<> {
    timeout = options().send_timeout;
    if (state_ == State::connecting) return blocking ? Result<>{} : fail(EALREADY);
    // Asking again is one way to learn how an attempt that did not block has ended.
    if (state_ == State::connected && outcome_unreported_) return {};
    if (state_ == State::connected || state_ == State::listening)
      return fail(EISCONN, "rsocket {} is connected or listening", number());
    if (auto error = take_error()) return Failure{std::move(*error)};
    TRY(start_connecting(address));
    outcome_unreported_ = true;
    return blocking ? Result<>{} : fail(EINPROGRESS);
  }));
  Result<> outcome = wait_for(timeout, [&]() -> Result<> {
    TRY(connected_stream());
    outcome_unreported_ = false;
    return {};
  });
  if (!outcome && outcome.error().code == EAGAIN) return fail(EINPROGRESS);
  return outcome;
}

Result<> StreamSocket::start_connecting(const SocketAddress& address) {
  if (state_ == State::failed) {
    connection_.id = TRY(create_id(channel_.get(), RDMA_PS_TCP));
    if (bound_) TRY(bind_id(*bound_));
    state_ = State::idle;
  }
  TRY(apply_id_options());
  TRY(succeeded(rdma_resolve_addr(&id(), nullptr, RawAddress{address}.get(), resolve_timeout_ms),
                "rdma_resolve_addr"));
  state_ = State::connecting;
  // Resolution is often over already, and then the request leaves without a change of thread.
  handle_events();
  return process().service.watch(number(), *this);
}

void StreamSocket::handle_events() {
  while (const auto event = next_event(*channel_)) {
    if (state_ == State::listening) {
      const bool had_ready = backlog_->has_ready();
      backlog_->handle(*event, options().sizes);
      if (!had_ready && !backlog_->has_ready()) continue;
    } else if (state_ == State::connecting) {
      if (Result<> step = continue_connecting(*event); !step) {
        VERBENA_TRACE(trace::Topic::connection_failure, "rsocket {} cannot connect: {}", number(),
                      step.error().why);
        connect_error_ = std::move(step.error());
        connection_.stream.reset();
        connection_.id.reset();
        state_ = State::failed;
      }
    } else if (state_ == State::connected && (event->type == RDMA_CM_EVENT_DISCONNECTED ||
                                              event->type == RDMA_CM_EVENT_DEVICE_REMOVAL)) {
      connection_.stream->disconnected();
    }
    changed();
  }
}

Result<> StreamSocket::continue_connecting(const CmEvent& event) {
  OptionValue& route = options().route;
  switch (event.type) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
      if (route.empty())
        return succeeded(rdma_resolve_route(&id(), resolve_timeout_ms), "rdma_resolve_route");
      return succeeded(
          rdma_set_option(&id(), RDMA_OPTION_IB, RDMA_OPTION_IB_PATH, route.data(), route.size()),
          "setting the path given as RDMA_ROUTE");
    case RDMA_CM_EVENT_ROUTE_RESOLVED: return request_connection();
    case RDMA_CM_EVENT_ESTABLISHED:
      TRY(connection_.stream->start(event.hello));
      return become_connected();
    case RDMA_CM_EVENT_ADDR_CHANGE: return {};
    case RDMA_CM_EVENT_REJECTED:
      return fail(ECONNREFUSED, "the connection was rejected with status {}", event.status);
    default:
      return fail(event.status < 0 ? -event.status : ECONNABORTED, "connecting ended with {}",
                  rdma_event_str(event.type));
  }
}

Result<> StreamSocket::request_connection() {
  connection_.stream = TRY(Stream::create(id(), options().sizes));
  constexpr std::size_t header = wire::rsocket::ib_hello_offset;
  std::array<std::uint8_t, header + wire::size_of<Hello>> data{};
  wire::encode_at(connection_.stream->hello(), &data[header]);
  const bool with_header = rdma_get_local_addr(&id())->sa_family == AF_IB;
  rdma_conn_param parameters = connection_parameters(Bytes{data}.subspan(with_header ? 0 : header));
  // An iWARP device may announce that it is ready with a read.
  parameters.initiator_depth = id().verbs->device->transport_type == IBV_TRANSPORT_IWARP ? 1 : 0;
  return succeeded(rdma_connect(&id(), &parameters), "rdma_connect");
}

Result<> StreamSocket::become_connected() {
  state_ = State::connected;
  options().sizes = connection_.stream->sizes();
  return schedule_probes();
}

Result<SocketAddress> StreamSocket::local_address() {
  return locked([&]() -> Result<SocketAddress> {
    if (!connection_.id || rdma_get_local_addr(&id())->sa_family == AF_UNSPEC)
      return bound_.value_or(wildcard_of(domain()));
    return SocketAddress::from(*rdma_get_local_addr(&id()));
  });
}

Result<SocketAddress> StreamSocket::peer_address() {
  return locked([&]() -> Result<SocketAddress> {
    if (state_ != State::connected) return fail(ENOTCONN, "rsocket {} is not connected", number());
    return SocketAddress::from(*rdma_get_peer_addr(&id()));
  });
}

}  // namespace verbena::rsocket
