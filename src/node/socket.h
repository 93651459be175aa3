#pragma once

// Unix SOCK_SEQPACKET sockets with abstract names, between processes of one user. Every descriptor
// is non-blocking and close-on-exec, and no call here waits or is a cancellation point.

#include <sys/types.h>

#include <string_view>

#include "base/bytes.h"
#include "base/fd.h"

namespace verbena::node {

/// Fails with EADDRINUSE if the name is taken.
Result<Fd> listen_at(std::string_view name);

/// Fails with ECONNREFUSED if nothing listens, EACCES if another user does, and EAGAIN if the
/// listener's queue is full.
Result<Fd> connect_to(std::string_view name);

/// The next connection from this user; those of others are closed. EAGAIN if there is none.
Result<Fd> accept_from(int listener);

/// Fails where the two calls above could take another user for this one.
Result<> check_users_are_distinct();

/// The process at the other end, or 0 if it is outside our PID namespace.
pid_t peer_process(int socket);

/// Sends a non-empty message, and with it a copy of `descriptor` unless that is negative.
/// Fails with EAGAIN when the socket is full, and EPIPE when the peer has gone.
Result<> send_message(int socket, Bytes message, int descriptor = -1);

struct Received {
  std::size_t size = 0;
  Fd descriptor;
};

/// Fails with EAGAIN when nothing is queued, EPIPE once the peer has gone and all that it sent has
/// been read, EMSGSIZE if the message did not fit, and EMFILE if its descriptor did not.
Result<Received> receive_message(int socket, MutableBytes buffer);

}  // namespace verbena::node
