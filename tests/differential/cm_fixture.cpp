#include "cm_fixture.h"

#include <rdma/rdma_verbs.h>

#include <deque>

namespace differential {
namespace {

std::string describe_private_data(const void* data, std::size_t size) {
  return size == 0 && !data ? "" : " data=" + describe_bytes(data, size);
}

std::string describe_connection(const rdma_cm_event& event) {
  using std::to_string;
  const rdma_conn_param& conn = event.param.conn;
  std::string data = describe_private_data(conn.private_data, conn.private_data_len);
  if (conn.qp_num == 0 && event.event != RDMA_CM_EVENT_CONNECT_REQUEST) return data;
  return data + " responder=" + describe_depth(event.id->verbs, conn.responder_resources) +
         " initiator=" + describe_depth(event.id->verbs, conn.initiator_depth) +
         " flow=" + to_string(conn.flow_control) + " retry=" + to_string(conn.retry_count) +
         " rnr_retry=" + to_string(conn.rnr_retry_count) + " srq=" + to_string(conn.srq) +
         " qp=" + qp_name(conn.qp_num);
}

std::string describe_datagram(const rdma_cm_event& event) {
  const rdma_ud_param& ud = event.param.ud;
  const bool multicast =
      event.event == RDMA_CM_EVENT_MULTICAST_JOIN || event.event == RDMA_CM_EVENT_MULTICAST_ERROR;
  std::string data = multicast ? " context=" + name_of(ud.private_data)
                               : describe_private_data(ud.private_data, ud.private_data_len);
  if (ud.qp_num == 0) return data;
  return data + " qp=" + qp_name(ud.qp_num) + " qkey=" + std::to_string(ud.qkey) +
         " path=" + describe(ud.ah_attr);
}

}  // namespace

void show(const rdma_cm_event* event) {
  if (!event) return say("no event");
  std::string text = rdma_event_str(event->event) + std::string_view{"RDMA_CM_EVENT_"}.size();
  if (event->status < 0) text += " status=-" + error_name(-event->status);
  if (event->status > 0) text += " status=" + std::to_string(event->status);
  if (event->listen_id) text += " from " + name_of(event->listen_id);
  text +=
      event->id->qp_type == IBV_QPT_UD ? describe_datagram(*event) : describe_connection(*event);
  say("%s: %s", name_of(event->id).c_str(), text.c_str());
}

void show(rdma_cm_id* id) {
  say("%s: local=%s peer=%s device=%s pd=%s port=%d", name_of(id).c_str(),
      describe(rdma_get_local_addr(id)).c_str(), describe(rdma_get_peer_addr(id)).c_str(),
      id->verbs ? "yes" : "no", id->pd ? "yes" : "no", id->port_num);
}

void show_route(rdma_cm_id* id) {
  const rdma_ib_addr& ends = id->route.addr.addr.ibaddr;
  say("%s: sgid=%s dgid=%s pkey=%#x paths=%d", name_of(id).c_str(), describe(ends.sgid).c_str(),
      describe(ends.dgid).c_str(), ends.pkey, id->route.num_paths);
  for (int i = 0; i < id->route.num_paths; ++i) {
    const ibv_sa_path_rec& path = id->route.path_rec[i];
    say("path: sgid=%s dgid=%s pkey=%#x mtu=%s hops=%d class=%d sl=%d reversible=%d lifetime=%d",
        describe(path.sgid).c_str(), describe(path.dgid).c_str(), path.pkey,
        describe_mtu(id->verbs, path.mtu).c_str(), path.hop_limit, path.traffic_class, path.sl,
        path.reversible, path.packet_life_time);
  }
}

rdma_cm_id* Channel::new_id(const char* name, rdma_port_space space) const {
  rdma_cm_id* id = nullptr;
  MUST(rdma_create_id(channel_, &id, nullptr, space));
  set_name(id, name);
  return id;
}

rdma_cm_id* Channel::listen(Address address, rdma_port_space space, int backlog) const {
  rdma_cm_id* id = new_id("listener", space);
  MUST(rdma_bind_addr(id, address));
  MUST(rdma_listen(id, backlog));
  return id;
}

rdma_cm_id* Channel::route_to(Address address, rdma_port_space space) const {
  rdma_cm_id* id = new_id("client", space);
  MUST(rdma_resolve_addr(id, nullptr, address, timeout_ms));
  expect(RDMA_CM_EVENT_ADDR_RESOLVED);
  MUST(rdma_resolve_route(id, timeout_ms));
  return expect(RDMA_CM_EVENT_ROUTE_RESOLVED);
}

rdma_cm_event* Channel::event_within(int milliseconds) const {
  while (readable(fd(), milliseconds)) {
    rdma_cm_event* event = nullptr;
    MUST(rdma_get_cm_event(channel_, &event));
    if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST) set_name(event->id, "server");
    if (event->event != RDMA_CM_EVENT_TIMEWAIT_EXIT) return event;
    MUST(rdma_ack_cm_event(event));
  }
  return nullptr;
}

rdma_cm_event* Channel::hold() const {
  rdma_cm_event* event = event_within(patience_ms);
  if (!event) give_up("no event");
  return event;
}

rdma_cm_id* Channel::show_next() const {
  rdma_cm_event* event = hold();
  rdma_cm_id* id = event->id;
  show(event);
  MUST(rdma_ack_cm_event(event));
  return id;
}

