#include "rdmacm/endpoint.h"

#include "rdmacm/addressing.h"
#include "rdmacm/checks.h"
#include "rdmacm/events.h"
#include "rdmacm/queues.h"

namespace verbena::rdmacm {
namespace {

constexpr Duration endpoint_timeout = 2s;

Result<> prepare_listener(Id& id, const rdma_addrinfo& info, ibv_pd* pd,
                          const ibv_qp_init_attr* qp_attributes) {
  TRY(bind_address(&id, info.ai_src_len != 0 ? info.ai_src_addr : nullptr));
  if (pd != nullptr) id.pd = pd;
  if (qp_attributes != nullptr) {
    id.request_qp = std::make_unique<ibv_qp_init_attr>(*qp_attributes);
    id.request_qp->qp_type = id.qp_type;
  }
  return {};
}

Result<> prepare_client(Id& id, const rdma_addrinfo& info, ibv_pd* pd,
                        ibv_qp_init_attr* qp_attributes) {
  TRY(resolve_address(&id, info.ai_src_len != 0 ? info.ai_src_addr : nullptr,
                      info.ai_dst_len != 0 ? info.ai_dst_addr : nullptr, endpoint_timeout));
  if (info.ai_route_len != 0) {
    const auto* route = static_cast<const std::uint8_t*>(TRY(required(info.ai_route, "ai_route")));
    TRY(set_route(&id, {route, info.ai_route_len}));
  } else {
    TRY(resolve_route(&id, endpoint_timeout));
  }
  if (qp_attributes != nullptr) {
    qp_attributes->qp_type = id.qp_type;
    TRY(create_qp(&id, pd, qp_attributes));
  }
  if (info.ai_connect_len != 0) {
    const auto* data =
        static_cast<const std::uint8_t*>(TRY(required(info.ai_connect, "ai_connect")));
    id.connect_prefix.assign(data, data + info.ai_connect_len);
  }
  return {};
}

}  // namespace

Result<rdma_cm_id*> create_endpoint(const rdma_addrinfo* info, ibv_pd* pd,
                                    ibv_qp_init_attr* qp_attributes) {
  TRY(required(info, "the address information"));
  Endpoint endpoint{
      TRY(create_id(nullptr, nullptr, static_cast<rdma_port_space>(info->ai_port_space),
                    static_cast<ibv_qp_type>(info->ai_qp_type)))};
  Id& id = static_cast<Id&>(*endpoint);
  TRY((info->ai_flags & RAI_PASSIVE) != 0 ? prepare_listener(id, *info, pd, qp_attributes)
                                          : prepare_client(id, *info, pd, qp_attributes));
  return endpoint.release();
}

Result<rdma_cm_id*> get_request(rdma_cm_id* listener) {
  LockedId id = TRY(LockedId::from(listener));
  if (!id->is_synchronous()) {
    return fail(EINVAL, "the listener has an event channel; use rdma_get_cm_event on that");
  }
  EventPtr event = TRY(await_event(id));
  if (event->event != RDMA_CM_EVENT_CONNECT_REQUEST) {
    TRY(keep_event(*id, std::move(event)));
    return fail(EINVAL, "the listener's next event was not a connection request");
  }
  Endpoint requested{event->id};
  if (id->request_qp) {
    ibv_qp_init_attr attributes = *id->request_qp;
    TRY(create_qp(requested.get(), id->pd, &attributes));
  }
  // The new ID keeps the request for as long as it likes, and the listener need not wait for it.
  release_holder(*event);
  requested->event = event.release();
  return requested.release();
}

Result<> destroy_endpoint(rdma_cm_id* id) {
  TRY(own_id(id));
  if (id->qp != nullptr) std::ignore = destroy_qp(id);
  if (id->srq != nullptr) std::ignore = destroy_srq(id);
  return destroy_id(id);
}

void DestroyEndpoint::operator()(rdma_cm_id* id) const {
  const Uncancellable whole;
  std::ignore = destroy_endpoint(id);
}

}  // namespace verbena::rdmacm
