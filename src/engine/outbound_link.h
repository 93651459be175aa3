#pragma once

#include <boost/container/deque.hpp>
#include <boost/container/static_vector.hpp>
#include <vector>

#include "node/bulk_copier.h"
#include "node/doorbell.h"
#include "node/link.h"
#include "node/shared_memory.h"

namespace verbena::engine {

class Device;
class OutboundLink;
struct Peer;

/// A ring's writer, with its lock, and what it takes to get the reader's attention.
class Outlet {
 public:
  Outlet(OutboundLink& link, node::RingMemory& ring) : link(link), writer(ring) {}

  /// After committing records.
  void announce();
  /// True, once for each record, if the reader has left it unread and should be woken.
  bool needs_nudge();

  OutboundLink& link;
  Mutex mutex;
  node::RingWriter writer;
  /// The writer's count, for those who do not hold the lock.
  std::atomic<std::uint32_t> written{0};

 private:
  std::atomic<std::uint32_t> woken_for_{0}, spared_for_{0};
};

/// One ring of packets to one process.
class alignas(64) Lane final : public transport::Path {
 public:
  Lane(OutboundLink& link, unsigned number);

  bool send(const verbs::Route& route, Qpn source, const wire::Headers& headers,
            const verbs::Payload& payload) override;
  void flush() override { outlet_.announce(); }
  void bounce(Qpn requester, Qpn responder) override;
  void grant(const transport::Grant& grant) override;
  void revoke(Qpn responder) override;
  bool access_directly(const transport::DirectAccess& access) override;

  /// Whether `send` would take a datagram now. If not, the QP is resumed later.
  bool takes_datagram(Qpn source, std::size_t size);
  /// Lets waiting QPs send while there is room. True if any did.
  bool resume_waiting(Device& device);
  bool needs_nudge() { return outlet_.needs_nudge(); }

 private:
  node::RingWriter::Space reserve(std::size_t head_size, std::size_t payload_size);
  /// False if the packet is to be dropped instead.
  bool wait_for_room(Qpn source, bool reliable);

  Outlet outlet_;
  node::BulkCopier copier_;
  std::uint32_t bit_;
  boost::container::deque<Qpn> waiting_;
  /// Since when the reader has been stuck, and at which record.
  Time full_since_ = never;
  std::uint32_t full_at_ = 0;
};

/// What this process sends to one member: management messages, packets and grants.
class OutboundLink {
 public:
  OutboundLink(Peer& peer, Fd socket, node::SharedMemory memory,
               const std::atomic<std::uint32_t>& window);

  /// Hands the memory to the receiver.
  Result<> greet(node::Hello hello);
  int socket() const { return socket_.get(); }
  Lane& lane(unsigned number);
  node::GrantIssuer& grants() { return grants_; }

  /// Queues the message if the ring is full.
  void send(node::MessageKind kind, Bytes message);
  bool has_waiting() const { return waiting_.load(std::memory_order_relaxed) != 0; }
  /// Sends what was waiting for room. True if there was room for any.
  bool resume_waiting(Device& device);
  bool has_queued_messages() const { return (waiting_.load() & messages_bit) != 0; }
  void nudge();

  /// For a forked child.
  void abandon();

 private:
  friend class Lane;
  friend class Outlet;

  static constexpr std::uint32_t messages_bit = 1U << node::LinkMemory::lane_count;

  node::LinkMemory& shared() const { return memory_.as<node::LinkMemory>(); }
  std::uint32_t window() const { return window_.load(std::memory_order_relaxed); }
  bool write_message(node::MessageKind kind, Bytes message);
  bool resume_messages();

  Peer& peer_;
  Fd socket_;
  node::SharedMemory memory_;
  const std::atomic<std::uint32_t>& window_;
  /// A bit for each lane, and one for the messages, that is waiting for room.
  std::atomic<std::uint32_t> waiting_{0};
  node::GrantIssuer grants_;
  boost::container::static_vector<Lane, node::LinkMemory::lane_count> lanes_;
  Outlet messages_;
  boost::container::deque<std::pair<node::MessageKind, std::vector<std::uint8_t>>> queued_;
};

}  // namespace verbena::engine
