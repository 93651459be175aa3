#pragma once

#include <array>
#include <atomic>
#include <vector>

#include "base/mutex.h"
#include "base/timer_queue.h"
#include "node/node.h"
#include "transport/endpoint.h"
#include "verbs/zeroed_array.h"

namespace verbena::engine {

/// A QP as the threads share it.
struct Qp : Timed {
  Qp(const ibv_qp_init_attr& init, const verbs::QueuePair::Parts& parts, Qpn number,
     transport::Host& host)
      : endpoint(init, parts, number, host) {}

  Mutex mutex;
  transport::Endpoint endpoint;
};

/// Gives out this process's QP numbers, and finds QPs by them. Look-ups take no lock, and must be
/// made in a ReadSection.
class QpTable {
 public:
  QpTable(node::Node& node, std::uint32_t first_guess) : node_(node), cursor_(first_guess) {}

  /// Numbers are given out in rotation, so that packets for a destroyed QP find nothing.
  Result<Qpn> reserve();
  void publish(Qp& qp) { place_of(qp.endpoint.number())->store(&qp, std::memory_order_release); }
  void release(Qpn number);

  Qp* find(Qpn number) const {
    const Place* place = place_of(number);
    return place != nullptr ? place->load(std::memory_order_acquire) : nullptr;
  }
  std::vector<Qpn> numbers();

 private:
  using Place = std::atomic<Qp*>;

  Place* place_of(Qpn number) const {
    Place* block = blocks_[node::block_of(number)].load(std::memory_order_acquire);
    return block != nullptr ? block + raw(number) % node::qpns_per_block : nullptr;
  }
  Qpn number_at(std::size_t index) const;
  Result<> add_block();

  node::Node& node_;
  std::array<std::atomic<Place*>, node::slot_count> blocks_{};

  Mutex mutex_;
  struct Block {
    unsigned number;
    verbs::ZeroedArray<Place> places;
  };
  std::vector<Block> owned_;
  /// Indexed like the owned blocks laid end to end.
  std::vector<bool> reserved_;
  std::size_t count_ = 0, cursor_;
};

}  // namespace verbena::engine
