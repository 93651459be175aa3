#pragma once

#include <bit>

#include "transport/host.h"
#include "verbs/queue_pair.h"

namespace verbena::transport {

/// The packets from `from` up to `to`, going forward round the ring.
constexpr std::uint32_t distance(Psn from, Psn to) {
  return Psn{to.value() - from.value()}.value();
}

/// What the two halves of a QP share: its queues, and the way to its peer. For a UD QP that is the
/// way to the destination of the current datagram.
class Circuit {
 public:
  Circuit(const ibv_qp_init_attr& init, const verbs::QueuePair::Parts& parts, Qpn number,
          Host& owner)
      : qp(init, parts, number), host(owner) {}

  verbs::QueuePair qp;
  Host& host;

  /// Finds the path to a QP, unless it is the one in use.
  void aim_at(const verbs::Route& route, Qpn destination);
  /// Lets go of the path. If `peer_died`, waiting for an answer is pointless.
  void disconnect(bool peer_died);
  /// After the QP's attributes have changed: reads what they put in each packet.
  void read_attributes();
  Pkey pkey() const { return pkey_; }

  /// Null forgets it.
  void load_alternate(const verbs::Route* route);
  bool has_alternate() const { return alternate_ != nullptr; }
  bool is_armed() const {
    return has_alternate() && qp.attributes().path_mig_state == IBV_MIG_ARMED;
  }
  /// Takes the alternate route, and so tells the peer with each packet to do the same.
  void migrate();

  const verbs::Route& route() const { return route_; }
  Path* path() const { return path_.get(); }
  Qpn destination() const { return destination_; }
  /// "QP 0x4011 at 192.0.2.1".
  std::string peer_name() const;
  bool is_reliable() const { return qp.is_reliable(); }
  bool is_lossless() const { return lossless_; }
  bool screens_work() const { return screens_work_; }
  bool peer_died() const { return peer_died_; }
  /// Whether the packet comes from where this connected QP sends.
  bool is_from_peer(const Packet& packet) const;

  wire::Service service() const {
    switch (qp.type()) {
      case IBV_QPT_RC: return wire::Service::rc;
      case IBV_QPT_UC: return wire::Service::uc;
      case IBV_QPT_UD: return wire::Service::ud;
      default: return wire::Service::xrc;
    }
  }
  std::uint32_t segment_size() const { return 1U << segment_shift_; }
  std::uint32_t packets_for(std::uint64_t length) const {
    return length == 0 ? 1 : ((length - 1) >> segment_shift_) + 1;
  }

  void set_bth(wire::Operation operation, Psn psn, wire::Headers& headers) const {
    headers.bth.opcode = wire::opcode(service(), operation);
    headers.bth.dest_qp = destination_;
    headers.bth.psn = psn;
    headers.bth.pkey = pkey_;
    headers.bth.migrated = migrated_;
  }
  /// Sets the BTH and sends. False if the link has no room.
  bool send(wire::Operation operation, Psn psn, wire::Headers& headers,
            const verbs::Payload& payload) {
    if (path_ == nullptr) return true;
    if (blocked_) return false;
    set_bth(operation, psn, headers);
    unflushed_ = true;
    blocked_ = !path_->send(route_, qp.number(), headers, payload);
    return !blocked_;
  }
  void flush() {
    if (std::exchange(unflushed_, false)) path_->flush();
  }
  bool is_blocked() const { return blocked_; }
  void unblock() { blocked_ = false; }

  /// Lets the peer reach a region directly, where the link can do that.
  void grant(const verbs::Region& region);
  void revoke_grants();
  /// Moves the QP to the error state, after the last direct access.
  void fail();

 private:
  std::shared_ptr<Path> path_;
  std::unique_ptr<verbs::Route> alternate_;
  verbs::Route route_;
  Qpn destination_{};
  Pkey pkey_ = default_pkey;
  bool migrated_ = false;
  std::uint8_t segment_shift_ = 0;
  bool lossless_ = false;
  bool screens_work_ = false;
  bool peer_died_ = false;
  bool blocked_ = false;
  bool unflushed_ = false;
  bool granted_ = false;
};

}  // namespace verbena::transport
