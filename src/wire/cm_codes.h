#pragma once

// The reasons and statuses that CM messages carry, and what each means.

#include <cstdint>
#include <string_view>

namespace verbena::wire {

enum class RejectReason : std::uint16_t {
  no_qp = 1,
  no_eec,
  no_resources,
  timeout,
  unsupported,
  invalid_comm_id,
  invalid_comm_instance,
  invalid_service_id,
  invalid_transport,
  stale_connection,
  no_rdc,
  invalid_gid,
  invalid_lid,
  invalid_sl,
  invalid_traffic_class,
  invalid_hop_limit,
  invalid_packet_rate,
  invalid_alternate_gid,
  invalid_alternate_lid,
  invalid_alternate_sl,
  invalid_alternate_traffic_class,
  invalid_alternate_hop_limit,
  invalid_alternate_packet_rate,
  port_and_cm_redirect,
  port_redirect,
  invalid_mtu,
  insufficient_responder_resources,
  consumer,
  invalid_rnr_retry,
  duplicate_comm_id,
  invalid_class_version,
  invalid_flow_label,
  invalid_alternate_flow_label,
  vendor_option_unsupported = 35,
};

enum class AprStatus : std::uint8_t {
  loaded,
  invalid_comm_id,
  unsupported,
  rejected,
  redirect,
  same_as_primary,
  invalid_qpn,
  invalid_lid,
  invalid_gid,
  invalid_flow_label,
  invalid_traffic_class,
  invalid_hop_limit,
  invalid_packet_rate,
  invalid_sl,
};

enum class SidrStatus : std::uint8_t {
  valid,
  unsupported,
  rejected,
  no_qp,
  redirect,
  invalid_class_version,
};

/// The cause in plain words, as the side that receives the code would put it.
std::string_view describe(RejectReason reason);
std::string_view describe(AprStatus status);
std::string_view describe(SidrStatus status);

}  // namespace verbena::wire
