#pragma once

#include <memory>

#include "acm/provider.h"

namespace verbena::acm {

/// Takes the requests that reach the daemon. Each is whole, and gets exactly one answer.
class RequestHandler {
 public:
  virtual void on_request(ClientId client, wire::AcmMessage& message) = 0;
  virtual void on_client_gone(ClientId client) = 0;

 protected:
  ~RequestHandler() = default;
};

/// The clients of a stream socket. It never blocks on one: a client that does not read its answers
/// is not read from either.
class Server {
 public:
  Server(EventLoop& loop, Fd listener, RequestHandler& handler);
  ~Server();

  void answer(ClientId client, const wire::AcmHeader& header, Bytes body);
  std::size_t client_count() const { return client_count_; }

 private:
  struct Client;

  void accept_clients();
  void on_ready(Client& client, std::uint32_t events);
  void read_requests(Client& client);
  void flush(Client& client);
  void drop(Client& client);

  EventLoop& loop_;
  Fd listener_;
  RequestHandler& handler_;
  EventLoop::Watch listener_watch_;
  /// Given up for a moment to turn a client away when there are no other descriptors.
  Fd spare_;
  /// By descriptor, which is the low half of a ClientId.
  std::vector<std::unique_ptr<Client>> clients_;
  std::size_t client_count_ = 0;
  std::uint32_t last_serial_ = 0;
  /// Its answers are sent together once all that it sent has been read.
  const Client* reading_ = nullptr;
  bool said_full_ = false;
};

}  // namespace verbena::acm
