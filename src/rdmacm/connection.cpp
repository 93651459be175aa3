#include "rdmacm/connection.h"

#include <algorithm>

#include "base/trace.h"
#include "rdmacm/checks.h"
#include "rdmacm/events.h"
#include "rdmacm/explain.h"
#include "rdmacm/qp_states.h"

namespace verbena::rdmacm {
namespace {

constexpr std::uint8_t as_many_as_possible = RDMA_MAX_RESP_RES;
static_assert(as_many_as_possible == RDMA_MAX_INIT_DEPTH);

constexpr rdma_conn_param default_param{.responder_resources = as_many_as_possible,
                                        .initiator_depth = as_many_as_possible,
                                        .retry_count = 7,
                                        .rnr_retry_count = 7};

Result<std::uint8_t> choose_limit(const Id& id, const char* name, std::uint8_t asked,
                                  std::uint8_t device_limit, std::uint8_t peer_limit) {
  if (asked == as_many_as_possible) return std::min(device_limit, peer_limit);
  if (id.ps == RDMA_PS_TCP && asked > device_limit) {
    return fail(EINVAL, "{} is {}, but the device allows at most {}", name, asked, device_limit);
  }
  return asked;
}

// The program's parameters, with defaults filled in and the ID's own QP named. On an active ID the
// peer's limits are not known yet.
Result<rdma_conn_param> complete_param(const Id& id, const rdma_conn_param* given, bool passive) {
  if (given == nullptr && id.qp == nullptr && (passive || id.ps == RDMA_PS_TCP)) {
    return fail(EINVAL, "the ID has no QP; call rdma_create_qp first, or name a QP in conn_param");
  }
  rdma_conn_param param = given != nullptr ? *given : default_param;
  if (param.private_data == nullptr) param.private_data_len = 0;
  if (id.qp != nullptr) {
    param.qp_num = id.qp->qp_num;
    param.srq = id.qp->srq != nullptr;
  }
  param.responder_resources = TRY(choose_limit(
      id, "responder_resources", param.responder_resources, id.device->max_responder_resources,
      passive ? id.responder_resources : as_many_as_possible));
  param.initiator_depth =
      TRY(choose_limit(id, "initiator_depth", param.initiator_depth, id.device->max_initiator_depth,
                       passive ? id.initiator_depth : as_many_as_possible));
  return param;
}

Bytes private_bytes(const void* data, std::uint8_t size) {
  return data == nullptr ? Bytes{} : Bytes{static_cast<const std::uint8_t*>(data), size};
}

Result<> require_external_qp(const Id& id) {
  if (id.qp != nullptr) return fail(EINVAL, "this call is for IDs without a QP of their own");
  return {};
}

// A QP whose connection failed flushes its work.
Result<> flush_on_failure(Id& id, Result<> sent) {
  if (!sent) std::ignore = set_qp_state(id, IBV_QPS_ERR);
  return sent;
}

}  // namespace

Result<> connect(rdma_cm_id* public_id, const rdma_conn_param* given) {
  LockedId id = TRY(LockedId::with_device(public_id));
  rdma_conn_param param = TRY(complete_param(*id, given, false));
  std::vector<std::uint8_t> prefixed = id->connect_prefix;
  if (!prefixed.empty()) {
    std::ranges::copy(private_bytes(param.private_data, param.private_data_len),
                      std::back_inserter(prefixed));
    if (prefixed.size() > UINT8_MAX) {
      return fail(EINVAL, "ai_connect and the private data come to {} bytes", prefixed.size());
    }
    param.private_data = prefixed.data();
    param.private_data_len = prefixed.size();
  }
  if (Result<> sent = id.backend().connect(id->handle, param, id->local_ece); !sent) {
    sent.error().why.insert(0, connection_name(*id) + ": ");
    return sent;
  }
  id->connection_open = !id->is_datagram();
  VERBENA_TRACE(trace::Topic::connection, "connecting {}: {}", connection_name(*id),
                describe(*id, param));
  return complete(id);
}

Result<> accept(rdma_cm_id* public_id, const rdma_conn_param* given) {
  LockedId id = TRY(LockedId::with_device(public_id));
  const rdma_conn_param param = TRY(complete_param(*id, given, true));
  id->responder_resources = param.responder_resources;
  id->initiator_depth = param.initiator_depth;
  TRY(start_passive_qp(id));
  // The reply names the vendor that the request named.
  const cma::Ece ece{id->remote_ece.vendor_id, id->local_ece.options};
  TRY(flush_on_failure(*id, id.backend().accept(id->handle, &*id, param, ece)));
  id->unaccepted = false;
  VERBENA_TRACE(trace::Topic::connection, "accepting {}: {}", connection_name(*id),
                describe(*id, param));
  if (id->is_datagram()) return {};
  id->connection_open = true;
  return complete(id);
}

Result<> establish(rdma_cm_id* public_id) {
  const LockedId id = TRY(LockedId::from(public_id));
  TRY(require_external_qp(*id));
  TRY(id.backend().establish(id->handle));
  VERBENA_TRACE(trace::Topic::connection, "established {}", connection_name(*id));
  return {};
}

Result<> reject(rdma_cm_id* public_id, wire::RejectReason reason, const void* private_data,
                std::uint8_t size) {
  const LockedId id = TRY(LockedId::from(public_id));
  TRY(id.backend().reject(id->handle, raw(reason), private_bytes(private_data, size)));
  VERBENA_TRACE(trace::Topic::connection, "rejecting {}", connection_name(*id));
  return {};
}

Result<> notify(rdma_cm_id* public_id, ibv_event_type event) {
  const LockedId id = TRY(LockedId::from(public_id));
  return id.backend().notify(id->handle, event);
}

Result<> disconnect(rdma_cm_id* public_id) {
  LockedId id = TRY(LockedId::with_device(public_id));
  // iWARP drains the send queue and closes its TCP connection in an orderly way.
  TRY(set_qp_state(*id, id->device->has_ib_transport() ? IBV_QPS_ERR : IBV_QPS_SQD));
  TRY(id.backend().disconnect(id->handle));
  // With no connection, no event is coming for a synchronous ID to wait for.
  if (!id->connection_open) return {};
  VERBENA_TRACE(trace::Topic::connection, "disconnecting {}", connection_name(*id));
  return complete(id);
}

Result<> set_local_ece(rdma_cm_id* public_id, const ibv_ece* ece) {
  const LockedId id = TRY(LockedId::from(public_id));
  TRY(require_external_qp(*id));
  if (TRY(required(ece, "ece"))->vendor_id == 0 || ece->comp_mask != 0) {
    return fail(EINVAL, "ece needs a vendor_id, and a comp_mask of zero");
  }
  id->local_ece = {ece->vendor_id, ece->options};
  return {};
}

Result<> get_remote_ece(rdma_cm_id* public_id, ibv_ece* ece) {
  const LockedId id = TRY(LockedId::from(public_id));
  TRY(require_external_qp(*id));
  *TRY(required(ece, "ece")) = {id->remote_ece.vendor_id, id->remote_ece.options, 0};
  return {};
}

}  // namespace verbena::rdmacm
