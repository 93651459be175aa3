#pragma once

#include <optional>

#include "base/time.h"
#include "wire/packet.h"

namespace verbena::report {

/// What precedes the IP header in a capture's frames.
enum class Framing { ethernet, linux_cooked, linux_cooked_2, bsd_loopback, raw_ip };

struct Frame {
  /// Since the capture's first frame.
  Duration time{};
  Framing framing = Framing::ethernet;
  /// As much as was captured.
  Bytes bytes;
};

/// A RoCEv2 packet. It points into its frame.
struct Packet {
  Duration time{};
  Gid source, destination;
  wire::Opcode opcode{};
  /// Empty if the capture cut them off, or if the opcode is not one that carries or answers data.
  std::optional<wire::Headers> headers;
  /// As much of the payload as was captured.
  Bytes payload;
  std::size_t payload_size = 0;
  /// The capture lacks some of the headers.
  bool is_cut = false;
};

/// Empty unless the frame holds a UDP datagram for the RoCEv2 port.
std::optional<Packet> unframe(const Frame& frame);

}  // namespace verbena::report
