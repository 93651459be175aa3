// The C entry points of librdmacm.so.1.

#include "base/abi.h"

#include <rdma/rdma_verbs.h>

#include "rdmacm/addressing.h"
#include "rdmacm/checks.h"
#include "rdmacm/connection.h"
#include "rdmacm/endpoint.h"
#include "rdmacm/events.h"
#include "rdmacm/explain.h"
#include "rdmacm/multicast.h"
#include "rdmacm/newer_abi.h"
#include "rdmacm/qp_states.h"
#include "rdmacm/queues.h"
#include "rdmacm/service_lookup.h"
#include "rdmacm/socket_address.h"

namespace verbena::rdmacm {
namespace {

template <class T>
T* handed_over(T* object) {
  return object;
}

template <class T, class Deleter>
T* handed_over(std::unique_ptr<T, Deleter> object) {
  return object.release();
}

// For the calls that return their object through a pointer.
template <class T, class Make>
int with_output(const char* name, T** output, Make make) {
  return with_errno(name, [&]() -> Result<> {
    TRY(required(output, "the pointer for the result"));
    *output = handed_over(TRY(make()));
    return {};
  });
}

__be16 port_of(const rdma_cm_id* id, sockaddr rdma_addr::* end) {
  return id != nullptr ? htons(to_address(id->route.addr.*end).port) : 0;
}

}  // namespace

extern "C" {

ibv_context** rdma_get_devices(int* num_devices) {
  int count = 0;
  ibv_context** list = with_pointer(__func__, [&]() -> Result<ibv_context**> {
    return TRY(Process::current())->devices.lend(count);
  });
  if (num_devices != nullptr) *num_devices = count;
  return list;
}

void rdma_free_devices(ibv_context** list) {
  with_errno(__func__, [&]() -> Result<> {
    if (list != nullptr) TRY(Process::current())->devices.take_back(list);
    return {};
  });
}

rdma_event_channel* rdma_create_event_channel() {
  return with_pointer(__func__, [] { return EventChannel::open(); });
}

void rdma_destroy_event_channel(rdma_event_channel* channel) {
  with_errno(__func__, [&] { return EventChannel::close(channel); });
}

int rdma_get_cm_event(rdma_event_channel* channel, rdma_cm_event** event) {
  return with_output(__func__, event, [&]() -> Result<EventPtr> {
    return next_event(TRY(EventChannel::use_to_wait(channel)));
  });
}

int rdma_ack_cm_event(rdma_cm_event* event) {
  return with_errno(__func__, [&]() -> Result<> {
    Acknowledge{}(static_cast<Event*>(TRY(required(event, "the event"))));
    return {};
  });
}

int rdma_write_cm_event(rdma_cm_id* id, rdma_cm_event_type event, int status, std::uint64_t arg) {
  return with_errno(__func__, [&]() -> Result<> {
    const auto type = static_cast<cma::EventType>(event);
    if (type != cma::EventType::user) return fail(EINVAL, "only RDMA_CM_EVENT_USER can be written");
    return write_event(TRY(LockedId::from(id)), type, status, arg);
  });
}

const char* rdma_event_str(rdma_cm_event_type event) {
  return full_name_of(static_cast<cma::EventType>(event));
}

int rdma_create_id(rdma_event_channel* channel, rdma_cm_id** id, void* context,
                   rdma_port_space ps) {
  const ibv_qp_type type = ps == RDMA_PS_UDP || ps == RDMA_PS_IPOIB ? IBV_QPT_UD : IBV_QPT_RC;
  return with_output(__func__, id, [&] { return create_id(channel, context, ps, type); });
}

int rdma_destroy_id(rdma_cm_id* id) {
  return with_errno(__func__, [&] { return destroy_id(id); });
}

int rdma_migrate_id(rdma_cm_id* id, rdma_event_channel* channel) {
  return with_errno(__func__, [&] { return migrate_id(id, channel); });
}

int rdma_set_option(rdma_cm_id* id, int level, int optname, void* optval, size_t optlen) {
  return with_errno(__func__, [&] { return set_option(id, level, optname, optval, optlen); });
}

int rdma_bind_addr(rdma_cm_id* id, sockaddr* addr) {
  return with_errno(__func__, [&] { return bind_address(id, addr); });
}

int rdma_listen(rdma_cm_id* id, int backlog) {
  return with_errno(__func__, [&] { return listen(id, backlog); });
}

int rdma_resolve_addr(rdma_cm_id* id, sockaddr* src_addr, sockaddr* dst_addr, int timeout_ms) {
  return with_errno(__func__,
                    [&] { return resolve_address(id, src_addr, dst_addr, timeout_ms * 1ms); });
}

int rdma_resolve_route(rdma_cm_id* id, int timeout_ms) {
  return with_errno(__func__, [&] { return resolve_route(id, timeout_ms * 1ms); });
}

__be16 rdma_get_src_port(rdma_cm_id* id) { return port_of(id, &rdma_addr::src_addr); }

__be16 rdma_get_dst_port(rdma_cm_id* id) { return port_of(id, &rdma_addr::dst_addr); }

int rdma_create_qp(rdma_cm_id* id, ibv_pd* pd, ibv_qp_init_attr* qp_init_attr) {
  return with_errno(__func__, [&] { return create_qp(id, pd, qp_init_attr); });
}

int rdma_create_qp_ex(rdma_cm_id* id, ibv_qp_init_attr_ex* qp_init_attr) {
  return with_errno(__func__, [&] { return create_qp(id, qp_init_attr); });
}

void rdma_destroy_qp(rdma_cm_id* id) {
  with_errno(__func__, [&] { return destroy_qp(id); });
}

int rdma_create_srq(rdma_cm_id* id, ibv_pd* pd, ibv_srq_init_attr* attr) {
  return with_errno(__func__, [&] { return create_srq(id, pd, attr); });
}

int rdma_create_srq_ex(rdma_cm_id* id, ibv_srq_init_attr_ex* attr) {
  return with_errno(__func__, [&] { return create_srq(id, attr); });
}

void rdma_destroy_srq(rdma_cm_id* id) {
  with_errno(__func__, [&] { return destroy_srq(id); });
}

int rdma_init_qp_attr(rdma_cm_id* id, ibv_qp_attr* qp_attr, int* qp_attr_mask) {
  return with_errno(__func__, [&] { return get_qp_attributes(id, qp_attr, qp_attr_mask); });
}

int rdma_connect(rdma_cm_id* id, rdma_conn_param* conn_param) {
  return with_errno(__func__, [&] { return connect(id, conn_param); });
}

int rdma_accept(rdma_cm_id* id, rdma_conn_param* conn_param) {
  return with_errno(__func__, [&] { return accept(id, conn_param); });
}

int rdma_establish(rdma_cm_id* id) {
  return with_errno(__func__, [&] { return establish(id); });
}

int rdma_reject(rdma_cm_id* id, const void* private_data, std::uint8_t private_data_len) {
  return with_errno(__func__, [&] {
    return reject(id, wire::RejectReason::consumer, private_data, private_data_len);
  });
}

int rdma_reject_ece(rdma_cm_id* id, const void* private_data, std::uint8_t private_data_len) {
  return with_errno(__func__, [&] {
    return reject(id, wire::RejectReason::vendor_option_unsupported, private_data,
                  private_data_len);
  });
}

int rdma_notify(rdma_cm_id* id, ibv_event_type event) {
  return with_errno(__func__, [&] { return notify(id, event); });
}

int rdma_disconnect(rdma_cm_id* id) {
  return with_errno(__func__, [&] { return disconnect(id); });
}

int rdma_set_local_ece(rdma_cm_id* id, ibv_ece* ece) {
  return with_errno(__func__, [&] { return set_local_ece(id, ece); });
}

int rdma_get_remote_ece(rdma_cm_id* id, ibv_ece* ece) {
  return with_errno(__func__, [&] { return get_remote_ece(id, ece); });
}

int rdma_join_multicast(rdma_cm_id* id, sockaddr* addr, void* context) {
  return with_errno(__func__, [&] { return join_group(id, addr, false, context); });
}

int rdma_join_multicast_ex(rdma_cm_id* id, rdma_cm_join_mc_attr_ex* mc_join_attr, void* context) {
  return with_errno(__func__, [&] { return join_group(id, mc_join_attr, context); });
}

int rdma_leave_multicast(rdma_cm_id* id, sockaddr* addr) {
  return with_errno(__func__, [&] { return leave_group(id, addr); });
}

int rdma_create_ep(rdma_cm_id** id, rdma_addrinfo* res, ibv_pd* pd,
                   ibv_qp_init_attr* qp_init_attr) {
  return with_output(__func__, id, [&] { return create_endpoint(res, pd, qp_init_attr); });
}

int rdma_get_request(rdma_cm_id* listen, rdma_cm_id** id) {
  return with_output(__func__, id, [&] { return get_request(listen); });
}

void rdma_destroy_ep(rdma_cm_id* id) {
  with_errno(__func__, [&] { return destroy_endpoint(id); });
}

int rdma_getaddrinfo(const char* node, const char* service, const rdma_addrinfo* hints,
                     rdma_addrinfo** res) {
  return with_errno(__func__, [&]() -> Result<int> {
    TRY(required(res, "the pointer for the result"));
    AddressInfo found;
    const int status = TRY(get_address_info(node, service, hints, found));
    if (status == 0) *res = found.release();
    return status;
  });
}

void rdma_freeaddrinfo(rdma_addrinfo* res) { FreeAddressInfo{}(res); }

int rdma_resolve_addrinfo(rdma_cm_id* id, const char* node, const char* service,
                          const rdma_addrinfo* hints) {
  return with_errno(__func__, [&] { return resolve_address_info(id, node, service, hints); });
}

int rdma_query_addrinfo(rdma_cm_id* id, rdma_addrinfo** info) {
  return with_output(__func__, info, [&] { return take_address_info(id); });
}

}  // extern "C"

}  // namespace verbena::rdmacm
