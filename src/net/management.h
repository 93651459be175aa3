#pragma once

// MADs as RoCEv2 carries them: datagrams between the management QPs of two hosts.

#include "mad/address.h"
#include "net/receive_batch.h"
#include "net/send_batch.h"
#include "wire/mad.h"
#include "wire/packet.h"

namespace verbena::net {

/// Where the MAD starts in its packet.
inline constexpr std::size_t mad_offset = wire::size_of<wire::Bth> + wire::size_of<wire::Deth>;

struct Management {
  mad::Address from;
  wire::Mad mad;
};

/// Whether a packet's transport version and partition are ones that this port takes.
inline bool is_admissible(const wire::Bth& bth) {
  return bth.version == 0 && (raw(bth.pkey) | 0x8000) == raw(default_pkey);
}

/// Empty unless the packet, without its ICRC, is a whole MAD for the management QP.
std::optional<Management> management_in(Bytes packet, const Origin& origin);

wire::Headers management_headers(Qpn destination, Psn psn);
void add_management(SendBatch& batch, const Outlet& outlet, const mad::Address& to,
                    const wire::Mad& mad, Psn psn);

}  // namespace verbena::net
