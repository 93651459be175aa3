#pragma once

// What the benchmark programs share. They use the public API only, and end at the first failure.

#include <arpa/inet.h>
#include <err.h>
#include <rdma/rdma_cma.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <fstream>
#include <utility>

using Clock = std::chrono::steady_clock;

inline double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

inline void check(bool succeeded, const char* what) {
  if (!succeeded) err(1, "%s", what);
}

inline int number(const char* text) { return static_cast<int>(std::strtol(text, nullptr, 10)); }

inline sockaddr_in loopback(int port) { return {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}}; }
inline sockaddr* generic(sockaddr_in& address) { return reinterpret_cast<sockaddr*>(&address); }

inline long resident_bytes() {
  long size = 0, resident = 0;
  std::ifstream{"/proc/self/statm"} >> size >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

/// One process's channel, and the CQ that its QPs share.
class Side {
 public:
  explicit Side(int completions = 16) : completions_(completions) {
    check(channel_, "rdma_create_event_channel");
  }

  ibv_cq* cq() const { return cq_; }

  void listen(int port) {
    rdma_cm_id* listener = create_id();
    sockaddr_in address = loopback(port);
    check(rdma_bind_addr(listener, generic(address)) == 0, "rdma_bind_addr");
    check(rdma_listen(listener, 0) == 0, "rdma_listen");
  }

  void accept(rdma_cm_id* id) {
    create_qp(id);
    check(rdma_accept(id, nullptr) == 0, "rdma_accept");
  }

  void resolve(int port) {
    sockaddr_in address = loopback(port);
    check(rdma_resolve_addr(create_id(), nullptr, generic(address), 2000) == 0,
          "rdma_resolve_addr");
  }

  /// Takes the next step after `resolve`, if the event calls for one.
  bool goes_on_connecting(rdma_cm_id* id, rdma_cm_event_type type) {
    if (type == RDMA_CM_EVENT_ADDR_RESOLVED) {
      check(rdma_resolve_route(id, 2000) == 0, "rdma_resolve_route");
    } else if (type == RDMA_CM_EVENT_ROUTE_RESOLVED) {
      create_qp(id);
      check(rdma_connect(id, nullptr) == 0, "rdma_connect");
    } else {
      return false;
    }
    return true;
  }

  std::pair<rdma_cm_id*, rdma_cm_event_type> next() {
    rdma_cm_event* event = nullptr;
    check(rdma_get_cm_event(channel_, &event) == 0, "rdma_get_cm_event");
    if (event->status != 0) errx(1, "%s, status %d", rdma_event_str(event->event), event->status);
    const std::pair taken{event->id, event->event};
    rdma_ack_cm_event(event);
    return taken;
  }

 private:
  rdma_cm_id* create_id() {
    rdma_cm_id* id = nullptr;
    check(rdma_create_id(channel_, &id, nullptr, RDMA_PS_TCP) == 0, "rdma_create_id");
    return id;
  }

  void create_qp(rdma_cm_id* id) {
    if (!cq_) cq_ = ibv_create_cq(id->verbs, completions_, nullptr, nullptr, 0);
    ibv_qp_init_attr attributes{
        .send_cq = cq_, .recv_cq = cq_, .cap = {2, 2, 1, 1}, .qp_type = IBV_QPT_RC};
    check(cq_ && rdma_create_qp(id, nullptr, &attributes) == 0, "rdma_create_qp");
  }

  int completions_;
  rdma_event_channel* channel_ = rdma_create_event_channel();
  ibv_cq* cq_ = nullptr;
};
