#pragma once

// Conversions between the fields of CM messages and the CM's own values.

#include "base/result.h"
#include "cm/types.h"

namespace verbena::cm {

template <class Message>
Result<> set_private_data(Message& message, Bytes data) {
  if (data.size() > message.private_data.size()) {
    return fail(EINVAL, "{} bytes of private data do not fit in a {}, which holds {}", data.size(),
                wire::name(Message::attribute), message.private_data.size());
  }
  std::ranges::copy(data, message.private_data.begin());
  return {};
}

/// The exponent that covers a round trip and an adapter's delay in acknowledging.
constexpr std::uint8_t ack_timeout(std::uint8_t packet_lifetime, std::uint8_t ack_delay) {
  const int longer = std::max<int>(packet_lifetime + 1, ack_delay);
  const int shorter = std::min<int>(packet_lifetime + 1, ack_delay);
  // The sum of two powers of two, rounded up where the lesser is at least half the greater.
  return std::min(longer + (shorter >= longer - 1 ? 1 : 0), 31);
}

/// Writes our path into a REQ's CmPath or a LAP.
template <class Fields>
void state_path(Fields& fields, const wire::PathRecord& path, std::uint8_t ack_delay) {
  fields.subnet_local = path.hop_limit <= 1;
  // Beyond a router our LIDs mean nothing, and the receiver takes them from the packet.
  fields.local_lid = fields.subnet_local ? path.slid : wire::permissive_lid;
  fields.remote_lid = fields.subnet_local ? path.dlid : wire::permissive_lid;
  fields.local_gid = path.sgid;
  fields.remote_gid = path.dgid;
  fields.flow_label = path.flow_label;
  fields.rate = path.rate;
  fields.traffic_class = path.traffic_class;
  fields.hop_limit = path.hop_limit;
  fields.sl = path.sl;
  fields.ack_timeout = ack_timeout(path.packet_lifetime, ack_delay);
}

/// The path that a peer stated, as we see it. `shared` has the service ID, P_Key and MTU.
template <class Fields>
wire::PathRecord stated_path(const Fields& fields, const mad::Address& from,
                             wire::PathRecord shared) {
  shared.sgid = fields.remote_gid;
  shared.dgid = fields.local_gid;
  shared.slid = fields.remote_lid == wire::permissive_lid ? from.local_lid : fields.remote_lid;
  shared.dlid = fields.local_lid == wire::permissive_lid ? from.remote_lid : fields.local_lid;
  shared.flow_label = fields.flow_label;
  shared.rate = fields.rate;
  shared.traffic_class = fields.traffic_class;
  shared.hop_limit = fields.hop_limit;
  shared.sl = fields.sl;
  shared.packet_lifetime = fields.ack_timeout > 0 ? fields.ack_timeout - 1 : 0;
  shared.reversible = true;
  shared.mtu_selector = shared.rate_selector = shared.packet_lifetime_selector =
      wire::Selector::exactly;
  return shared;
}

}  // namespace verbena::cm
