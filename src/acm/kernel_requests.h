#pragma once

#include <linux/netlink.h>

#include <unordered_map>

#include "acm/server.h"

namespace verbena::acm {

/// The kernel's own path look-ups, which it offers to a daemon by netlink (RDMA_NL_LS) before it
/// asks the SA itself.
class KernelRequests {
 public:
  /// Fails where the kernel has no RDMA support, or without CAP_NET_ADMIN.
  static Result<Fd> subscribe();

  KernelRequests(EventLoop& loop, Fd socket, RequestHandler& handler);

  static bool owns(ClientId client) { return raw(client) >> 63 != 0; }
  void answer(ClientId client, const wire::AcmHeader& header, Bytes body);
  std::uint64_t count() const { return count_; }

 private:
  struct Pending {
    std::uint32_t sender, sequence;
    std::uint16_t type;
    bool one_way = false;
  };

  void receive();
  void take(const nlmsghdr& message, std::uint32_t sender);
  void reply(const Pending& request, const wire::AcmEntry* path);

  Fd socket_;
  RequestHandler& handler_;
  EventLoop::Watch watch_;
  std::unordered_map<ClientId, Pending> pending_;
  std::uint64_t count_ = 0;
};

}  // namespace verbena::acm
