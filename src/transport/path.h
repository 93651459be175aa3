#pragma once

// What the transport asks of a link. A link only carries packets: sequencing, acknowledgement and
// recovery are the same over shared memory and over UDP.

#include <infiniband/verbs.h>

#include <cstdint>
#include <memory>

#include "base/time.h"
#include "verbs/payload.h"
#include "verbs/route.h"
#include "wire/packet.h"

namespace verbena::transport {

/// The responder's word that one QP may reach one region without asking again.
struct Grant {
  Qpn responder, requester;
  std::uint32_t rkey;
  /// IBV_ACCESS_REMOTE_WRITE and IBV_ACCESS_REMOTE_READ.
  std::uint32_t access;
  std::uint64_t iova, length;
  std::uint8_t* memory;
};

/// A whole RDMA write or read that a link may be able to do without the responder.
struct DirectAccess {
  Qpn responder, requester;
  bool write;
  /// The program has collected every earlier completion, so it is probably waiting for this one.
  bool alone;
  std::uint32_t rkey;
  std::uint64_t address;
  MutableBytes local;
};

/// Carries packets for any number of QPs, which may call it from several threads at once. No call
/// blocks, calls back into the QP, or is a cancellation point.
class Path {
 public:
  struct Traits {
    /// Delivers every packet once and in order, or bounces it, so silence needs no timer.
    bool lossless = false;
    /// The payload of a full RC or UC packet: a power of two, or 0 for the QP's path MTU.
    std::uint32_t segment_size = 0;
    /// Names the local process at the other end. It is 0 for the network.
    std::uint64_t peer = 0;
    /// Wants `screen_work` to be called.
    bool screens_work = false;
  };

  explicit Path(Traits traits) : traits_(traits) {}
  virtual ~Path() = default;
  const Traits& traits() const { return traits_; }

  /// Takes a copy of the packet, which may wait for `flush`; the link sets the BTH's pad count.
  /// False if there is no room, in which case the link later calls `resume` on the QP `source`.
  virtual bool send(const verbs::Route& route, Qpn source, const wire::Headers& headers,
                    const verbs::Payload& payload) = 0;
  /// Ends a batch of sends by this thread.
  virtual void flush() = 0;

  /// On a lossless path, tells the QP `requester` that `responder` has dropped its packets.
  virtual void bounce(Qpn /*requester*/, Qpn /*responder*/) {}

  virtual void grant(const Grant& /*grant*/) {}
  /// When it returns, the peer no longer touches memory through this QP's grants.
  virtual void revoke(Qpn /*responder*/) {}
  /// True if it is done. Otherwise it goes as packets, which also bring out any error.
  virtual bool access_directly(const DirectAccess& /*access*/) { return false; }

  /// Before a work request's first packet. Any status but success fails the request.
  virtual ibv_wc_status screen_work(Qpn /*source*/) { return IBV_WC_SUCCESS; }

 private:
  Traits traits_;
};

/// A packet that has passed its link's checks. Its memory is valid only during delivery.
struct Packet {
  wire::Headers headers;
  /// Without padding or ICRC.
  Bytes payload;
  /// As in Path::Traits.
  std::uint64_t peer = 0;
  /// The sender, which only a local link knows.
  Qpn source{};
  /// The sender's `Route::path_mtu`, likewise.
  std::uint8_t path_mtu = 0;
  /// With the sender as its source. A local link gives it only for datagrams.
  const verbs::Route* route = nullptr;
};

}  // namespace verbena::transport
