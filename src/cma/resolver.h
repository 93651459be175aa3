#pragma once

// What the agent asks of its host and its network. The defaults are those of RoCE, where a path or
// a group needs nobody's consent.

#include <boost/container/small_vector.hpp>
#include <optional>

#include "base/time.h"
#include "cma/ports.h"
#include "cma/socket_address.h"
#include "mad/address.h"

struct ibv_qp_attr;

namespace verbena::cma {

/// Where an ID sits on the RDMA device.
struct Attachment {
  Gid gid;
  /// The index of the network device, or 0 for none.
  std::uint32_t device = 0;
  Pkey pkey = default_pkey;
  std::uint16_t pkey_index = 0;
  std::uint8_t gid_index = 0;
};

/// The far end of a resolved address.
struct Neighbour {
  Gid gid;
  /// It is on this host.
  bool local = false;
  /// An `ibv_mtu`.
  std::uint8_t mtu = 0;
  std::uint8_t hop_limit = 0;
};

struct Resolution {
  /// The address that a wildcard source becomes.
  Gid source;
  Attachment attachment;
  Neighbour neighbour;
};

/// The primary path first. A second one is offered as the alternate.
using Paths = boost::container::small_vector<wire::PathRecord, 1>;

/// A membership of a multicast group.
struct Group {
  /// To the group, from the member.
  wire::PathRecord path;
  std::uint32_t qkey = 0;
  bool send_only = false;
};

/// Names a question. An answer for an ID or a join that has gone since is ignored.
struct Ticket {
  std::uint32_t handle = 0;
  std::uint32_t serial = 0;
};

/// A failure given at once fails the program's call. An empty answer promises a later one through
/// `Agent::answer`, within the timeout, whose failure becomes an event.
template <class T>
using Answer = std::optional<Result<T>>;

/// No call may re-enter the agent.
class Resolver {
 public:
  /// Finds a local address. A `device` other than 0 must be the one that owns it.
  virtual Result<Attachment> attach(const SocketAddress& local, std::uint32_t device) = 0;

  /// `source` may be a wildcard. `destination` is none, and has the same family.
  virtual Answer<Resolution> resolve_address(Ticket ticket, const SocketAddress& source,
                                             const SocketAddress& destination,
                                             Duration timeout) = 0;

  /// `proposal` is complete for RoCE, and elsewhere says what to ask for.
  virtual Answer<Paths> resolve_route(Ticket /*ticket*/, const wire::PathRecord& proposal,
                                      Duration /*timeout*/) {
    return Paths{proposal};
  }

  virtual Answer<Group> join(Ticket /*ticket*/, const Group& proposal) { return proposal; }
  /// Ends a join, whether or not it has been answered.
  virtual void leave(Ticket /*ticket*/, const Group& /*group*/) {}

  /// The process of this host that a request will most likely reach, so that its death ends the
  /// wait. Never `Peer::wire`.
  virtual mad::Peer local_listener(const ListenerQuery& query) = 0;

  /// False if packets along this path are known to be lost: it has the wrong LIDs, or its ends
  /// share no partition.
  virtual bool is_passable(const wire::PathRecord& /*path*/) { return true; }

  /// Gives a QP the alternate path that a LAP brought, for which rdma_cm has no event.
  virtual Result<> rearm(Qpn /*qp*/, const ibv_qp_attr& /*attributes*/, int /*mask*/) {
    return fail(EOPNOTSUPP, "the device does not migrate paths");
  }

  /// Whether the process may bind a port below 1024.
  virtual bool is_privileged() { return false; }

 protected:
  ~Resolver() = default;
};

}  // namespace verbena::cma
