#pragma once

// The links between simulated hosts and between the processes of one host.

#include "cm/types.h"
#include "sim/run.h"

namespace verbena::sim {

struct Packet {
  enum class Kind { mad, peer_gone };
  Kind kind;
  /// As the receiver sees it.
  mad::Address from;
  /// The process that it is for, on a local link.
  mad::Peer to;
  wire::Mad mad;
};

struct Faults {
  double loss = 0, repetition = 0;
  /// Only `--fault` makes a local link lose messages, and nothing makes it reorder them.
  double local_loss = 0;
  /// Each copy has its own delay, which reorders them.
  Duration delay = 1ms;
};

/// No packet outlives twice the path's packet lifetime, as the protocol assumes.
inline constexpr Duration longest_delay = 500ms;

class Network {
 public:
  explicit Network(Run& run) : run_(run) {}

  Faults faults;

  void send(const Packet& packet);
  /// Loses everything from one host to the other, in that direction only, until then.
  void cut(const Gid& from, const Gid& to, Time until) { cuts_[{from, to}] = until; }
  void heal();

  Time deadline() const { return in_flight_.empty() ? never : in_flight_.begin()->first; }
  Packet take_next() { return in_flight_.extract(in_flight_.begin()).mapped(); }

  /// How many such messages for this end of a connection were lost.
  int losses(wire::CmAttribute message, cm::CommId recipient) const;

 private:
  void lose(const Packet& packet);

  Run& run_;
  std::multimap<Time, Packet> in_flight_;
  std::map<std::pair<Gid, Gid>, Time> cuts_;
  Time last_local_arrival_;
  std::map<std::pair<wire::CmAttribute, cm::CommId>, int> losses_;
};

/// "REQ 0x1234 -> 0x0", for the log.
std::string describe(const Packet& packet);

}  // namespace verbena::sim
