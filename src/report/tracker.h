#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <functional>
#include <map>
#include <set>

#include "report/connection.h"

namespace verbena::report {

/// Counts of a capture's frames.
struct Census {
  std::uint64_t frames = 0;
  std::uint64_t roce_packets = 0;
  /// Too short to tell what they said.
  std::uint64_t cut_packets = 0;
  /// CM messages that were understood, but lost their tail.
  std::uint64_t cut_messages = 0;
  std::uint64_t congestion_notices = 0;
  /// Connections that had to be reported before they ended.
  std::uint64_t crowded_out = 0;
  Duration length{};
};

/// How many connections a Tracker keeps in memory.
struct TrackerLimits {
  /// Those that have ended are kept a while, for the repeats and late answers that may follow.
  std::size_t ended = 20'000;
  std::size_t all = 150'000;
};

/// Sorts a capture's packets into connections. It hands each over once, with the time that the
/// capture has reached: at the end and in order, or earlier if there are more than it may keep.
class Tracker {
 public:
  using Sink = std::function<void(const Connection&, Duration now)>;

  explicit Tracker(Sink sink, TrackerLimits limits = {})
      : sink_(std::move(sink)), limits_(limits) {}

  void add(const Frame& frame);
  void finish();
  const Census& census() const { return census_; }

 private:
  /// One of a host's communication IDs, SIDR request IDs or QPs, as a peer uses it.
  struct Key {
    enum class Space : std::uint8_t { connection, lookup, qp };
    Gid host, peer;
    std::uint32_t number;
    Space space;

    bool operator==(const Key&) const = default;
    friend std::size_t hash_value(const Key& key) {
      std::size_t hash = hash_value(key.host);
      boost::hash_combine(hash, hash_value(key.peer));
      boost::hash_combine(hash, key.number);
      return hash;
    }
  };
  struct Place {
    Connection* connection = nullptr;
    Side side = Side::client;
  };

  static Key id_key(const Connection& connection, Side side);
  static Key qp_key(const Connection& connection, Side side);
  Place find(const Key& key) const;
  void set_id(Connection& connection, Side side, wire::CommId id);
  void set_qp(Connection& connection, Side side, Qpn qpn);

  Connection& open(Connection::Kind kind, const Packet& packet, Side sender);
  /// The connection of a message and its sender's side, opened as `presumed` if it is new.
  Place sender_of(const Packet& packet, wire::CommId local, wire::CommId remote, Side presumed);
  void retire(std::uint64_t number);

  void on_management(const Packet& packet);
  void on_data(const Packet& packet);
  void on(const Packet& packet, const wire::Req& req);
  void on(const Packet& packet, const wire::Rep& rep);
  void on(const Packet& packet, const wire::Rej& rej);
  void on(const Packet& packet, const wire::SidrReq& req);
  void on(const Packet& packet, const wire::SidrRep& rep);
  template <class Message>
  void on(const Packet& packet, const Message& message);

  Sink sink_;
  TrackerLimits limits_;
  Census census_;
  std::uint64_t opened_ = 0;
  std::map<std::uint64_t, Connection> connections_;
  std::set<std::uint64_t> ended_;
  boost::unordered_flat_map<Key, Place> places_;
};

}  // namespace verbena::report
