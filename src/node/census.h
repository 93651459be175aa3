#pragma once

// What a process tells `verbena ls`: its answer is an array of entries.

#include <type_traits>

#include "cma/address.h"
#include "verbs/traffic.h"

namespace verbena::node {

/// The number changes with the layout, so that another version refuses instead of being misread.
inline constexpr const char* census_request = "census-1";

/// An rdma_cm ID that has an address, a QP, or an ID together with its QP.
struct CensusEntry {
  enum class Stage : std::uint8_t {
    /// A QP that is connected without rdma_cm, or not yet.
    no_id,
    bound,
    listening,
    resolving,
    resolved,
    connecting,
    /// The program has yet to accept or reject the request.
    requested,
    accepted,
    established,
    disconnecting,
    /// By the peer, and the program has yet to call rdma_disconnect.
    peer_closed,
    closed,
    device_removed,
  };
  enum class Link : std::uint8_t { none, shared_memory, network };

  Stage stage = Stage::no_id;
  Link link = Link::none;
  cma::PortSpace space{};
  /// Without an ID, these have no port.
  cma::Address local, peer;
  /// For a listener: the requests that the program has yet to take.
  std::uint32_t waiting = 0;

  /// Zero if there is no QP.
  Qpn qpn{}, peer_qpn{};
  ibv_qp_type type{};
  ibv_qp_state qp_state{};
  verbs::Traffic traffic;
};
static_assert(std::is_trivially_copyable_v<CensusEntry>);

}  // namespace verbena::node
