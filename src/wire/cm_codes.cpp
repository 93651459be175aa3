#include "wire/cm_codes.h"

namespace verbena::wire {

std::string_view describe(RejectReason reason) {
  using enum RejectReason;
  switch (reason) {
    case no_qp: return "the peer has no QP to spare";
    case no_eec: return "the peer has no end-to-end context to spare";
    case no_resources: return "the peer is out of resources";
    case timeout: return "the peer gave up waiting for an answer";
    case unsupported: return "the peer does not support this request";
    case invalid_comm_id: return "the peer does not know this connection";
    case invalid_comm_instance: return "the peer has no such connection on that QP";
    case invalid_service_id: return "nothing listens on that port";
    case invalid_transport: return "the peer does not support this type of QP";
    case stale_connection: return "the peer still has an earlier connection to this QP number";
    case no_rdc: return "the reliable datagram channel does not exist";
    case invalid_gid: return "the peer refuses the path's GID";
    case invalid_lid: return "the peer refuses the path's LID";
    case invalid_sl: return "the peer refuses the path's service level";
    case invalid_traffic_class: return "the peer refuses the path's traffic class";
    case invalid_hop_limit: return "the peer refuses the path's hop limit";
    case invalid_packet_rate: return "the peer refuses the path's rate";
    case invalid_flow_label: return "the peer refuses the path's flow label";
    case invalid_alternate_gid: return "the peer refuses the alternate path's GID";
    case invalid_alternate_lid: return "the peer refuses the alternate path's LID";
    case invalid_alternate_sl: return "the peer refuses the alternate path's service level";
    case invalid_alternate_traffic_class:
      return "the peer refuses the alternate path's traffic class";
    case invalid_alternate_hop_limit: return "the peer refuses the alternate path's hop limit";
    case invalid_alternate_packet_rate: return "the peer refuses the alternate path's rate";
    case invalid_alternate_flow_label: return "the peer refuses the alternate path's flow label";
    case port_and_cm_redirect: return "the service is on another port, with another manager";
    case port_redirect: return "the service is on another port";
    case invalid_mtu: return "the peer cannot use the path's MTU";
    case insufficient_responder_resources:
      return "the peer needs more concurrent reads and atomics than were offered";
    case consumer: return "the peer's program refused, or closed its end";
    case invalid_rnr_retry: return "the peer refuses the RNR retry count";
    case duplicate_comm_id: return "the peer already has a connection with this communication ID";
    case invalid_class_version: return "the peer speaks another version of the CM protocol";
    case vendor_option_unsupported: return "the peer does not support the ECE options";
  }
  return "the peer gave a reason that the specification does not define";
}

std::string_view describe(AprStatus status) {
  using enum AprStatus;
  switch (status) {
    case loaded: return "the peer loaded the alternate path";
    case invalid_comm_id: return describe(RejectReason::invalid_comm_id);
    case unsupported: return "the peer does not support alternate paths";
    case rejected: return "the peer refused the alternate path";
    case redirect: return "the peer wants the alternate path on another port";
    case same_as_primary: return "the alternate path is the primary path";
    case invalid_qpn: return describe(RejectReason::invalid_comm_instance);
    case invalid_lid: return describe(RejectReason::invalid_alternate_lid);
    case invalid_gid: return describe(RejectReason::invalid_alternate_gid);
    case invalid_flow_label: return describe(RejectReason::invalid_alternate_flow_label);
    case invalid_traffic_class: return describe(RejectReason::invalid_alternate_traffic_class);
    case invalid_hop_limit: return describe(RejectReason::invalid_alternate_hop_limit);
    case invalid_packet_rate: return describe(RejectReason::invalid_alternate_packet_rate);
    case invalid_sl: return describe(RejectReason::invalid_alternate_sl);
  }
  return describe(RejectReason{});
}

std::string_view describe(SidrStatus status) {
  using enum SidrStatus;
  switch (status) {
    case valid: return "the service was found";
    case unsupported: return describe(RejectReason::invalid_service_id);
    case rejected: return describe(RejectReason::consumer);
    case no_qp: return describe(RejectReason::no_qp);
    case redirect: return describe(RejectReason::port_redirect);
    case invalid_class_version: return describe(RejectReason::invalid_class_version);
  }
  return describe(RejectReason{});
}

}  // namespace verbena::wire
