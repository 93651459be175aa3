#pragma once

// The processes of a node share one UDP port. A classic BPF program hands each packet to the socket
// of the process that owns it.

#include <map>

#include "base/result.h"

namespace verbena::net {

/// Sets the program for all the sockets that share a port with `socket`. `places` maps a block of
/// QP numbers to a socket's place among them. A CM message counts as for the block that prefixes
/// the ID of its recipient. New requests, and packets for other blocks, go to the first socket.
Result<> steer(int socket, const std::map<unsigned, unsigned>& places);

}  // namespace verbena::net
