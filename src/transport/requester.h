#pragma once

#include <boost/circular_buffer.hpp>

#include "transport/circuit.h"
#include "transport/congestion.h"

namespace verbena::transport {

/// The sending half of a QP: cuts work requests into packets, and on RC sees them acknowledged.
/// Recovery is go-back-N, which is all that the protocol allows.
class Requester {
 public:
  /// On entering RTS, with no request under way.
  void start(Circuit& circuit, Psn first);
  /// Sends all that the window and the link allow.
  void transmit(Circuit& circuit);
  void on_response(Circuit& circuit, const Packet& packet);
  /// A lossless path has dropped packets after all, so silence may now be for good.
  void on_bounce() {
    troubled_ = true;
    maybe_bounced_ = distance(unacknowledged_, unsent_psn_);
  }
  void on_timer(Circuit& circuit, Time now);
  bool is_out_of_retries(Time now) const { return now >= give_up_at_; }
  /// The new path gets all the retries again, and whatever the old one may have lost.
  void on_migration(Circuit& circuit, bool was_lossless);

  Time deadline() const { return deadline_; }
  Psn last_acknowledged() const { return unacknowledged_.previous(); }
  Psn next_psn() const { return unsent_psn_; }
  /// No request is started and not yet completed.
  bool is_idle(Circuit& circuit) const { return started_ == circuit.qp.sends().head(); }

 private:
  enum class Step { sent, stop };

  Step begin(Circuit& circuit, verbs::SendWork& work);
  Step run_local(Circuit& circuit, verbs::SendWork& work);
  bool finishes_directly(Circuit& circuit, verbs::SendWork& work);
  Step send_data(Circuit& circuit, verbs::SendWork& work);
  Step send_fetch(Circuit& circuit, verbs::SendWork& work);
  void count_sent(Circuit& circuit, verbs::SendWork& work, std::uint32_t packets, bool answered);
  Step fail_in_turn(Circuit& circuit, ibv_wc_status status);
  void fail(Circuit& circuit, ibv_wc_status status);

  bool take_response(Circuit& circuit, const Packet& packet);
  bool acknowledge_before(Circuit& circuit, Psn end);
  void acknowledge(Circuit& circuit, std::uint32_t packets);
  void on_fetched(Circuit& circuit, const Packet& packet);
  void on_nak(Circuit& circuit, wire::NakCode code);
  void on_not_ready(Circuit& circuit, std::uint8_t timer);
  void recover(Circuit& circuit, const wire::Headers& sign);
  void rewind(Circuit& circuit);
  void watch_for_silence(Circuit& circuit);
  void give_up(Circuit& circuit);

  /// Indexes in the send queue: the request being sent, and the first that has no PSNs yet.
  std::uint32_t current_ = 0, started_ = 0;
  /// The oldest packet not acknowledged, the next to send, and the first never sent.
  Psn unacknowledged_, send_psn_, unsent_psn_;
  /// Of the latest response that showed a loss.
  Psn last_sign_;
  /// How many unacknowledged packets were sent before the latest bounce. The ACK of an earlier one
  /// may have waited for room, and so arrive after the bounce.
  std::uint32_t maybe_bounced_ = 0;
  /// Where each read or atomic request in flight ends. Allocated by the first.
  boost::circular_buffer<Psn> fetch_ends_;

  /// What the path has decided for the next request, which may have to wait for its turn to fail.
  ibv_wc_status screened_ = IBV_WC_SUCCESS;
  bool troubled_ = false;
  /// It has gone back since the last progress, so further signs of that loss mean nothing.
  bool recovering_ = false;
  bool waiting_for_receiver_ = false;
  std::uint8_t not_ready_retries_ = 0, not_ready_probes_ = 0;
  Time deadline_ = never, give_up_at_ = never, not_ready_until_{};
  Congestion congestion_;
};

}  // namespace verbena::transport
