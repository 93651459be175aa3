#include "rdmacm/explain.h"

#include <algorithm>
#include <system_error>

#include "rdmacm/socket_address.h"
#include "wire/cm_codes.h"

namespace verbena::rdmacm {
namespace {

std::string remote_name(const Id& id) { return to_string(to_address(id.route.addr.dst_addr)); }

std::string device_name(const Id& id) {
  if (id.verbs == nullptr) return "the device";
  return fmt::format("{} port {}", ibv_get_device_name(id.verbs->device), id.port_num);
}

std::string status_text(int status) { return std::generic_category().message(std::abs(status)); }

std::string why_unresolved(int status) {
  switch (-status) {
    case ENODEV:
      return "the interface that leads there has no RDMA device; use an address on one that has";
    case ENETUNREACH:
    case EHOSTUNREACH: return "there is no route to it; check the address, and `ip route get`";
    case ETIMEDOUT: return "no answer came in time; check that the host is up";
    case EADDRNOTAVAIL:
      return "the source address cannot be used; give one of this host's, or none";
    default: return status_text(status);
  }
}

std::string why_no_path(int status) {
  if (status == -ETIMEDOUT) return "no answer came in time; check that a subnet manager runs";
  return status_text(status) + "; check that both ports are active, and in one partition";
}

const char* remedy_for(wire::RejectReason reason) {
  using enum wire::RejectReason;
  switch (reason) {
    case no_qp:
    case no_eec:
    case no_resources: return "try again later, or close some of its connections";
    case timeout: return "answer sooner, and look for lost packets";
    case invalid_comm_id:
    case invalid_comm_instance: return "it has restarted or given up, so connect again";
    case invalid_service_id: return "start the server first, and check its address and port";
    case unsupported:
    case invalid_transport:
    case no_rdc: return "use the same type of QP and port space on both sides";
    case stale_connection:
    case duplicate_comm_id: return "connect again with a new ID and QP";
    case invalid_gid:
    case invalid_lid: return "the path is out of date, so resolve the address and route again";
    case invalid_sl:
    case invalid_traffic_class: return "set RDMA_OPTION_ID_TOS to a value that the peer allows";
    case invalid_hop_limit:
    case invalid_packet_rate:
    case invalid_flow_label: return "resolve the route again, or correct the path that was set";
    case invalid_alternate_gid:
    case invalid_alternate_lid:
    case invalid_alternate_sl:
    case invalid_alternate_traffic_class:
    case invalid_alternate_hop_limit:
    case invalid_alternate_packet_rate:
    case invalid_alternate_flow_label: return "correct the alternate path, or connect without one";
    case port_and_cm_redirect:
    case port_redirect: return "connect to the server's other address";
    case invalid_mtu: return "give the interfaces of both hosts the same MTU";
    case insufficient_responder_resources: return "raise responder_resources and initiator_depth";
    case consumer:
      return "see its log and the event's private data, and check that it listens on this address";
    case invalid_rnr_retry: return "use another rnr_retry_count";
    case invalid_class_version: return "update the older of the two RDMA stacks";
    case vendor_option_unsupported: return "connect again without rdma_set_local_ece";
  }
  return "see the peer's log";
}

std::string no_listener(const Id& id) {
  return fmt::format("nothing listens on {}; {}{}", remote_name(id),
                     remedy_for(wire::RejectReason::invalid_service_id),
                     id.process.uses_kernel ? "" : " with `verbena ls`");
}

/// The private data of a rejection, if it is plain text.
std::string last_words(const Event& event) {
  const rdma_conn_param& param = event.param.conn;
  if (param.private_data == nullptr) return {};
  std::string_view text{static_cast<const char*>(param.private_data), param.private_data_len};
  text = text.substr(0, text.find_last_not_of('\0') + 1);
  // A semicolon would pass for the start of the advice.
  const auto is_plain = [](char c) { return c >= ' ' && c <= '~' && c != ';'; };
  if (text.empty() || !std::ranges::all_of(text, is_plain)) return {};
  return fmt::format(", saying \"{}\"", text);
}

// InfiniBand and RoCE give a reason from the CM protocol, and iWARP the errno of its TCP socket.
std::string why_rejected(const Id& id, const Event& event) {
  const int status = event.status;
  const auto reason = static_cast<wire::RejectReason>(status);
  if (reason == wire::RejectReason::invalid_service_id) return no_listener(id);
  if (status == -ECONNREFUSED || status == -ECONNRESET) {
    return fmt::format(
        "nothing listens on {}, or its program refused; check that it runs, and see its log",
        remote_name(id));
  }
  if (status < 0) return fmt::format("{} ({})", status_text(status), connection_name(id));
  return fmt::format("{}{} (reason {}, {}); {}", wire::describe(reason), last_words(event), status,
                     connection_name(id), remedy_for(reason));
}

std::string why_lookup_failed(const Id& id, wire::SidrStatus status) {
  const auto like = [&](wire::RejectReason reason) {
    return fmt::format("{} (status {}, {}); {}", wire::describe(status), raw(status),
                       connection_name(id), remedy_for(reason));
  };
  switch (status) {
    case wire::SidrStatus::unsupported: return no_listener(id);
    case wire::SidrStatus::rejected: return like(wire::RejectReason::consumer);
    case wire::SidrStatus::no_qp: return like(wire::RejectReason::no_qp);
    case wire::SidrStatus::redirect: return like(wire::RejectReason::port_redirect);
    case wire::SidrStatus::invalid_class_version:
      return like(wire::RejectReason::invalid_class_version);
    default: return like({});
  }
}

std::string why_unreachable(const Id& id, int status) {
  if (status > 0) return why_lookup_failed(id, static_cast<wire::SidrStatus>(status));
  if (status == -ETIMEDOUT) {
    return fmt::format(
        "{} did not answer; check that the host is up, that its RDMA traffic is let through, and "
        "that its program answers requests",
        remote_name(id));
  }
  if (status == -EHOSTUNREACH && !id.process.uses_kernel) {
    return fmt::format(
        "{} takes no RDMA traffic; check the address, and start the server with --network",
        remote_name(id));
  }
  return fmt::format("{} ({})", status_text(status), connection_name(id));
}

std::string group_name(const Event& event) {
  return to_string(to_address(reinterpret_cast<const sockaddr&>(event.membership->group)).host);
}

std::string describe_route(const Id& id) {
  std::string text = fmt::format("route resolved {}", connection_name(id));
  if (!id.paths.empty()) {
    text += fmt::format(": MTU {}, SL {}", 128 << (id.paths.front().mtu & 7), id.paths.front().sl);
  }
  if (id.paths.size() > 1) text += fmt::format(", {} paths", id.paths.size());
  return text;
}

}  // namespace

const char* full_name_of(cma::EventType type) {
  static constexpr std::array names{"RDMA_CM_EVENT_ADDR_RESOLVED",
                                    "RDMA_CM_EVENT_ADDR_ERROR",
                                    "RDMA_CM_EVENT_ROUTE_RESOLVED",
                                    "RDMA_CM_EVENT_ROUTE_ERROR",
                                    "RDMA_CM_EVENT_CONNECT_REQUEST",
                                    "RDMA_CM_EVENT_CONNECT_RESPONSE",
                                    "RDMA_CM_EVENT_CONNECT_ERROR",
                                    "RDMA_CM_EVENT_UNREACHABLE",
                                    "RDMA_CM_EVENT_REJECTED",
                                    "RDMA_CM_EVENT_ESTABLISHED",
                                    "RDMA_CM_EVENT_DISCONNECTED",
                                    "RDMA_CM_EVENT_DEVICE_REMOVAL",
                                    "RDMA_CM_EVENT_MULTICAST_JOIN",
                                    "RDMA_CM_EVENT_MULTICAST_ERROR",
                                    "RDMA_CM_EVENT_ADDR_CHANGE",
                                    "RDMA_CM_EVENT_TIMEWAIT_EXIT",
                                    "RDMA_CM_EVENT_ADDRINFO_RESOLVED",
                                    "RDMA_CM_EVENT_ADDRINFO_ERROR",
                                    "RDMA_CM_EVENT_USER"};
  static_assert(names.size() == raw(cma::EventType::internal));
  return raw(type) < names.size() ? names[raw(type)] : "UNKNOWN EVENT";
}

std::string_view name_of(cma::EventType type) {
  constexpr std::string_view prefix = "RDMA_CM_EVENT_";
  const std::string_view name = full_name_of(type);
  return name.starts_with(prefix) ? name.substr(prefix.size()) : name;
}

std::string local_name(const Id& id) { return to_string(to_address(id.route.addr.src_addr)); }

std::string connection_name(const Id& id) {
  return fmt::format("{} <-> {}", local_name(id), remote_name(id));
}

std::string describe(const Id& id, const rdma_conn_param& param) {
  if (id.is_datagram()) return fmt::format("UD QP {:#x}", param.qp_num);
  return fmt::format("QP {:#x}, {} reads in, {} out", param.qp_num, param.responder_resources,
                     param.initiator_depth);
}

trace::Topic topic_of(const Event& event) {
  const bool failed = event.status != 0 || event.event == RDMA_CM_EVENT_DEVICE_REMOVAL;
  const bool is_programs_own = static_cast<cma::EventType>(event.event) == cma::EventType::user;
  return failed && !is_programs_own ? trace::Topic::connection_failure : trace::Topic::connection;
}

std::string describe(const Id& id, const Event& event) {
  using enum cma::EventType;
  const auto type = static_cast<cma::EventType>(event.event);
  const int status = event.status;
  switch (type) {
    case addr_resolved:
      return fmt::format("address resolved {} on {}", connection_name(id), device_name(id));
    case addr_error:
      return fmt::format("cannot resolve {}: {}", remote_name(id), why_unresolved(status));
    case route_resolved: return describe_route(id);
    case route_error: return fmt::format("no path to {}: {}", remote_name(id), why_no_path(status));
    case connect_request:
      return fmt::format("request from {} to {} on {}", remote_name(id), local_name(id),
                         device_name(id));
    case connect_response:
      return fmt::format("reply {}; the program is to call rdma_establish", connection_name(id));
    case connect_error:
      return fmt::format(
          "connection failed {}: {}; destroy the ID, and connect again with a new one",
          connection_name(id), status_text(status));
    case unreachable: return "unreachable: " + why_unreachable(id, status);
    case rejected: return "rejected: " + why_rejected(id, event);
    case established: return "established " + connection_name(id);
    case disconnected:
      return fmt::format("disconnected {}{}", connection_name(id),
                         status == -ETIMEDOUT
                             ? ": the peer did not answer; check that its host is up"
                         : status != 0 ? ": " + status_text(status)
                                       : "");
    case device_removal:
      return fmt::format("{} was removed; destroy the ID on {}", device_name(id), local_name(id));
    case multicast_join: return fmt::format("joined {} on {}", group_name(event), device_name(id));
    case multicast_error:
      return fmt::format("not a member of {}: {}; leave the group, and join it again",
                         group_name(event), status_text(status));
    case addr_change:
      return fmt::format("{} moved to another interface; connect again to follow it",
                         local_name(id));
    case timewait_exit: return fmt::format("time-wait over {}", connection_name(id));
    case addrinfo_error: return "address information not found: " + status_text(status);
    default: return fmt::format("{} event with status {}", name_of(type), status);
  }
}

std::string describe_unacknowledged(const Id& id, const Membership* membership,
                                    std::uint32_t count) {
  std::string kinds;
  std::uint32_t seen = 0;
  for (const Event& event : id.unacknowledged) {
    const std::uint32_t kind = 1U << (event.event & 31);
    if ((membership != nullptr && event.membership != membership) || (seen & kind) != 0) continue;
    kinds += fmt::format("{}{} ", seen != 0 ? "or " : "",
                         name_of(static_cast<cma::EventType>(event.event)));
    seen |= kind;
  }
  return fmt::format("{} unacknowledged {}event{}", count, kinds, count == 1 ? "" : "s");
}

}  // namespace verbena::rdmacm
