#pragma once

// What a capture shows of one connection. These are facts only; verdict.h interprets them.

#include <string>
#include <vector>

#include "report/framing.h"
#include "wire/cm.h"

namespace verbena::report {

enum class Side : std::uint8_t { client, server };

constexpr Side other(Side side) { return side == Side::client ? Side::server : Side::client; }

/// One arrow of a ladder diagram.
struct Step {
  enum class Kind : std::uint8_t {
    message,   ///< `code` is a CmAttribute, and `detail` a reason or status.
    request,   ///< `code` is an Opcode, and `detail` the message's size if the packet tells it.
    nak,       ///< `code` is an AckKind, and `detail` a NakCode.
    omission,  ///< Stands for `count` steps that there was no room for.
  };

  Duration time{};
  Side from = Side::client;
  Kind kind = Kind::message;
  std::uint8_t code = 0;
  bool is_repeat = false;
  std::uint32_t detail = 0;
  /// Equal steps in a row are one step.
  std::uint64_t count = 1;
};

/// How often and when one side sent one kind of CM message.
struct Sightings {
  std::uint32_t count = 0;
  Duration first{}, last{};

  explicit operator bool() const { return count > 0; }
  std::uint32_t repeats() const { return count > 0 ? count - 1 : 0; }
};

/// The requests that one side sent, and what became of them.
struct Traffic {
  std::uint64_t packets = 0;
  std::uint64_t bytes = 0;
  std::uint64_t resent = 0;
  std::uint64_t not_ready_naks = 0;
  std::uint64_t sequence_naks = 0;
  /// Since the other side last acknowledged anything.
  std::uint32_t resent_unanswered = 0;
  bool stuck_on_not_ready = false;
  /// A NAK that ends the connection, and the operation that drew it.
  std::optional<wire::NakCode> fatal_nak;
  std::optional<wire::Opcode> refused_opcode;

  Psn highest_psn, previous_psn;
  wire::Opcode previous_opcode{};
  Duration previous_time{};
  bool answered_since_previous = false;
};

struct End {
  Gid host;
  std::optional<std::uint16_t> port;
  wire::CommId id{};
  std::optional<Qpn> qpn;
  /// REQ or SIDR_REQ from the client, and REP or SIDR_REP from the server.
  Sightings opening;
  Sightings mra, rtu, rej, dreq, drep;
  Traffic traffic;
};

struct Rejection {
  Side by = Side::server;
  /// A RejectReason, or for a look-up a SidrStatus.
  std::uint16_t code = 0;
  /// Without its padding.
  std::string private_data;
};

struct Connection {
  enum class Kind : std::uint8_t {
    connected,  ///< Its REQ is in the capture.
    lookup,     ///< A SIDR look-up of a UD QP.
    joined,     ///< The capture has some of its CM messages, but not the REQ.
    flow,       ///< Packets to one QP, with no CM message. The client is their sender.
  };

  /// From 1, in order of first appearance.
  std::uint64_t number = 0;
  Kind kind = Kind::connected;
  std::optional<wire::Service> service;
  std::uint64_t service_id = 0;
  Duration start{}, last_seen{};
  End client, server;
  std::optional<Rejection> rejection;
  std::optional<wire::AprStatus> alternate_path;
  std::vector<Step> steps;

  End& end(Side side) { return side == Side::client ? client : server; }
  const End& end(Side side) const { return side == Side::client ? client : server; }

  /// Notes a CM message, unless it is a second capture of the last. Returns whether it did.
  bool saw_message(Side from, wire::CmAttribute attribute, Duration time, std::uint32_t detail = 0);
  void saw_data(Side from, const Packet& packet);

 private:
  Sightings* sightings_of(Side from, wire::CmAttribute attribute);
  void saw_request(Side from, const Packet& packet);
  void saw_response(Side from, const Packet& packet);
  void add(const Step& step);
};

}  // namespace verbena::report
