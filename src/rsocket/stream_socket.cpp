// A stream rsocket's transfers and state. stream_setup.cpp makes its connections.

#include "rsocket/stream_socket.h"

#include <netinet/tcp.h>
#include <rdma/rsocket.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "rsocket/process.h"

namespace verbena::rsocket {
namespace {

ibv_path_data path_data_of(const ibv_sa_path_rec& path) {
  constexpr std::uint8_t exactly = 2 << 6;
  return {.flags = IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_PRIMARY | IBV_PATH_FLAG_BIDIRECTIONAL,
          .path = {.dgid = path.dgid,
                   .sgid = path.sgid,
                   .dlid = path.dlid,
                   .slid = path.slid,
                   .flowlabel_hoplimit = htobe32(be32toh(path.flow_label) << 8 | path.hop_limit),
                   .tclass = path.traffic_class,
                   .reversible_numpath = static_cast<std::uint8_t>(path.reversible << 7 | 1),
                   .pkey = path.pkey,
                   .qosclass_sl = htobe16(path.sl),
                   .mtu = static_cast<std::uint8_t>(exactly | path.mtu),
                   .rate = static_cast<std::uint8_t>(exactly | path.rate),
                   .packetlifetime = static_cast<std::uint8_t>(exactly | path.packet_life_time)}};
}

}  // namespace

Result<Stream*> StreamSocket::connected_stream() {
  if (state_ == State::connected) [[likely]]
    return connection_.stream.get();
  if (state_ == State::connecting) return fail(EAGAIN);
  if (auto error = take_error()) return Failure{std::move(*error)};
  return fail(ENOTCONN, "rsocket {} is not connected", number());
}

std::optional<Error> StreamSocket::take_error() {
  if (state_ == State::connected) return connection_.stream->take_error();
  return std::exchange(connect_error_, std::nullopt);
}

Result<std::size_t> StreamSocket::send(Cursor& from, int flags, const SocketAddress* to) {
  if (to != nullptr) return fail(EISCONN, "a stream takes no destination address");
  return write(from, flags, std::nullopt);
}

Result<std::size_t> StreamSocket::write(Cursor& from, int flags,
                                        std::optional<std::uint64_t> offset) {
  std::size_t done = 0;
  do {
    const auto some = persist(flags, &Options::send_timeout, [&]() -> Result<std::size_t> {
      Stream& stream = *TRY(connected_stream());
      const auto place = offset ? std::optional{*offset + done} : std::nullopt;
      std::size_t size = TRY(stream.write(from, place));
      if (size != 0 || from.left() == 0) return size;
      refresh();
      size = TRY(stream.write(from, place));
      if (size == 0) return fail(EAGAIN);
      return size;
    });
    if (!some) return done != 0 ? done : some;
    done += *some;
  } while (from.left() != 0);
  return done;
}

Result<Received> StreamSocket::receive(Cursor& into, int flags) {
  const bool peek = (flags & MSG_PEEK) != 0, wants_all = (flags & MSG_WAITALL) != 0;
  std::size_t done = 0;
  for (;;) {
    const auto some = persist(flags, &Options::receive_timeout, [&]() -> Result<std::size_t> {
      Stream& stream = *TRY(connected_stream());
      if (stream.readable() < into.left()) refresh();
      // While nothing is consumed, only half of the buffer is sure to fill.
      const std::size_t least = peek && wants_all && may_block(flags) && !stream.at_end()
                                    ? stream.sizes().receive_buffer / 2
                                    : 1;
      if (stream.readable() >= std::min(least, into.left())) return stream.read(into, peek);
      if (!stream.at_end()) return fail(EAGAIN);
      if (auto error = done == 0 ? stream.take_error() : std::nullopt)
        return Failure{std::move(*error)};
      return 0;
    });
    if (!some && done == 0) return Failure{some.error()};
    done += some.value_or(0);
    if (some.value_or(0) == 0 || into.left() == 0 || peek || !wants_all)
      return Received{done, done};
  }
}

Result<> StreamSocket::map(MutableBytes buffer, std::optional<std::uint64_t> offset) {
  return locked([&]() -> Result<> { return TRY(connected_stream())->map(buffer, offset); });
}

Result<> StreamSocket::unmap(MutableBytes buffer) {
  return locked([&]() -> Result<> { return TRY(connected_stream())->unmap(buffer); });
}

Result<> StreamSocket::shut_down(bool reading, bool writing) {
  TRY(locked([&]() -> Result<> {
    if (state_ == State::listening) {
      // This is how a program ends an accept that another thread is blocked in.
      if (reading) stop_listening();
    } else if (state_ == State::connected) {
      connection_.stream->shut_down(reading, writing);
    } else {
      return fail(ENOTCONN, "rsocket {} is not connected", number());
    }
    changed();
    return {};
  }));
  if (writing && may_block(0)) linger_until(now() + longest_linger, [this] { return settled(); });
  return {};
}

bool StreamSocket::settled() const {
  return state_ != State::connected || connection_.stream->settled();
}

void StreamSocket::finish(Ending why, Time limit) {
  std::ignore = locked([&]() -> Result<> {
    if (state_ == State::connected) connection_.stream->shut_down(why == Ending::close, true);
    const linger& asked = options().lingering;
    const bool limited = asked.l_onoff != 0 && asked.l_linger >= 0;
    limit = std::min(limit, now() + (limited ? asked.l_linger * 1s : longest_linger));
    return {};
  });
  linger_until(limit, [this] { return settled(); });
}

bool StreamSocket::advance() { return state_ == State::connected && connection_.stream->advance(); }

int StreamSocket::request_signal() {
  return state_ == State::connected ? connection_.stream->request_signal() : -1;
}

short StreamSocket::events() {
  constexpr short readable = POLLIN | POLLRDNORM, writable = POLLOUT | POLLWRNORM;
  switch (state_) {
    case State::connected: return connection_.stream->events();
    case State::listening: return backlog_->has_ready() ? readable : 0;
    case State::failed: return readable | writable | POLLHUP | (connect_error_ ? POLLERR : 0);
    default: return 0;
  }
}

void StreamSocket::serve() {
  std::ignore = locked([&]() -> Result<> {
    handle_events();
    if (std::uint64_t ticks = 0;
        probe_timer_ && ::read(probe_timer_.get(), &ticks, sizeof ticks) > 0) {
      refresh();
      connection_.stream->probe();
    }
    return {};
  });
}

Result<> StreamSocket::schedule_probes() {
  if (state_ != State::connected || (options().keep_alive == 0 && !probe_timer_)) return {};
  if (!probe_timer_) {
    probe_timer_ = TRY(
        Fd::from(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK), "timerfd_create"));
  }
  const timespec period{options().keep_alive != 0 ? options().keep_idle_seconds : 0, 0};
  const itimerspec schedule{period, period};
  TRY(succeeded(timerfd_settime(probe_timer_.get(), 0, &schedule, nullptr), "timerfd_settime"));
  return process().service.watch(probe_timer_.get(), *this);
}

