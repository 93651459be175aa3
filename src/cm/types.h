#pragma once

// What the connection manager's callers give it and get from it.

#include "base/time.h"
#include "mad/address.h"
#include "wire/cm.h"

namespace verbena::cm {

using wire::CommId;

/// The top bits of a communication ID, which say which process of a node owns it.
inline constexpr unsigned prefix_bits = 10;
constexpr std::uint16_t prefix_of(CommId id) { return raw(id) >> (32 - prefix_bits); }

/// In the order of a connection's life: the active side's states, then the passive side's.
enum class State : std::uint8_t {
  idle,
  req_sent,
  mra_req_received,
  rep_received,
  mra_rep_sent,
  req_received,
  mra_req_sent,
  rep_sent,
  mra_rep_received,
  established,
  dreq_sent,
  dreq_received,
  time_wait,
  sidr_req_sent,
  sidr_req_received,
};

/// Where an established connection stands in loading an alternate path.
enum class LapState : std::uint8_t {
  unused,
  idle,
  lap_sent,
  mra_lap_received,
  lap_received,
  mra_lap_sent,
};

/// The state in words that complete "the connection is ...".
std::string_view describe(State state);

/// One side's terms in a REQ or REP, as that side states them: nothing is swapped on receipt.
struct Offer {
  Qpn qpn{};
  /// The first PSN that this side expects to receive.
  Psn starting_psn;
  std::uint8_t responder_resources = 0;
  std::uint8_t initiator_depth = 0;
  /// For both QPs. Only a REQ has it.
  std::uint8_t retry_count = 0;
  /// For the other side's QP.
  std::uint8_t rnr_retry_count = 0;
  bool flow_control = false;
  bool srq = false;
  wire::Ece ece;
  /// On receipt the whole field, zero-padded, and valid until the handler returns.
  Bytes private_data;
};

/// A REQ. The paths are always as this process sees them: `sgid` is ours.
struct Request {
  std::uint64_t service_id = 0;
  wire::PathRecord path;
  std::optional<wire::PathRecord> alternate;
  /// `extended` is XRC, from an initiator to a target.
  wire::CmTransport transport = wire::CmTransport::rc;
  Offer offer;
};

/// A SIDR_REQ, which asks for the QP of a datagram service.
struct Lookup {
  std::uint64_t service_id = 0;
  Pkey pkey = default_pkey;
  Bytes private_data;
};

/// A SIDR_REP.
struct LookupAnswer {
  wire::SidrStatus status = wire::SidrStatus::valid;
  Qpn qpn{};
  std::uint32_t qkey = 0;
  wire::Ece ece;
  Bytes private_data;
};

/// Why a message got no answer.
enum class Silence : std::uint8_t {
  timed_out,
  /// The network says that nothing on that host receives RoCEv2.
  unreachable,
};

/// All that another process needs to close a connection for an owner that was killed. It is plain
/// data, fit for shared memory.
struct Record {
  mad::Address address;
  std::uint64_t tid;
  std::uint64_t service_id;
  Guid ca_guid;
  CommId local_id, remote_id;
  Qpn remote_qpn;
  State state;
};

struct Config {
  /// The top bits of every communication ID and SIDR request ID.
  std::uint16_t prefix = 0;
  Guid ca_guid{};
  /// Exponents for `ib_timeout`. These and the retries are what Linux's rdma_cm uses on rxe.
  std::uint8_t ack_delay = 15;
  std::uint8_t response_timeout = 20;
  std::uint8_t service_timeout = 24;
  std::uint8_t max_retries = 15;
  Duration first_retry = 200ms;
  /// Gives up on a silent host after this long, if that is sooner than the timeouts above.
  Duration connect_timeout = Duration::max();

  std::size_t max_connections = 1 << 20;
  /// Requests from the network that are not established yet. More are dropped, and so repeated.
  std::size_t max_half_open = 1 << 14;
  /// Finished exchanges that are remembered, to answer their duplicates.
  std::size_t max_remembered = 1 << 16;
};

struct Counters {
  class ByMessage {
   public:
    std::uint64_t& operator[](wire::CmAttribute message) { return counts_[index(message)]; }
    std::uint64_t operator[](wire::CmAttribute message) const { return counts_[index(message)]; }

   private:
    static constexpr std::size_t index(wire::CmAttribute message) {
      return raw(message) - raw(wire::CmAttribute::req);
    }
    std::array<std::uint64_t, 11> counts_{};
  };

  /// `sent` leaves out timed retries, which the MAD agent counts.
  ByMessage sent, received, duplicates;
  /// Too short, or not a CM message of our version.
  std::uint64_t malformed = 0;
  /// For no connection of that sender, or for one in a state that has no use for it.
  std::uint64_t unexpected = 0;
  /// Requests dropped for a full backlog or a limit.
  std::uint64_t dropped_requests = 0;
  std::uint64_t stale_connections = 0;
};

}  // namespace verbena::cm
