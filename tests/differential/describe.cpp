#include "describe.h"

#include <arpa/inet.h>

#include <cctype>
#include <optional>

#include "address.h"
#include "scenario.h"

namespace differential {
namespace {

std::map<const void*, std::string> object_names;
std::map<std::uint32_t, std::string> qp_names{{0, "0"}, {0xffffff, "multicast"}};

std::optional<ibv_wc> poll_within(ibv_cq* cq, int milliseconds) {
  ibv_wc wc{};
  int polled = 0;
  holds_within(milliseconds,
               [&] { return polled != 0 || (polled = ibv_poll_cq(cq, 1, &wc)) != 0; });
  if (polled < 0) give_up("ibv_poll_cq failed");
  return polled ? std::optional{wc} : std::nullopt;
}

std::string opcode_name(ibv_wc_opcode opcode) {
  switch (opcode) {
    case IBV_WC_SEND: return "SEND";
    case IBV_WC_RDMA_WRITE: return "RDMA_WRITE";
    case IBV_WC_RDMA_READ: return "RDMA_READ";
    case IBV_WC_COMP_SWAP: return "COMP_SWAP";
    case IBV_WC_FETCH_ADD: return "FETCH_ADD";
    case IBV_WC_BIND_MW: return "BIND_MW";
    case IBV_WC_LOCAL_INV: return "LOCAL_INV";
    case IBV_WC_RECV: return "RECV";
    case IBV_WC_RECV_RDMA_WITH_IMM: return "RECV_RDMA_WITH_IMM";
    default: return "opcode " + std::to_string(opcode);
  }
}

// Prints only the fields that the specification defines for this status and opcode.
void print_completion(ibv_cq* cq, const ibv_wc& wc) {
  std::string text = qp_name(wc.qp_num) + " #" + std::to_string(wc.wr_id) + " ";
  if (wc.status != IBV_WC_SUCCESS) {
    text += ibv_wc_status_str(wc.status);
  } else {
    text += opcode_name(wc.opcode);
    const bool fetched = wc.opcode >= IBV_WC_RDMA_READ && wc.opcode <= IBV_WC_FETCH_ADD;
    if (fetched || (wc.opcode & IBV_WC_RECV)) {
      text += " bytes=" + std::to_string(wc.byte_len);
    }
    if ((wc.opcode & IBV_WC_RECV) && (wc.wc_flags & IBV_WC_WITH_IMM)) {
      text += " immediate=" + std::to_string(ntohl(wc.imm_data));
    }
  }
  say("%s: %s", name_of(cq).c_str(), text.c_str());
}

void print_async_event(ibv_context* device) {
  ibv_async_event event{};
  MUST(ibv_get_async_event(device, &event));
  // Every kind of element that a scenario can provoke is a pointer.
  say("%s: %s", name_of(event.element.qp).c_str(), ibv_event_type_str(event.event_type));
  ibv_ack_async_event(&event);
}

}  // namespace

void set_name(const void* object, const std::string& name) { object_names[object] = name; }

void set_qp_name(std::uint32_t number, const std::string& name) { qp_names[number] = name; }

std::string name_of(const void* object) {
  if (!object) return "NULL";
  return object_names.contains(object) ? object_names[object] : "unnamed";
}

std::string qp_name(std::uint32_t number) {
  return qp_names.contains(number) ? qp_names[number] : "other";
}

std::string describe_bytes(const void* bytes, std::size_t size) {
  constexpr std::size_t shortest_run = 4;
  const std::string_view all{static_cast<const char*>(bytes), size};
  std::string text;
  bool quoting = false;
  for (std::size_t i = 0; i < size;) {
    const auto byte = static_cast<unsigned char>(all[i]);
    const std::size_t run = std::min(all.find_first_not_of(all[i], i), size) - i;
    const bool literal = std::isprint(byte) && run < shortest_run;
    if (quoting && !literal) text += '"';
    if (i > 0 && !(quoting && literal)) text += ' ';
    if (literal && !quoting) text += '"';
    quoting = literal;
    if (literal) {
      text += all.substr(i, run);
    } else {
      text += std::isprint(byte) ? std::string{'\'', all[i], '\''} : std::to_string(byte);
      if (run > 1) text += "*" + std::to_string(run);
    }
    i += run;
  }
  return "<" + text + (quoting ? "\">" : ">");
}

std::string describe_depth(ibv_context* device, int depth) {
  ibv_device_attr limits{};
  MUST(ibv_query_device(device, &limits));
  return depth == limits.max_qp_rd_atom ? "max" : std::to_string(depth);
}

std::string describe_mtu(ibv_context* device, int mtu) {
  ibv_port_attr attr{};
  MUST(ibv_query_port(device, 1, &attr));
  return mtu == attr.active_mtu ? "active" : std::to_string(128 << mtu);
}

std::string describe(const ibv_ah_attr& path) {
  return "{global=" + std::to_string(path.is_global) + " dgid=" + describe(path.grh.dgid) +
         " hops=" + std::to_string(path.grh.hop_limit) +
         " class=" + std::to_string(path.grh.traffic_class) +
         " port=" + std::to_string(path.port_num) + "}";
}

std::string describe(ibv_context* device, const ibv_qp_attr& attr, int mask) {
  using std::to_string;
  std::string text;
  const auto add = [&](int bit, const char* name, const std::string& value) {
    if (mask & bit) text += std::string{text.empty() ? "" : " "} + name + "=" + value;
  };
  add(IBV_QP_STATE, "state", state_name(attr.qp_state));
  add(IBV_QP_PORT, "port", to_string(attr.port_num));
  add(IBV_QP_PKEY_INDEX, "pkey_index", to_string(attr.pkey_index));
  add(IBV_QP_QKEY, "qkey", to_string(attr.qkey));
  // The higher bits stand for operations that only some devices have.
  add(IBV_QP_ACCESS_FLAGS, "access", to_string(attr.qp_access_flags & 0xff));
  add(IBV_QP_DEST_QPN, "peer", qp_name(attr.dest_qp_num));
  add(IBV_QP_PATH_MTU, "mtu", describe_mtu(device, attr.path_mtu));
  add(IBV_QP_AV, "path", describe(attr.ah_attr));
  add(IBV_QP_MAX_DEST_RD_ATOMIC, "reads_in", describe_depth(device, attr.max_dest_rd_atomic));
  add(IBV_QP_MIN_RNR_TIMER, "rnr_timer", to_string(attr.min_rnr_timer));
  add(IBV_QP_MAX_QP_RD_ATOMIC, "reads_out", describe_depth(device, attr.max_rd_atomic));
  add(IBV_QP_TIMEOUT, "timeout", to_string(attr.timeout));
  add(IBV_QP_RETRY_CNT, "retry", to_string(attr.retry_cnt));
  add(IBV_QP_RNR_RETRY, "rnr_retry", to_string(attr.rnr_retry));
  return text;
}

const char* state_name(ibv_qp_state state) {
  constexpr const char* names[] = {"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"};
  return state <= IBV_QPS_ERR ? names[state] : "unknown";
}

ibv_qp_state state_of(ibv_qp* qp) {
  ibv_qp_attr attr{};
  ibv_qp_init_attr init{};
  MUST(ibv_query_qp(qp, &attr, IBV_QP_STATE, &init));
  return attr.qp_state;
}

void show_state(ibv_qp* qp) {
  say("QP %s: %s", qp_name(qp->qp_num).c_str(), state_name(state_of(qp)));
}

void show_state_after_error(ibv_qp* qp) {
  holds_within(patience_ms, [&] { return state_of(qp) != IBV_QPS_RTS; });
  show_state(qp);
}

void show_attributes(ibv_qp* qp) {
  const ibv_qp_state state = state_of(qp);
  const auto reached = [&](ibv_qp_state step) { return state >= step && state != IBV_QPS_ERR; };
  const bool datagram = qp->qp_type == IBV_QPT_UD;
  const bool reliable = qp->qp_type == IBV_QPT_RC;
  int mask = IBV_QP_STATE;
  if (reached(IBV_QPS_INIT)) {
    mask |= IBV_QP_PORT | IBV_QP_PKEY_INDEX | (datagram ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);
  }
  if (reached(IBV_QPS_RTR) && !datagram) mask |= IBV_QP_DEST_QPN | IBV_QP_PATH_MTU | IBV_QP_AV;
  if (reached(IBV_QPS_RTR) && reliable) mask |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
  if (reached(IBV_QPS_RTS) && reliable) {
    mask |= IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY;
  }
  ibv_qp_attr attr{};
  ibv_qp_init_attr init{};
  MUST(ibv_query_qp(qp, &attr, mask, &init));
  say("QP %s: %s", qp_name(qp->qp_num).c_str(), describe(qp->context, attr, mask).c_str());
}

ibv_wc show_completion(ibv_cq* cq) {
  const auto wc = poll_within(cq, patience_ms);
  if (!wc) give_up("no completion on " + name_of(cq));
  print_completion(cq, *wc);
  return *wc;
}

ibv_wc take_completion(ibv_cq* cq) {
  const auto wc = poll_within(cq, patience_ms);
  if (!wc) give_up("no completion on " + name_of(cq));
  if (wc->status != IBV_WC_SUCCESS) give_up(ibv_wc_status_str(wc->status));
  return *wc;
}

void show_completions(ibv_cq* cq, int count) {
  for (int i = 0; i < count; ++i) show_completion(cq);
}

void show_completion_if_any(ibv_cq* cq) {
  const auto wc = poll_within(cq, grace_ms);
  if (wc) return print_completion(cq, *wc);
  say("%s: empty", name_of(cq).c_str());
}

void show_idle(ibv_cq* cq) {
  while (const auto wc = poll_within(cq, moment_ms)) print_completion(cq, *wc);
  say("%s: empty", name_of(cq).c_str());
}

void show_async_event(ibv_context* device) {
  if (!readable(device->async_fd)) give_up("no asynchronous event");
  print_async_event(device);
}

void show_async_idle(ibv_context* device) {
  while (readable(device->async_fd, moment_ms)) print_async_event(device);
  say("no asynchronous event");
}

}  // namespace differential
