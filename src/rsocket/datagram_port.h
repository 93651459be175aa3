#pragma once

#include "rsocket/cursor.h"
#include "rsocket/datagram_header.h"
#include "rsocket/rdma.h"

namespace verbena::rsocket {

using AddressHandle = Owned<ibv_ah, ibv_destroy_ah>;

/// The UD QP that a datagram rsocket has for one of its local addresses. Its owner locks it.
class DatagramPort {
 public:
  static Result<std::unique_ptr<DatagramPort>> create(const cma::Address& address, Sizes sizes);

  DatagramPort(CmId id, const cma::Address& address, const Sizes& sizes, std::size_t mtu,
               Buffer slots, Queues queues);

  const cma::Address& address() const { return address_; }
  Qpn qpn() const { return Qpn{id_->qp->qp_num}; }
  Queues& queues() { return queues_; }
  /// A handle for the route that `resolved` has found from this port.
  Result<AddressHandle> handle_for(const rdma_cm_id& resolved) const;

  /// Whether the link's MTU allows this payload.
  bool carries(std::size_t payload) const {
    return payload + wire::rsocket::datagram_size - largest_payload(address_.host) <= mtu_;
  }
  bool has_room() const { return sent_ - completed_ < send_slots_; }
  bool settled() const { return sent_ == completed_; }
  Result<> send(ibv_ah& route, Qpn to, Cursor& payload);

  /// Calls `arrived(slot, source, payload)` for each datagram, whose slot stays in use until
  /// `repost`. Returns whether anything completed.
  bool advance(auto arrived) {
    const auto any = queues_.drain([&](const ibv_wc& done) {
      if ((done.wr_id & receive_mark) == 0) return sent(done);
      if (done.status == IBV_WC_WR_FLUSH_ERR) return;
      const auto slot = static_cast<std::uint32_t>(done.wr_id);
      Bytes datagram = received(slot, done);
      if (const auto source = take_origin(datagram)) {
        arrived(slot, cma::Address::ip(source->host, source->port, address_.scope), datagram);
      } else {
        std::ignore = repost(slot);
      }
    });
    return any.value_or(false);
  }
  Result<> repost(std::uint32_t slot);

 private:
  void sent(const ibv_wc& completion);
  Bytes received(std::uint32_t slot, const ibv_wc& completion) const;

  CmId id_;
  cma::Address address_;
  std::uint32_t send_slots_;
  std::size_t mtu_;
  /// The slots for sending, then those for receiving.
  Buffer slots_;
  Queues queues_;
  std::uint64_t sent_ = 0, completed_ = 0;
};

}  // namespace verbena::rsocket