rdma_cm_id* Channel::expect(rdma_cm_event_type type) const {
  rdma_cm_event* event = hold();
  rdma_cm_id* id = event->id;
  if (event->event != type) {
    show(event);
    give_up(std::string{"expected "} + rdma_event_str(type));
  }
  MUST(rdma_ack_cm_event(event));
  return id;
}

void Channel::show_idle() const {
  while (rdma_cm_event* event = event_within(moment_ms)) {
    show(event);
    MUST(rdma_ack_cm_event(event));
  }
  say("no event");
}

rdma_cm_id* new_synchronous_id(const char* name, rdma_port_space space) {
  rdma_cm_id* id = nullptr;
  MUST(rdma_create_id(nullptr, &id, nullptr, space));
  set_name(id, name);
  return id;
}

Handshake::Handshake(Step step, const char* ip, rdma_port_space space)
    : address(at(ip, port)),
      listener(server_events.listen(address, space)),
      client(client_events.new_id("client", space)) {
  advance(step);
}

void Handshake::advance(Step step) {
  while (reached < step) {
    reached = static_cast<Step>(reached + 1);
    switch (reached) {
      case listening: break;
      case address_resolved:
        MUST(rdma_resolve_addr(client, nullptr, address, timeout_ms));
        client_events.expect(RDMA_CM_EVENT_ADDR_RESOLVED);
        break;
      case route_resolved:
        MUST(rdma_resolve_route(client, timeout_ms));
        client_events.expect(RDMA_CM_EVENT_ROUTE_RESOLVED);
        MUST(create_qp(client));
        break;
      case request_sent:
        MUST(rdma_connect(client, params()));
        if (!readable(server_events.fd())) give_up("no request");
        break;
      case request_taken:
        server = server_events.expect(RDMA_CM_EVENT_CONNECT_REQUEST);
        MUST(create_qp(server));
        break;
      case accepted:
        MUST(rdma_accept(server, params()));
        if (!readable(client_events.fd())) give_up("no reply");
        break;
      case established:
        client_events.expect(RDMA_CM_EVENT_ESTABLISHED);
        if (server->qp_type != IBV_QPT_UD) server_events.expect(RDMA_CM_EVENT_ESTABLISHED);
        break;
      case disconnected:
        MUST(rdma_disconnect(client));
        server_events.expect(RDMA_CM_EVENT_DISCONNECTED);
        MUST(rdma_disconnect(server));
        client_events.expect(RDMA_CM_EVENT_DISCONNECTED);
        break;
    }
  }
}

ibv_qp_init_attr small_qp(ibv_qp_type type) {
  return {.cap = {.max_send_wr = 4, .max_recv_wr = 4, .max_send_sge = 1, .max_recv_sge = 1},
          .qp_type = type};
}

int create_qp(rdma_cm_id* id) {
  ibv_qp_init_attr attr = small_qp(id->qp_type);
  const int result = rdma_create_qp(id, nullptr, &attr);
  if (result == 0) name_qp(id);
  return result;
}

void name_qp(rdma_cm_id* id) {
  set_qp_name(id->qp->qp_num, name_of(id));
  set_name(id->qp, name_of(id));
  set_name(id->qp->send_cq, "sent");
  set_name(id->qp->recv_cq, "received");
}

void destroy(rdma_cm_id* id) {
  const std::string what = "destroy " + name_of(id);
  if (id->qp) rdma_destroy_qp(id);
  observed(what, rdma_destroy_id(id));
}

rdma_conn_param* params(std::string_view data) {
  static std::deque<rdma_conn_param> kept;
  return &kept.emplace_back(
      rdma_conn_param{.private_data = data.data(),
                      .private_data_len = static_cast<std::uint8_t>(data.size()),
                      .responder_resources = 1,
                      .initiator_depth = 1,
                      .retry_count = 7,
                      .rnr_retry_count = 7});
}

std::string_view filler(std::size_t size) {
  static const std::string bytes(255, 'x');
  return {bytes.data(), size};
}

rdma_conn_param* params_for_qp(std::uint32_t number) {
  rdma_conn_param* result = params();
  result->qp_num = number;
  return result;
}

char* post_receive(rdma_cm_id* id, std::uint64_t wr_id) {
  constexpr std::size_t size = 128;
  char* buffer = new char[size]{};
  ibv_mr* mr = MUST(rdma_reg_msgs(id, buffer, size));
  MUST(rdma_post_recv(id, reinterpret_cast<void*>(wr_id), buffer, size, mr));
  return buffer;
}

void show_transfer(rdma_cm_id* from, rdma_cm_id* to) {
  static char message[] = "ping";
  const char* received = post_receive(to, 1);
  ibv_mr* mr = MUST(rdma_reg_msgs(from, message, 4));
  MUST(rdma_post_send(from, nullptr, message, 4, mr, IBV_SEND_SIGNALED));
  show_completion(from->qp->send_cq);
  show_completion(to->qp->recv_cq);
  say("%s", describe_bytes(received, 5).c_str());
}

void show_qp_attr(rdma_cm_id* id, ibv_qp_state state) {
  ibv_qp_attr attr{.qp_state = state};
  int mask = 0;
  const std::string result = outcome(rdma_init_qp_attr(id, &attr, &mask));
  if (result != "0") return say("attributes for %s -> %s", state_name(state), result.c_str());
  say("attributes for %s -> mask=%#x %s", state_name(state), mask,
      describe(id->verbs, attr, mask).c_str());
}

}  // namespace differential
