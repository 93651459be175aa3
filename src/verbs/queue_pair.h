#pragma once

#include "verbs/keys.h"
#include "verbs/receive_queue.h"
#include "verbs/send_queue.h"
#include "verbs/traffic.h"
#include "verbs/xrc_domain.h"

namespace verbena::verbs {

/// A QP's state, attributes and queues. It knows nothing of packets, and its owner locks it.
class QueuePair {
 public:
  struct Parts {
    const KeyTable& keys;
    Domain& domain;
    CompletionQueue& send_completions;
    CompletionQueue& receive_completions;
    SharedReceiveQueue* shared_receives;
    Observer& observer;
    /// Only for a receiving XRC QP.
    XrcDomain* xrc = nullptr;
  };

  static Result<> check(const ibv_qp_init_attr& init);
  /// The pointers in `init` are not used.
  QueuePair(const ibv_qp_init_attr& init, const Parts& parts, Qpn number);

  Qpn number() const { return number_; }
  ibv_qp_type type() const { return type_; }
  ibv_qp_state state() const { return attributes_.qp_state; }
  const ibv_qp_attr& attributes() const { return attributes_; }
  const KeyTable& keys() const { return keys_; }
  const Domain& domain() const { return *domain_; }
  bool is_reliable() const { return type_ != IBV_QPT_UC && type_ != IBV_QPT_UD; }
  SendQueue& sends() { return sends_; }
  Poller poller() const {
    const Poller receiver = receive_completions_->poller();
    return receiver != Poller::any ? receiver : sends_.completions().poller();
  }
  Traffic& traffic() { return traffic_; }
  bool can_receive() const { return state() >= IBV_QPS_RTR && state() != IBV_QPS_ERR; }
  bool is_sending() const { return state() == IBV_QPS_RTS || state() == IBV_QPS_SQD; }

  /// Applies a modification that `check_modification` has passed.
  void modify(const ibv_qp_attr& wanted, int mask);
  void arm() { attributes_.path_mig_state = IBV_MIG_ARMED; }
  /// The alternate path becomes the primary one.
  void migrate();
  /// Flushes what the new state flushes.
  void enter(ibv_qp_state state);
  void report(ibv_event_type event) { observer_.on_event(event); }
  /// A completion was lost, so the QP must go to the error state.
  bool has_overrun() const { return overrun_; }

  /// Whether `post_send` would take the whole list.
  Result<> check_sends(const ibv_send_wr* list) const;
  Result<> post_send(const ibv_send_wr& request);
  Result<> post_receive(const ibv_recv_wr& request);

  /// A send request's own bytes from `offset` on. False if a scatter entry is bad.
  bool gather(SendWork& work, std::uint64_t offset, std::uint64_t length, Payload& out) const {
    if (!work.is_inline()) {
      const unsigned access = work.fetches() ? IBV_ACCESS_LOCAL_WRITE : 0;
      return keys_.gather(*domain_, work.entries(), offset, length, access, out);
    }
    out.add(work.extra() + offset, length);
    return true;
  }
  /// Binds or invalidates a window.
  ibv_wc_status run_local(const SendWork& work);
  /// Completes the oldest send request.
  void complete_send(ibv_wc_status status) {
    const SendWork& work = sends_.front();
    if (status == IBV_WC_SUCCESS) [[likely]] {
      (work.fetches() ? traffic_.received : traffic_.sent) += work.length;
    } else {
      note_failure(status, work.id, &work);
    }
    overrun_ |= !sends_.complete(status, number_);
  }

  /// On XRC, before each use of the calls below: the request names an SRQ, which brings its own
  /// domain and CQ. False if there is none.
  bool aim_at_srq(std::uint32_t number);
  /// The domain of remote keys.
  const Domain& target_domain() const { return *target_.domain; }

  /// The request that the current or next message lands in, or null if none is posted.
  ReceiveWork* current_receive() {
    SharedReceiveQueue* shared = target_.shared_receives;
    if (receives_.is_empty() && (shared == nullptr || !shared->lend_to(receives_))) return nullptr;
    return &receives_.front();
  }
  const Domain& receive_domain() const {
    return target_.shared_receives != nullptr ? target_.shared_receives->domain() : *domain_;
  }
  /// Completes the current receive request, filling in its ID and the QP number.
  void complete_receive(ibv_wc completion, bool solicited);

 private:
  void flush();
  /// `send` is null for a receive.
  [[gnu::cold]] void note_failure(ibv_wc_status status, std::uint64_t id, const SendWork* send);
  Result<> check_sending() const;

  const KeyTable& keys_;
  Use<Domain> domain_;
  Qpn number_;
  ibv_qp_type type_;
  bool overrun_ = false;
  Traffic traffic_;
  SendQueue sends_;
  /// With an SRQ, this holds only the request of the message under way.
  ReceiveQueue receives_;
  Use<SharedReceiveQueue> shared_receives_;
  Use<CompletionQueue> receive_completions_;
  Use<XrcDomain> xrc_;
  std::uint32_t srq_number_ = 0;
  Target target_;
  Observer& observer_;
  ibv_qp_attr attributes_{};
};

}  // namespace verbena::verbs
