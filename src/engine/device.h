#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "engine/courtesy.h"
#include "engine/multicast.h"
#include "engine/qp_table.h"
#include "engine/read_section.h"

#include "node/ledger.h"

namespace verbena::engine {

class Alarm;
class Engine;
class Tap;

/// The software device's objects in this process, joined to the links. Safe from any thread.
class Device final : private transport::Host {
 public:
  /// Holds a QP's lock, and keeps the regions alive.
  class Locked {
   public:
    explicit Locked(Qp& qp) : lock_(qp.mutex), endpoint_(qp.endpoint) {}
    transport::Endpoint* operator->() const { return &endpoint_; }

   private:
    Courtesy courtesy_;
    ReadSection section_{Guarded::objects};
    std::lock_guard<Mutex> lock_;
    transport::Endpoint& endpoint_;
  };

  /// Hands a link's batch of packets to their QPs. A run of packets for one QP takes its lock once
  /// and gets one acknowledgement. Keep it no longer than the batch.
  class Delivery {
   public:
    explicit Delivery(Device& device)
        : device_(device), tap_(device.tap_.load(std::memory_order_acquire)) {}
    ~Delivery() { leave(); }

    /// False if no QP takes it.
    bool deliver(const transport::Packet& packet) {
      if (tap_ != nullptr) [[unlikely]]
        return deliver_through_tap(packet);
      return deliver_untapped(packet);
    }
    bool deliver_untapped(const transport::Packet& packet) {
      const Qpn number = packet.headers.bth.dest_qp;
      return number == multicast_qpn ? deliver_to_group(packet) : deliver_to(number, packet);
    }

    /// Ends the batch. If it returns a QP, `stop_awaiting_reply` must be called for it soon.
    Qpn finish_and_await_reply(node::Ledger& ledger);

    /// Who polls for the completions of the last QP.
    verbs::Poller poller() const {
      return current_ != nullptr ? current_->endpoint.poller() : verbs::Poller::any;
    }

   private:
    bool deliver_to(Qpn number, const transport::Packet& packet);
    bool deliver_to_group(const transport::Packet& packet);
    bool deliver_through_tap(const transport::Packet& packet);
    /// Makes the QP the current one. False if there is none.
    bool enter(Qpn number);
    void leave();

    Device& device_;
    Tap* tap_;
    ReadSection section_{Guarded::objects};
    Qp* current_ = nullptr;
  };

  static Result<std::unique_ptr<Device>> create(Engine& engine, Guid guid);
  Device(Engine& engine, Guid guid, Random random);
  ~Device();

  Guid guid() const { return guid_; }
  verbs::KeyTable& keys() { return keys_; }
  /// When it returns, nothing touches the region or its memory.
  void deregister(const verbs::Region& region);

  unsigned next_lane() { return lanes_given_++; }

  Result<std::unique_ptr<Qp>> create_qp(const ibv_qp_init_attr& init,
                                        const verbs::QueuePair::Parts& parts);
  /// When it returns, only the caller can reach the QP.
  void withdraw(Qp& qp);
  Result<> modify(Qp& qp, const ibv_qp_attr& wanted, int mask);
  Result<> modify(Qpn number, const ibv_qp_attr& wanted, int mask);
  /// A number for an XRC SRQ that no other process on the node has.
  Result<std::uint32_t> reserve_number() { return qps_.reserve().transform(raw<Qpn>); }
  void release_number(std::uint32_t number) { qps_.release(Qpn{number}); }
  Result<verbs::Route> route_of(const ibv_ah_attr& address);

  Result<> attach(Qp& qp, const Gid& group, Lid lid);
  Result<> detach(Qp& qp, const Gid& group);
  bool is_attached(Qp& qp) { return !groups_of(qp).empty(); }

  /// Port events go to each open context.
  void add_port_observer(verbs::Observer& observer);
  void remove_port_observer(verbs::Observer& observer);
  void report_port_event(ibv_event_type event);

  /// With each QP's lock held in turn.
  void for_each_qp(const std::function<void(transport::Endpoint&)>& act);

  /// From now on every packet passes it.
  void attach_tap(Tap& tap);

  /// From the links.
  void resume(Qpn qp);
  void stop_awaiting_reply(Qpn qp);
  void on_bounce(node::Member from, Qpn requester, Qpn responder);
  void on_member_gone(node::Member member);

 private:
  Time now() override;
  void wake_at(Qpn qp, Time deadline) override;
  std::shared_ptr<transport::Path> path_to(const verbs::Route& route, Qpn destination,
                                           unsigned lane) override;
  std::shared_ptr<transport::Path> link_to(const verbs::Route& route, Qpn destination,
                                           unsigned lane);
  std::uint32_t port_mtu() override;
  Pkey pkey_at(std::uint16_t index) override;

  Result<> apply(transport::Endpoint& endpoint, const ibv_qp_attr& wanted, int mask);
  Result<> prepare_link(const verbs::Route& route, Qpn destination);
  Result<> check_pkey_index(unsigned index);

  template <class Act>
  void with_qp(Qpn number, Act act);
  std::vector<Gid> groups_of(Qp& qp);
  void on_alarm(Time time);

  Engine& engine_;
  std::atomic<Tap*> tap_{nullptr};
  Guid guid_;
  verbs::KeyTable keys_;
  QpTable qps_;
  Attachments attachments_;
  std::atomic<unsigned> lanes_given_{0};

  Mutex timers_mutex_;
  TimerQueue<Qp> timers_;
  std::unique_ptr<Alarm> alarm_;

  Mutex observers_mutex_;
  std::vector<verbs::Observer*> port_observers_;
};

}  // namespace verbena::engine
