#pragma once

#include "verbs/queue_pair.h"
#include "wire/packet.h"

namespace verbena::verbs {

enum class Verdict : std::uint8_t {
  done,
  /// No receive is posted. Nothing has changed, so the packet can come again.
  not_ready,
  invalid_request,
  access_denied,
  operation_failed,
};

/// Checks a QP's incoming requests and carries them out, whichever link brought them. The transport
/// gives it each packet once and in order.
class Responder {
 public:
  /// A packet of a send or an RDMA write, on a path whose full packets carry `segment` bytes.
  Verdict place(QueuePair& qp, const wire::Headers& headers, Bytes payload, std::uint32_t segment);
  /// Checks a whole RDMA read before any of it is answered.
  Verdict begin_read(QueuePair& qp, const wire::Headers& headers);
  /// The memory for part of a read, which may have been deregistered since. Null if so.
  const std::uint8_t* read(QueuePair& qp, const wire::Reth& part, wire::XrcEth srq);
  Verdict atomic(QueuePair& qp, const wire::Headers& headers, std::uint64_t& original);
  Verdict datagram(QueuePair& qp, const wire::Headers& headers, Bytes payload, const Route& from);

  /// Forgets the message under way. Its receive request stays for the next one.
  void abandon_message() { under_way_ = 0; }
  /// The region that the last write or read reached, until the next call. Null for an empty one.
  const Region* last_region() const { return region_; }
  /// The last failure has been reported through a receive completion.
  bool failure_completed() const { return failure_completed_; }

 private:
  Verdict admit(QueuePair& qp, const wire::Headers& headers);
  Verdict check_right(QueuePair& qp, unsigned access);
  Verdict reach(QueuePair& qp, Reach wanted, const char* operation);
  Verdict place_write(QueuePair& qp, const wire::Headers& headers, Bytes payload);
  Verdict scatter(QueuePair& qp, ReceiveWork& work, Bytes bytes);
  Verdict fail_receive(QueuePair& qp, ibv_wc_status status, Verdict verdict);

  /// The write under way.
  wire::Reth target_{};
  std::uint64_t received_ = 0;
  const Region* region_ = nullptr;
  /// trait::send or trait::write between the first and last packets of a message, else 0.
  std::uint16_t under_way_ = 0;
  bool failure_completed_ = false;
};

}  // namespace verbena::verbs
