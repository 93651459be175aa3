#pragma once

#include <bit>
#include <boost/container/static_vector.hpp>

#include "node/bulk_copier.h"
#include "node/link.h"
#include "node/shared_memory.h"
#include "verbs/completion_queue.h"

namespace verbena::engine {

class LocalLinks;
struct Peer;

/// What one member sends to this process. Any number of threads may poll it: each ring goes to
/// whichever comes first.
class InboundLink {
 public:
  InboundLink(LocalLinks& links, Peer& peer, Fd socket, node::SharedMemory memory);

  int socket() const { return socket_.get(); }
  node::GrantHolder& grants() { return grants_; }

  /// Handles a batch from each ring that is not another thread's. True if there was anything.
  bool poll(verbs::Poller thread) {
    bool found = false;
    for_each_lane([&](Inlet& lane) {
      found |= is_for(thread, lane) && lane.reader.has_record() && poll_lane(lane);
    });
    return (messages_.reader.has_record() && poll_messages()) || found;
  }
  bool has_record();
  /// Handles all that a dead peer has left.
  void drain();

  /// For a forked child.
  void abandon();

 private:
  struct alignas(64) Inlet {
    explicit Inlet(node::RingMemory& ring) : reader(ring), judge(ring) {}
    Mutex mutex;
    node::RingReader reader;
    node::BulkJudge judge;
  };

  node::LinkMemory& shared() const { return memory_.as<node::LinkMemory>(); }
  template <class Visit>
  void for_each_lane(Visit visit) {
    constexpr std::uint32_t all = (1U << node::LinkMemory::lane_count) - 1;
    for (auto bits = shared().lanes_in_use.load() & all; bits != 0; bits &= bits - 1) {
      visit(lanes_[std::countr_zero(bits)]);
    }
  }
  std::atomic<verbs::Poller>& poller_of(const Inlet& lane) {
    return pollers_[&lane - lanes_.data()];
  }
  bool is_for(verbs::Poller thread, const Inlet& lane) {
    const verbs::Poller poller = poller_of(lane).load(std::memory_order_relaxed);
    return poller == thread || poller == verbs::Poller::any || thread == verbs::Poller::any;
  }
  bool poll_lane(Inlet& lane);
  bool poll_messages();
  void read_packets(Inlet& lane, unsigned most);
  void read_messages(unsigned most);
  void catch_up_on_packets();
  void make_room_known(Inlet& inlet);

  LocalLinks& links_;
  Peer& peer_;
  Fd socket_;
  node::SharedMemory memory_;
  /// Who polls for the QP that each lane last reached. Apart from the lanes, which change often.
  std::array<std::atomic<verbs::Poller>, node::LinkMemory::lane_count> pollers_{};
  Inlet messages_;
  boost::container::static_vector<Inlet, node::LinkMemory::lane_count> lanes_;
  node::GrantHolder grants_;
};

}  // namespace verbena::engine
