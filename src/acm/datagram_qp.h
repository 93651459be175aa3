#pragma once

#include <infiniband/verbs.h>

#include <memory>

#include "acm/event_loop.h"
#include "mad/agent.h"
#include "wire/ip.h"
#include "wire/sa.h"

namespace verbena::acm {

/// The UD queue pair on which an endpoint speaks ACM's multicast protocol.
class DatagramQp final : public mad::Link {
 public:
  using Receiver = std::function<void(const mad::Address& from, Bytes mad)>;

  struct Settings {
    unsigned port;
    std::uint16_t pkey_index;
    unsigned send_depth, receive_depth;
  };

  static Result<std::unique_ptr<DatagramQp>> open(EventLoop& loop, ibv_context* verbs,
                                                  Settings settings, Receiver receiver);
  ~DatagramQp();

  /// Receives this group's datagrams, in place of an earlier group's.
  Result<void> attach(const wire::McMemberRecord& group);

  void transmit(const mad::Address& to, const wire::Mad& mad, Duration response_time) override;

 private:
  template <class T>
  using Owned = std::unique_ptr<T, int (*)(T*)>;
  struct Buffer {
    wire::Grh grh;
    wire::Mad mad;
  };

  DatagramQp(Settings settings, Receiver receiver);
  Result<void> create(ibv_context* verbs);
  void detach();
  ibv_sge entry_for(const void* start, std::size_t size) const;
  void post_receive(std::size_t index);
  void on_completions();
  void complete(const ibv_wc& completion);

  Settings settings_;
  Receiver receiver_;
  /// Those for sending, then those for receiving. A work request's ID is its buffer's index.
  std::vector<Buffer> buffers_;
  std::vector<std::size_t> free_sends_;

  Owned<ibv_pd> pd_{nullptr, ibv_dealloc_pd};
  Owned<ibv_mr> mr_{nullptr, ibv_dereg_mr};
  /// One for each send that is under way.
  std::vector<Owned<ibv_ah>> handles_;
  Owned<ibv_comp_channel> channel_{nullptr, ibv_destroy_comp_channel};
  Owned<ibv_cq> cq_{nullptr, ibv_destroy_cq};
  Owned<ibv_qp> qp_{nullptr, ibv_destroy_qp};
  std::optional<wire::McMemberRecord> attached_;
  std::optional<EventLoop::Watch> watch_;
};

}  // namespace verbena::acm
