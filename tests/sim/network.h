#pragma once

// The links between simulated hosts and between the processes of one host.

#include "cm/types.h"
#include "sim/run.h"

namespace verbena::sim {

struct End;

struct Packet {
  /// `sa` goes between a port and the SA, whose GID is zero. `room` and `bounce` are for a QP.
  enum class Kind { mad, peer_gone, sa, data, room, bounce };
  Kind kind;
  /// As the receiver sees it.
  mad::Address from;
  /// The process that it is for, on a local link.
  mad::Peer to;
  /// The QP that it is for.
  Qpn qpn{};
  /// The owner of the QP that sent it.
  const End* sender = nullptr;
  std::vector<std::uint8_t> bytes;

  static Packet carrying(const wire::Mad& mad, const mad::Address& from, mad::Peer to = {},
                         Kind kind = Kind::mad) {
    return {.kind = kind, .from = from, .to = to, .bytes = {mad.begin(), mad.end()}};
  }
  wire::Mad mad() const {
    wire::Mad whole;
    std::ranges::copy(bytes, whole.begin());
    return whole;
  }
};

struct Faults {
  double loss = 0, repetition = 0;
  /// Only `--fault` makes a local link lose messages, and nothing makes it reorder them.
  double local_loss = 0;
  /// How often a local link has no room, and the SA says that it is busy.
  double full_ring = 0, busy_sa = 0;
  /// Each copy has its own delay, which reorders them.
  Duration delay = 1ms;
};

/// No packet outlives twice the path's packet lifetime, as the protocol assumes.
inline constexpr Duration longest_delay = 500ms;

class Network {
 public:
  explicit Network(Run& run) : run_(run) {}

  Faults faults;

  void send(Packet packet);
  /// Also for a packet that arrives where nobody takes it.
  void lose(const Packet& packet);
  /// Loses everything from one host to the other, in that direction only, until then.
  void cut(const Gid& from, const Gid& to, Time until) { cuts_[{from, to}] = until; }
  void heal();

  Time deadline() const { return in_flight_.empty() ? never : in_flight_.begin()->first; }
  Packet take_next() { return std::move(in_flight_.extract(in_flight_.begin()).mapped()); }

  /// How many such messages for this end of a connection were lost.
  int losses(wire::CmAttribute message, cm::CommId recipient) const;

  /// How many packets of its QP were lost.
  int losses(const End& sender) const;

 private:
  Run& run_;
  std::multimap<Time, Packet> in_flight_;
  std::map<std::pair<Gid, Gid>, Time> cuts_;
  Time last_local_arrival_;
  std::map<std::pair<wire::CmAttribute, cm::CommId>, int> losses_;
  std::map<const End*, int> data_losses_;
};

/// "REQ 0x1234 -> 0x0", for the log.
std::string describe(const Packet& packet);

}  // namespace verbena::sim
