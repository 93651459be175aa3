#pragma once

#include <boost/circular_buffer.hpp>
#include <optional>

#include "transport/circuit.h"
#include "verbs/responder.h"

namespace verbena::transport {

/// The responding half of a QP: puts requests in order for verbs::Responder, and answers them.
/// It never waits for room on the link before taking the next request, so links cannot deadlock.
class Receiver {
 public:
  /// On entering RTR or RESET.
  void start(Psn first);
  void on_request(Circuit& circuit, const Packet& packet);
  /// Sends what is owed. One acknowledgement covers all the requests since the last call.
  void respond(Circuit& circuit) {
    if (owes_response()) send_responses(circuit);
  }

  /// For a QP that the program has stopped: no more of its memory may be read. True if that leaves
  /// a request unanswered.
  bool abandon_fetches() { return std::exchange(unanswered_, 0) != 0; }

  bool owes_response() const { return acknowledgement_.has_value() || unanswered_ != 0; }
  bool owes_only_an_ack() const {
    return unanswered_ == 0 && acknowledgement_ && acknowledgement_->kind == wire::AckKind::ack;
  }
  /// The ACK or NAK that is owed.
  wire::Headers acknowledgement(const Circuit& circuit) const {
    wire::Headers headers;
    circuit.set_bth(wire::Operation::acknowledge, acknowledgement_->psn, headers);
    headers.aeth = {acknowledgement_->kind, acknowledgement_->detail, messages_};
    return headers;
  }
  Psn expected_psn() const { return expected_; }

 private:
  /// A read or an atomic, kept so that a repeat of it can be answered.
  struct Fetch {
    Psn first_psn;
    std::uint32_t packets;
    std::uint32_t message;
    /// The part being answered: its next packet, and the memory that is left.
    Psn next_psn;
    wire::Reth rest;
    wire::XrcEth srq;
    std::uint64_t original;
    bool atomic;
    bool begun;
  };
  struct Acknowledgement {
    Psn psn;
    wire::AckKind kind;
    std::uint8_t detail;
  };

  void on_unreliable(Circuit& circuit, const Packet& packet);
  void on_early(Psn psn);
  void on_expected(Circuit& circuit, const Packet& packet);
  verbs::Verdict accept_fetch(Circuit& circuit, const wire::Headers& headers);
  void on_duplicate(Circuit& circuit, const wire::Headers& headers);
  void refuse(Circuit& circuit, Psn psn, verbs::Verdict verdict);
  void owe_ack() {
    acknowledgement_ = {expected_.previous(), wire::AckKind::ack, wire::unlimited_credits};
  }
  void send_responses(Circuit& circuit);
  bool answer(Circuit& circuit, Fetch& fetch);

  verbs::Responder responder_;
  Psn expected_;
  std::uint32_t messages_ = 0;
  /// The requester has been told to go back, so the packets still in flight are dropped quietly.
  bool gap_reported_ = false;
  /// The latest packet from beyond a gap that loss has made.
  std::optional<Psn> last_early_;
  std::optional<Acknowledgement> acknowledgement_;
  /// The latest, oldest first. Allocated by the first.
  boost::circular_buffer<Fetch> fetches_;
  /// How many at the end of `fetches_` are not yet wholly answered.
  std::size_t unanswered_ = 0;
};

}  // namespace verbena::transport
