#include "node/watcher_line.h"

#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>

#include "base/clock.h"
#include "base/settings.h"
#include "node/names.h"
#include "node/socket.h"

namespace verbena::node {

namespace {

/// A note with the longest packet that any MTU allows.
constexpr std::size_t longest_note = sizeof(Note) + 4096 + 64;
constexpr Duration watcher_patience = 20s;
/// A watcher that is just leaving holds the port for a moment.
constexpr Duration port_patience = 200ms;
constexpr Duration leave_patience = 250ms;

/// Waits without being a cancellation point. False if the time ran out.
bool wait_readable(int descriptor, Duration limit) {
  pollfd wanted{descriptor, POLLIN, 0};
  timespec time{limit / 1s, (limit % 1s).count()};
  return syscall(SYS_ppoll, &wanted, 1, &time, nullptr, 0) != 0;
}

/// Returns once the watcher listens, or has found that another one does.
Result<> start_watcher(std::string_view folder) {
  std::string path = fmt::format("{}/{}", folder, watcher_program);
  std::string node = fmt::format("{}={}", Setting::node.name, setting(Setting::node).value_or(""));
  const std::array<char*, 2> arguments{path.data(), nullptr}, environment{node.data(), nullptr};
  pid_t starter = 0;
  const int error =
      posix_spawn(&starter, path.c_str(), nullptr, nullptr, arguments.data(), environment.data());
  if (error != 0) return fail_setup(error, "cannot start {}: {}", path, std::strerror(error));
  int status = 0;
  while (syscall(SYS_wait4, starter, &status, 0, nullptr) < 0 && errno == EINTR) continue;
  if (status != 0) return fail_setup(EIO, "{} failed to start", path);
  return {};
}

}  // namespace

std::string watcher_socket_name() { return Names{setting(Setting::node).value_or("")}.watcher(); }

wire::Mad mad_in(const WatcherLine::Incoming& incoming) {
  wire::Mad mad{};
  std::memcpy(mad.data(), incoming.tail.data(), std::min(mad.size(), incoming.tail.size()));
  return mad;
}

Error refusal_in(const WatcherLine::Incoming& incoming) {
  return {incoming.note.error, {incoming.tail.begin(), incoming.tail.end()}, true};
}

WatcherLine::WatcherLine(Fd socket) : socket_(std::move(socket)) {
  const int room = 4 << 20;
  setsockopt(socket_.get(), SOL_SOCKET, SO_SNDBUF, &room, sizeof room);
}

Result<> WatcherLine::send(const Note& note, Bytes tail, int descriptor) const {
  std::array<std::uint8_t, longest_note> message;
  if (sizeof note + tail.size() > message.size()) return fail(EMSGSIZE);
  std::memcpy(message.data(), &note, sizeof note);
  std::ranges::copy(tail, message.begin() + sizeof note);
  return send_message(socket_.get(), Bytes{message}.first(sizeof note + tail.size()), descriptor);
}

Result<WatcherLine::Incoming> WatcherLine::receive() {
  buffer_.resize(longest_note);
  Received received = TRY(receive_message(socket_.get(), buffer_));
  Incoming incoming{.descriptor = std::move(received.descriptor)};
  std::memcpy(static_cast<void*>(&incoming.note), buffer_.data(), sizeof(Note));
  if (received.size < sizeof(Note) || incoming.note.version != Note::current_version) {
    return fail_setup(EPROTO,
                      "another version of verbena uses the network here; end its programs first");
  }
  incoming.tail = Bytes{buffer_}.first(received.size).subspan(sizeof(Note));
  return incoming;
}

Result<WatcherLine::Incoming> WatcherLine::await() {
  for (;;) {
    if (!wait_readable(socket_.get(), watcher_patience))
      return fail_setup(ETIMEDOUT, "{} does not answer; is it stopped?", watcher_program);
    Result<Incoming> incoming = receive();
    // A packet that comes this early is lost, like one that came before the port was open.
    if (incoming ? incoming->note.kind < Note::Kind::packet : incoming.error().code != EAGAIN)
      return incoming;
  }
}

void WatcherLine::take_leave(Member member) {
  Result<Fd> socket = connect_to(watcher_socket_name());
  if (!socket) return;
  const WatcherLine line{std::move(*socket)};
  if (line.send({.kind = Note::Kind::leave, .member = member}))
    wait_readable(line.descriptor(), leave_patience);
}

Result<WatcherLine::Attachment> WatcherLine::attach(std::string_view folder,
                                                    const Greeting& greeting,
                                                    const net::Interfaces& interfaces) {
  const std::string name = watcher_socket_name();
  const auto attempt = [&]() -> Result<Attachment> {
    Result<Fd> socket = connect_to(name);
    if (!socket && socket.error().code == ECONNREFUSED) {
      TRY(start_watcher(folder));
      socket = connect_to(name);
    }
    Attachment attachment{WatcherLine{TRY(socket)}};
    TRY(attachment.line.send(greeting.note, {}, greeting.descriptor));
    for (const net::LocalAddress& address : interfaces.addresses()) {
      if (!address.exposed) continue;
      TRY(attachment.line.send({.kind = Note::Kind::open_port, .address = address}));
      Incoming answer = TRY(attachment.line.await());
      if (answer.note.kind == Note::Kind::port_opened) {
        attachment.ports.push_back({address, std::move(answer.descriptor)});
      } else if (answer.note.error != EADDRNOTAVAIL) {  // That one has just been removed.
        return Failure{refusal_in(answer)};
      }
    }
    return attachment;
  };
  for (const Time start = now();; wait_readable(-1, 10ms)) {
    Result<Attachment> attachment = attempt();
    if (attachment) return attachment;
    const int code = attachment.error().code;
    const bool watcher_left = code == EPIPE || code == ECONNREFUSED || code == EAGAIN;
    if (watcher_left && now() - start > watcher_patience)
      return fail_setup(EIO, "{} keeps ending as soon as it has started", watcher_program);
    if (!watcher_left && (code != EADDRINUSE || now() - start > port_patience)) {
      attachment.error().ours = true;
      return attachment;
    }
  }
}

}  // namespace verbena::node
