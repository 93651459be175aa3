#pragma once

// The rules of rdma_cm's port spaces, and the registry that applies them to a whole node. Each rule
// compares two things with the same port space and port number; the registry does that indexing.

#include "base/result.h"
#include "cma/address.h"

namespace verbena::cma {

/// One ID's hold on a port. It holds no pointer, so it may live in shared memory.
struct Binding {
  Address local;
  /// Known if the ID was bound by resolving an address. Lets IDs share an ephemeral port.
  Address peer;
  PortSpace space = PortSpace::tcp;
  /// Each port of a simulated subnet has port spaces of its own. Zero on RoCE.
  Lid base_lid{};
  std::uint8_t lmc = 0;
  bool reuse_address = false;
  /// RDMA_OPTION_ID_AFONLY: a wildcard covers only its own family.
  bool family_only = false;
  bool listening = false;
};

/// What selects the listener for a REQ or a SIDR_REQ.
struct ListenerQuery {
  PortSpace space = PortSpace::tcp;
  /// The address and port asked for. Its scope is the network device that the request arrived on.
  Address destination;
  /// Whether the request came from this host.
  bool local = false;
  /// Where an InfiniBand request was sent.
  Lid lid{};

  /// Selects any listener on the same port. A request that none takes goes to one of those, since
  /// the kernel rejects it as that listener would, and not as a request for a closed port.
  ListenerQuery any_on_port() const { return {space, {.port = destination.port}, local, lid}; }
};

/// Linux's default `ip_local_port_range`.
inline constexpr std::uint16_t first_ephemeral_port = 32768;
inline constexpr std::uint16_t last_ephemeral_port = 60999;

/// The errno with which `held` keeps `wanted` from a port that it asks for by number, or 0.
int conflict(const Binding& wanted, const Binding& held);

/// Whether `wanted` may be given the port of `held` as its ephemeral port.
bool may_share_ephemeral_port(const Binding& wanted, const Binding& held);

/// Whether `binding` is a listener that takes the request. The rule for conflicts leaves only one.
bool takes_request(const Binding& binding, const ListenerQuery& query);

/// The errors that a registry returns, with their causes in words.
Failure port_conflict(int code, const Binding& wanted, const Binding& held);
Failure no_ephemeral_port(const Binding& wanted);

class PortRegistry {
 public:
  struct Claim {
    /// The registry's own name for the record.
    std::uint32_t record = 0;
    std::uint16_t port = 0;
  };

  /// Takes `binding.local.port` unless a holder is in `conflict`. If that is 0, takes an ephemeral
  /// port all of whose holders `may_share_ephemeral_port`.
  virtual Result<Claim> claim(const Binding& binding) = 0;

  /// Replaces the three flags with those of `binding`; this is how an ID starts to listen. If that
  /// turns `reuse_address` off, it fails and changes nothing when another holder is in `conflict`.
  virtual Result<> amend(Claim claim, const Binding& binding) = 0;

  virtual void release(Claim claim) = 0;

 protected:
  ~PortRegistry() = default;
};

}  // namespace verbena::cma