void StreamSocket::release() {
  process().service.forget(number());
  if (probe_timer_) process().service.forget(probe_timer_.get());
  probe_timer_ = {};
  if (state_ == State::connected) connection_.stream->hang_up();
  backlog_.reset();
  connection_.stream.reset();
  connection_.id.reset();
  channel_.reset();
}

bool StreamSocket::sizes_fixed() const {
  return state_ == State::connecting || state_ == State::connected;
}

Result<> StreamSocket::apply_option(OptionName option, Bytes /*value*/, Result<> stored) {
  TRY(std::move(stored));
  if (option == OptionName{SOL_SOCKET, SO_KEEPALIVE} ||
      option == OptionName{IPPROTO_TCP, TCP_KEEPIDLE})
    return schedule_probes();
  return {};
}

Result<OptionValue> StreamSocket::report_option(OptionName option, Result<OptionValue> stored) {
  const ibv_sa_path_rec* path =
      state_ == State::connected && id().route.num_paths > 0 ? id().route.path_rec : nullptr;
  const std::uint32_t mtu = path != nullptr ? 128U << path->mtu : 2048;
  if (option == OptionName{SOL_SOCKET, SO_ERROR}) {
    refresh();
    return option_value(take_error().value_or(Error{}).code);
  }
  if (option == OptionName{SOL_SOCKET, SO_ACCEPTCONN})
    return option_value<int>(state_ == State::listening);
  if (option == OptionName{IPPROTO_TCP, TCP_MAXSEG}) return option_value(mtu);
  if (option == OptionName{IPPROTO_TCP, TCP_CONGESTION}) return option_value("rdma");
  if (option == OptionName{IPPROTO_TCP, TCP_INFO}) {
    tcp_info info{.tcpi_state = TCP_CLOSE, .tcpi_snd_mss = mtu, .tcpi_pmtu = mtu};
    info.tcpi_snd_cwnd = options().sizes.send_queue;
    if (state_ == State::listening) info.tcpi_state = TCP_LISTEN;
    if (state_ == State::connecting) info.tcpi_state = TCP_SYN_SENT;
    if (state_ == State::connected)
      info.tcpi_state = connection_.stream->at_end() ? TCP_CLOSE_WAIT : TCP_ESTABLISHED;
    return option_value(info);
  }
  if (option == OptionName{SOL_RDMA, RDMA_ROUTE} && path != nullptr)
    return option_value(path_data_of(*path));
  return stored;
}

}  // namespace verbena::rsocket
