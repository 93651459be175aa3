// Channels, IDs and connections for the rdma_cm scenarios. Nothing here is freed: each scenario has
// a process to itself, and destroys only what it means to observe.
#pragma once

#include <rdma/rdma_cma.h>

#include "address.h"
#include "describe.h"
#include "scenario.h"

namespace differential {

inline constexpr int timeout_ms = 2000;

void show(const rdma_cm_event* event);
// An ID's addresses, and whether it has a device.
void show(rdma_cm_id* id);
void show_route(rdma_cm_id* id);

class Channel {
 public:
  operator rdma_event_channel*() const { return channel_; }
  int fd() const { return channel_->fd; }

  rdma_cm_id* new_id(const char* name, rdma_port_space space = RDMA_PS_TCP) const;
  rdma_cm_id* listen(Address address, rdma_port_space space = RDMA_PS_TCP, int backlog = 8) const;
  // A client with its address and route resolved.
  rdma_cm_id* route_to(Address address, rdma_port_space space = RDMA_PS_TCP) const;

  // These wait for the next event. TIMEWAIT_EXIT comes by the clock, so they pass over it.
  // The ID that a request brings is named "server".
  rdma_cm_event* hold() const;
  rdma_cm_id* show_next() const;
  rdma_cm_id* expect(rdma_cm_event_type type) const;
  // Prints any events that arrive within a moment, or that there are none.
  void show_idle() const;

 private:
  rdma_cm_event* event_within(int milliseconds) const;

  rdma_event_channel* channel_ = MUST(rdma_create_event_channel());
};

// An ID without a channel, whose calls block.
rdma_cm_id* new_synchronous_id(const char* name, rdma_port_space space = RDMA_PS_TCP);
// A client and a server that can be stopped at any step of their handshake.
struct Handshake {
  enum Step {
    listening,
    address_resolved,
    route_resolved,  // and the client has its QP
    request_sent,    // and queued at the listener
    request_taken,   // and the server has its QP
    accepted,        // and the reply queued at the client
    established,
    disconnected,  // by the client, and both have seen it
  };

  explicit Handshake(Step step, const char* ip = host4, rdma_port_space space = RDMA_PS_TCP);
  void advance(Step step);

  Channel client_events;
  Channel server_events;
  Address address;
  rdma_cm_id* listener;
  rdma_cm_id* client;
  rdma_cm_id* server = nullptr;
  Step reached = listening;
};

ibv_qp_init_attr small_qp(ibv_qp_type type = IBV_QPT_RC);
// rdma_create_qp, with the QP and its queues named after the ID.
int create_qp(rdma_cm_id* id);
void name_qp(rdma_cm_id* id);
void destroy(rdma_cm_id* id);

// Parameters that last for the rest of the scenario. `data` must do so too.
rdma_conn_param* params(std::string_view data = {});
std::string_view filler(std::size_t size);
// For an ID without a QP.
rdma_conn_param* params_for_qp(std::uint32_t number);

template <class Value>
int set_option(rdma_cm_id* id, int name, Value value) {
  return rdma_set_option(id, RDMA_OPTION_ID, name, &value, sizeof value);
}

// Registered memory for an ID, posted as a receive with the given request ID.
char* post_receive(rdma_cm_id* id, std::uint64_t wr_id);
// Sends "ping" over an established connection and prints what both ends see.
void show_transfer(rdma_cm_id* from, rdma_cm_id* to);
// rdma_init_qp_attr for one state.
void show_qp_attr(rdma_cm_id* id, ibv_qp_state state);

}  // namespace differential
