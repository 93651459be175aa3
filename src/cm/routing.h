#pragma once

// For those who carry CM messages between the processes of a node.

#include <deque>
#include <functional>

#include "cm/types.h"

namespace verbena::cm {

/// What a REQ or SIDR_REQ asks for.
struct Wanted {
  std::uint64_t service_id;
  /// Points into the MAD.
  Bytes private_data;
};

/// Empty unless the MAD is a REQ or a SIDR_REQ, which go to a listener.
std::optional<Wanted> wanted_by(const wire::Mad& mad);

/// The ID that any other CM message is for. It is zero in a REJ that withdraws a request before
/// any answer, which is for whichever process took that request.
std::optional<CommId> recipient_of(const wire::Mad& mad);

/// The answer to a message that no process is there to take, if it has one: "nothing listens" for
/// a REQ or SIDR_REQ, a DREP for a DREQ, and "no such connection" for a REP or LAP.
std::optional<wire::Mad> answer_for_nobody(const wire::Mad& mad);

/// Holds requests that found no listener for a moment, since programs race their connect against
/// the server's listen.
class Lobby {
 public:
  /// Offers a request to its listener, and returns false if there is still none.
  using Deliver = std::function<bool(const mad::Address&, const wire::Mad&)>;
  /// Takes the address that the request was held with, and the answer for its sender.
  using Refuse = std::function<void(const mad::Address&, const wire::Mad&)>;

  Lobby(Deliver deliver, Refuse refuse, Duration hold_time = 10ms)
      : deliver_(std::move(deliver)), refuse_(std::move(refuse)), hold_time_(hold_time) {}

  /// Takes a REQ or SIDR_REQ. A full lobby refuses it at once.
  void hold(const mad::Address& address, const wire::Mad& request, Time now);
  /// Forgets the held request that this REJ withdraws. Returns whether there was one.
  bool withdraw(const mad::Address& address, const wire::Mad& rej);

  Time deadline() const { return held_.empty() ? never : next_offer_; }
  void advance(Time now);

  static constexpr std::size_t capacity = 1024;

 private:
  struct Held {
    mad::Address address;
    wire::Mad request;
    Time until;
  };

  Deliver deliver_;
  Refuse refuse_;
  Duration hold_time_;
  std::deque<Held> held_;
  Time next_offer_;
};

}  // namespace verbena::cm
