#pragma once

#include <arpa/inet.h>
#include <gtest/gtest.h>
#include <rdma/rdma_cma.h>

#include <cstdlib>
#include <vector>

/// The address under test, on a device.
inline sockaddr_in local_address(in_port_t port = 0) {
  const char* host = std::getenv("SANDBOX_ADDRESS");
  return {AF_INET, port, {inet_addr(host != nullptr ? host : "127.0.0.1")}};
}

inline sockaddr* as_sockaddr(sockaddr_in& address) { return reinterpret_cast<sockaddr*>(&address); }

/// The errno of a call that returned -1, else zero.
inline int error_of(int status) { return status == -1 ? errno : 0; }

/// Waits for the next event, which must be of this type, acknowledges it and returns its ID.
rdma_cm_id* expect_event(rdma_event_channel* channel, rdma_cm_event_type type);

/// An ID that resolves the local address. Its event is on its way.
rdma_cm_id* start_resolving(rdma_event_channel* channel, in_port_t port = htons(1));

/// Gives the ID a QP, with completion queues of its own.
void add_qp(rdma_cm_id* id);

/// A listener, and a channel for each side.
class Peers {
 public:
  struct Connection {
    rdma_cm_id *client, *server;
  };

  Peers();
  Peers(const Peers&) = delete;
  ~Peers();

  /// A client whose request is on its way.
  rdma_cm_id* start_connecting() const;
  /// Lasts as long as this object.
  Connection connect();
  /// Whether a message crosses the connection.
  static bool carries_a_message(Connection connection);

  rdma_event_channel* const clients = rdma_create_event_channel();
  rdma_event_channel* const servers = rdma_create_event_channel();
  rdma_cm_id* listener = nullptr;

 private:
  std::vector<rdma_cm_id*> connected_;
};
