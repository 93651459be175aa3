#pragma once

#include "wire/path_record.h"

namespace verbena::mad {

/// The engine's name for a process of this node. The layers without I/O only compare it.
enum class Peer : std::uint64_t { wire = 0 };

/// Where a MAD goes, or where one came from. "Local" is this process's end in both cases, so a
/// reply goes to the very address that its request arrived with.
struct Address {
  Gid local_gid, remote_gid;
  Peer peer = Peer::wire;
  /// The index of the network device, or 0 for none.
  std::uint32_t device = 0;
  Qpn remote_qpn = management_qpn;
  std::uint32_t flow_label = 0;
  Lid local_lid{}, remote_lid{};
  Pkey pkey = default_pkey;
  std::uint8_t sl = 0;
  std::uint8_t traffic_class = 0;
  /// 0 leaves the choice to the link.
  std::uint8_t hop_limit = 0;
  bool operator==(const Address&) const = default;

  /// The management QP at the far end of `path`.
  static Address along(const wire::PathRecord& path, std::uint32_t device = 0,
                       Peer peer = Peer::wire) {
    return {.local_gid = path.sgid,
            .remote_gid = path.dgid,
            .peer = peer,
            .device = device,
            .flow_label = path.flow_label,
            .local_lid = path.slid,
            .remote_lid = path.dlid,
            .pkey = path.pkey,
            .sl = path.sl,
            .traffic_class = path.traffic_class,
            .hop_limit = path.hop_limit};
  }

  bool is_local() const { return peer != Peer::wire; }

  /// What the receiver of a MAD sent here sees, given its name for the sender.
  Address seen_from_far_end(Peer sender) const {
    Address other = *this;
    std::swap(other.local_gid, other.remote_gid);
    std::swap(other.local_lid, other.remote_lid);
    other.peer = sender;
    return other;
  }
};

}  // namespace verbena::mad
