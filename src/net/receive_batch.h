#pragma once

#include <memory>

#include "base/bytes.h"
#include "wire/ip.h"

namespace verbena::net {

/// Where a packet came from. It holds no pointer, so it may be passed to another process.
struct Origin {
  wire::GlobalRoute route;
  int device = 0;  ///< The network device that it arrived on.
};

/// Counts a packet that is dropped, and traces why.
void count_drop(std::uint64_t& count, const Origin& origin, const char* why);

/// Takes what waits in a socket with one system call, and yields its sound packets one by one.
/// Not thread-safe.
class ReceiveBatch {
 public:
  ReceiveBatch();
  ~ReceiveBatch();

  /// Forgets any packets not yet taken. False if the socket was empty.
  bool read(int socket);

  /// The next packet from its BTH up to but without the ICRC, or nothing. Valid until `read`.
  Bytes next();
  /// Of the packet that `next` gave.
  const Origin& origin() const { return origin_; }

  /// Packets that `next` has passed over.
  std::uint64_t too_short() const { return too_short_; }
  std::uint64_t wrong_icrc() const { return wrong_icrc_; }

 private:
  struct Slots;
  void open_next_datagram();

  std::unique_ptr<Slots> slots_;
  std::size_t filled_ = 0, opened_ = 0;
  /// Of the open datagram, in which the kernel may have joined several packets.
  Bytes rest_;
  std::size_t packet_size_ = 0;
  std::uint16_t source_port_ = 0, place_ = 0;
  Origin origin_;
  std::uint64_t too_short_ = 0, wrong_icrc_ = 0;
};

}  // namespace verbena::net
