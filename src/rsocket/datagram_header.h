#pragma once

// The two headers that a datagram may travel under, with the addresses that end them.

#include "cma/address.h"
#include "wire/rsocket.h"

namespace verbena::rsocket {

using wire::rsocket::Introduction;

/// Both return the header's length. `out` has room for the longest.
std::size_t write_introduction(Introduction::Kind kind, Qpn qpn, const Gid& sender,
                               MutableBytes out);
std::size_t write_origin(const cma::Address& sender, MutableBytes out);

/// Both are empty for bytes that are not such a datagram, and else leave the payload in `datagram`.
std::optional<Introduction> take_introduction(Bytes& datagram);
std::optional<cma::Address> take_origin(Bytes& datagram);

/// The most that one datagram from this address carries.
std::size_t largest_payload(const Gid& sender);

}  // namespace verbena::rsocket
