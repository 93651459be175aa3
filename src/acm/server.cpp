#include "acm/server.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "acm/log.h"

namespace verbena::acm {
namespace {

/// One read, and so one turn before the other clients have theirs.
constexpr std::size_t read_size = 4096;
constexpr unsigned most_unanswered = 256;

}  // namespace

struct Server::Client {
  Client(Server& server, Fd socket, ClientId name)
      : id(name),
        fd(std::move(socket)),
        watch(server.loop_, fd.get(),
              [this, &server](std::uint32_t events) { server.on_ready(*this, events); }) {}

  ClientId id;
  Fd fd;
  EventLoop::Watch watch;
  /// The start of a request, and the answers that the socket has not taken.
  std::vector<std::uint8_t> partial, unsent;
  unsigned unanswered = 0;
  /// It sends no more, but may still want its answers.
  bool finished = false;
  /// The last read emptied the socket, so it need not be polled until something arrives.
  bool drained = false;
};

Server::Server(EventLoop& loop, Fd listener, RequestHandler& handler)
    : loop_(loop),
      listener_(std::move(listener)),
      handler_(handler),
      listener_watch_(loop, listener_.get(), [this](std::uint32_t) { accept_clients(); }),
      spare_(eventfd(0, EFD_CLOEXEC)) {}

Server::~Server() = default;

void Server::accept_clients() {
  for (int turn = 0; turn < 64; ++turn) {
    Fd socket{accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)};
    if (!socket && (errno == EMFILE || errno == ENFILE)) {
      if (!std::exchange(said_full_, true)) {
        log(Level::notice, "turning clients away at {}: raise the limit on open files",
            client_count_);
      }
      // Left in the backlog it would wait for ever, and keep the listener readable.
      spare_ = {};
      const bool refused = Fd{accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)}.get() >= 0;
      spare_ = Fd{eventfd(0, EFD_CLOEXEC)};
      if (refused) continue;
    }
    if (!socket) return;
    const std::size_t index = socket.get();
    clients_.resize(std::max(clients_.size(), index + 1));
    // The top bit is left to the kernel's requests.
    last_serial_ = (last_serial_ + 1) & 0x7fff'ffff;
    const ClientId id{std::uint64_t{last_serial_} << 32 | index};
    clients_[index] = std::make_unique<Client>(*this, std::move(socket), id);
    ++client_count_;
  }
}

void Server::on_ready(Client& client, std::uint32_t events) {
  if (events & EPOLLIN) read_requests(client);
  // The end of the stream came with the data, and will make no edge of its own.
  if (events & EPOLLRDHUP) client.drained = false;

  if (events & (EPOLLHUP | EPOLLERR)) return drop(client);
  flush(client);
}

void Server::read_requests(Client& client) {
  std::array<std::uint8_t, sizeof(wire::AcmMessage) + read_size> buffer;
  const std::size_t kept = client.partial.size();
  std::ranges::copy(client.partial, buffer.begin());
  const ssize_t received = recv(client.fd.get(), &buffer[kept], read_size, 0);
  client.drained = received < ssize_t{read_size};
  if (received <= 0) {
    client.finished |= received == 0 || errno != EAGAIN;
    return;
  }

  reading_ = &client;
  Bytes rest{buffer.data(), kept + received};
  while (rest.size() >= sizeof(wire::AcmHeader)) {
    wire::AcmMessage message;
    std::memcpy(&message.header, rest.data(), sizeof message.header);
    const std::size_t length = message.header.length();
    if (message.header.version != wire::acm_version || length < sizeof message.header ||
        length > sizeof message) {
      log(Level::detail, "client {} sent version {} and length {}", raw(client.id),
          message.header.version, length);
      ++client.unanswered;
      answer(client.id, message.header.answer(wire::AcmStatus::invalid), {});
      // Where its next request starts is unknown.
      client.finished = true;
      break;
    }
    if (rest.size() < length) break;
    std::memcpy(&message, rest.data(), length);
    rest = rest.subspan(length);
    ++client.unanswered;
    handler_.on_request(client.id, message);
  }
  reading_ = nullptr;
  if (!client.finished) client.partial.assign(rest.begin(), rest.end());
}

void Server::answer(ClientId id, const wire::AcmHeader& header, Bytes body) {
  const std::size_t index = static_cast<std::uint32_t>(raw(id));
  if (index >= clients_.size() || !clients_[index] || clients_[index]->id != id) return;
  Client& client = *clients_[index];
  if (client.unanswered != 0) --client.unanswered;
  for (const Bytes part : {bytes_of(header), body})
    client.unsent.insert(client.unsent.end(), part.begin(), part.end());
  if (&client != reading_) flush(client);
}

void Server::flush(Client& client) {
  bool broken = false;
  if (!client.unsent.empty()) {
    const ssize_t sent =
        send(client.fd.get(), client.unsent.data(), client.unsent.size(), MSG_NOSIGNAL);
    broken = sent < 0 && errno != EAGAIN;
    client.unsent.erase(client.unsent.begin(), client.unsent.begin() + std::max<ssize_t>(sent, 0));
  }
  // The caller may be in the middle of something, so the client is dropped on the hang-up that
  // follows.
  if (broken || (client.finished && client.unsent.empty() && client.unanswered == 0)) {
    shutdown(client.fd.get(), SHUT_RDWR);
  }
  std::uint32_t events = 0;
  if (!client.unsent.empty()) {
    events = EPOLLOUT;
  } else if (!client.finished && client.unanswered < most_unanswered) {
    events = client.drained ? EPOLLIN | EPOLLRDHUP | EPOLLET : EPOLLIN;
  }
  client.watch.wait_for(events);
}

void Server::drop(Client& client) {
  const ClientId id = client.id;
  clients_[client.fd.get()].reset();
  --client_count_;
  handler_.on_client_gone(id);
}

}  // namespace verbena::acm
