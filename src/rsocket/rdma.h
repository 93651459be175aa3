#pragma once

// Owners for the librdmacm and libibverbs objects that rsockets are made of.

#include <rdma/rdma_cma.h>

#include <memory>
#include <optional>

#include "base/bytes.h"
#include "base/result.h"
#include "cma/socket_address.h"
#include "rsocket/defaults.h"
#include "wire/rsocket.h"

namespace verbena::rsocket {

using cma::SocketAddress;

template <auto Destroy>
struct CallToDestroy {
  void operator()(auto* object) const { Destroy(object); }
};
template <class T, auto Destroy>
using Owned = std::unique_ptr<T, CallToDestroy<Destroy>>;

using CmChannel = Owned<rdma_event_channel, rdma_destroy_event_channel>;
using CmId = Owned<rdma_cm_id, rdma_destroy_id>;
using Registration = Owned<ibv_mr, ibv_dereg_mr>;

/// For a call that returns 0, or -1 with errno set.
inline Result<> succeeded(int result, std::string_view call) {
  if (result != 0) return fail_errno(call);
  return {};
}

/// For a call that returns an object, or null with errno set.
template <class Owner>
Result<Owner> created(typename Owner::pointer object, std::string_view call) {
  if (object != nullptr) return Owner{object};
  // Some providers leave errno as it was, and to a socket EAGAIN means "wait".
  if (errno == 0 || errno == EAGAIN) errno = ENOMEM;
  return fail_errno(call);
}

/// A SocketAddress in the form that C calls take.
class RawAddress {
 public:
  RawAddress() = default;
  explicit RawAddress(const SocketAddress& address) { address.store(*get()); }

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage_); }
  socklen_t length() const { return length_of(storage_.ss_family); }
  /// Zero for a family that rsockets do not have.
  static socklen_t length_of(int family);

 private:
  sockaddr_storage storage_{};
};

/// A channel that never blocks.
Result<CmChannel> open_cm_channel();
/// With no channel, calls on the ID block until they are done.
Result<CmId> create_id(rdma_event_channel* channel, rdma_port_space space, void* context = nullptr);

inline constexpr int resolve_timeout_ms = 4000;

/// A copy of an event that has been acknowledged, so its ID can be moved or destroyed.
struct CmEvent {
  rdma_cm_id* id;
  rdma_cm_event_type type;
  int status;
  std::uint8_t responder_resources = 0, initiator_depth = 0;
  /// Of version 0 if the event carries none.
  wire::rsocket::Hello hello{.version = 0};
};
std::optional<CmEvent> next_event(rdma_event_channel& channel);

/// Zeroed pages, registered with the device.
class Buffer {
 public:
  static Result<Buffer> create(ibv_pd& domain, std::size_t size, int access);

  MutableBytes bytes() const { return {pages_.get(), pages_.get_deleter().size}; }
  std::uint32_t remote_key() const { return registration_->rkey; }
  ibv_sge part(std::size_t offset, std::uint32_t length) const {
    return {reinterpret_cast<std::uintptr_t>(pages_.get() + offset), length, registration_->lkey};
  }

 private:
  struct Unmap {
    std::size_t size;
    void operator()(std::uint8_t* pages) const;
  };
  std::unique_ptr<std::uint8_t, Unmap> pages_;
  Registration registration_;
};

/// The QP of a CM ID, with one completion queue for both directions and a channel to sleep on.
class Queues {
 public:
  /// Cuts the queue sizes to the device's limits. `spare_receives` come on top of them.
  static Result<Queues> create(rdma_cm_id& id, Sizes& sizes, std::uint32_t spare_receives);

  /// Both take a list of requests.
  Result<> post(ibv_send_wr& first);
  Result<> post(ibv_recv_wr& first);
  /// IBV_SEND_INLINE if that many bytes allow it.
  unsigned inline_flag(std::uint32_t length) const {
    return length != 0 && length <= inline_bytes_ ? IBV_SEND_INLINE : 0;
  }

  /// Calls `handle` for each completion, and returns whether there was any.
  Result<bool> drain(auto handle) {
    std::array<ibv_wc, 16> batch;
    for (bool any = false;; any = true) {
      const int count = ibv_poll_cq(cq_.get(), batch.size(), batch.data());
      if (count < 0) return fail(EIO, "the completion queue has failed");
      for (int i = 0; i < count; ++i) handle(batch[i]);
      if (count < std::ssize(batch)) return any || count > 0;
    }
  }

  /// Makes `signal` unreadable until the next completion.
  void arm();
  int signal() const { return channel_->fd; }

 private:
  Owned<ibv_comp_channel, ibv_destroy_comp_channel> channel_;
  Owned<ibv_cq, ibv_destroy_cq> cq_;
  Owned<rdma_cm_id, rdma_destroy_qp> qp_of_;
  std::uint32_t inline_bytes_ = 0;
  bool armed_ = false;
};

/// Marks the work request ID of a receive, whose other bits are its slot.
inline constexpr std::uint64_t receive_mark = std::uint64_t{1} << 63;

}  // namespace verbena::rsocket
