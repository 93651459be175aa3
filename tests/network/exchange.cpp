// exchange [--listen HOST PORT COUNT] [--connect HOST PORT]... [--bytes N] [--largest N] [--hold]
//          [--after FILE] [--fork] [--leave]
//
// An ordinary librdmacm program that moves checked data. Each connection that it makes carries N
// bytes of sends, of writes that are read back, and of atomics that must each run once. It also
// serves COUNT connections. It prints one line for each event, and fails at the first wrong byte.
// Options act in order. With --hold, it leaves disconnecting to the peer, and with --leave it
// exits with the first checked connection still open.
// --after waits until FILE exists. --fork leaves a child that does nothing for a minute.

#include <arpa/inet.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <rdma/rdma_cma.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <list>
#include <string>

#include "support/checked_traffic.h"

namespace {

using namespace checked_traffic;

std::string address_text(int family, const void* address) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  return inet_ntop(family, address, text.data(), text.size());
}

class Exchange {
 public:
  std::uint64_t bytes = 1 << 20;
  std::uint32_t largest = 1 << 14;
  bool hold = false, leave = false;

  Exchange() { require(events_ != nullptr, "rdma_create_event_channel"); }

  void listen(const char* host, const char* port, int count) {
    rdma_cm_id* id = nullptr;
    require(rdma_create_id(events_, &id, nullptr, RDMA_PS_TCP) == 0, "rdma_create_id");
    require(rdma_bind_addr(id, look_up(host, port, RAI_PASSIVE)->ai_src_addr) == 0,
            "rdma_bind_addr");
    require(rdma_listen(id, 1024) == 0, "rdma_listen");
    open_ += count;
    say("listening");
  }

  void connect(const char* host, const char* port) {
    Connection& connection = connections_.emplace_back();
    connection.active = true;
    Plan& plan =
        connection.plan = {0, largest, static_cast<std::uint32_t>(mix(getpid()) + ++open_)};
    for (std::uint64_t total = 0; total < bytes; ++plan.steps)
      total += plan.size_of(plan.steps) * (plan.steps % 3 == 1 ? 2 : 1);
    require(rdma_create_id(events_, &connection.id, &connection, RDMA_PS_TCP) == 0,
            "rdma_create_id");
    require(
        rdma_resolve_addr(connection.id, nullptr, look_up(host, port, 0)->ai_dst_addr, 2000) == 0,
        "rdma_resolve_addr");
  }

  void run() {
    fcntl(events_->fd, F_SETFL, O_NONBLOCK);
    while (open_ > 0) {
      std::array inputs{pollfd{events_->fd, POLLIN, 0},
                        pollfd{cq_ ? cq_->channel->fd : -1, POLLIN, 0}};
      poll(inputs.data(), inputs.size(), -1);
      if (inputs[1].revents != 0) rearm();
      take_completions();
      for (rdma_cm_event* event = nullptr; rdma_get_cm_event(events_, &event) == 0;) {
        handle(*event);
        rdma_ack_cm_event(event);
      }
    }
  }

 private:
  static rdma_addrinfo* look_up(const char* host, const char* port, int flags) {
    const rdma_addrinfo hints{.ai_flags = flags | RAI_NUMERICHOST | RAI_NOROUTE,
                              .ai_port_space = RDMA_PS_TCP};
    rdma_addrinfo* found = nullptr;
    require(rdma_getaddrinfo(host, port, &hints, &found) == 0, "rdma_getaddrinfo");
    return found;
  }

  void prepare(Connection& connection) {
    ibv_context* device = connection.id->verbs;
    if (!cq_) {
      domain_ = ibv_alloc_pd(device);
      cq_ = ibv_create_cq(device, 16384, nullptr, ibv_create_comp_channel(device), 0);
      require(domain_ && cq_ && ibv_req_notify_cq(cq_, 0) == 0, "making a CQ");
    }
    require(connection.prepare(domain_, cq_), "rdma_create_qp");
  }

  void accept(const rdma_cm_event& event) {
    Connection& connection = connections_.emplace_back(event.id);
    event.id->context = &connection;
    std::memcpy(&connection.plan, event.param.conn.private_data, sizeof(Plan));
    prepare(connection);
    const Target target = connection.offer();
    rdma_conn_param reply = terms(target);
    require(rdma_accept(event.id, &reply) == 0, "rdma_accept");
    require(connection.shorten_rnr_timer(), "ibv_modify_qp");
    const rdma_addr& ends = event.id->route.addr;
    const bool v4 = ends.src_addr.sa_family == AF_INET;
    say("accepted at {} with GID {} from {}",
        v4 ? address_text(AF_INET, &ends.src_sin.sin_addr)
           : address_text(AF_INET6, &ends.src_sin6.sin6_addr),
        address_text(AF_INET6, &ends.addr.ibaddr.sgid),
        address_text(AF_INET6, &ends.addr.ibaddr.dgid));
  }

  void handle(const rdma_cm_event& event) {
    auto* connection = static_cast<Connection*>(event.id->context);
    switch (event.event) {
      case RDMA_CM_EVENT_ADDR_RESOLVED:
        // With many processes on few busy processors, a peer may not run for seconds.
        rdma_set_option(event.id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &ack_timeout_, 1);
        return require(rdma_resolve_route(event.id, 2000) == 0, "rdma_resolve_route");
      case RDMA_CM_EVENT_ROUTE_RESOLVED: {
        prepare(*connection);
        rdma_conn_param request = terms(connection->plan);
        return require(rdma_connect(event.id, &request) == 0, "rdma_connect");
      }
      case RDMA_CM_EVENT_CONNECT_REQUEST: return accept(event);
      case RDMA_CM_EVENT_ESTABLISHED:
        say("established");
        if (!connection->active) return;
        std::memcpy(&connection->target, event.param.conn.private_data, sizeof(Target));
        return connection->start_steps();
      case RDMA_CM_EVENT_DISCONNECTED: return end(*connection);
      case RDMA_CM_EVENT_TIMEWAIT_EXIT: return;
      case RDMA_CM_EVENT_ADDR_CHANGE: return say("address changed");
      default:
        require(false, fmt::format("{}, status {}", rdma_event_str(event.event), event.status));
    }
  }

  void end(Connection& connection) {
    const auto time = std::chrono::system_clock::now().time_since_epoch();
    say("disconnected at {}", time / std::chrono::microseconds{1});
    take_completions();
    const std::uint32_t due =
        connection.active ? connection.plan.steps : (connection.plan.steps + 2) / 3;
    require(connection.finished == due, "the connection ended early");
    rdma_disconnect(connection.id);
    --open_;
  }

  void rearm() {
    void* context = nullptr;
    require(ibv_get_cq_event(cq_->channel, &cq_, &context) == 0, "ibv_get_cq_event");
    ibv_ack_cq_events(cq_, 1);
    ibv_req_notify_cq(cq_, 0);
  }

  void take_completions() {
    for (ibv_wc done{}; cq_ && ibv_poll_cq(cq_, 1, &done) == 1;) {
      require(done.wr_id != 0, ibv_wc_status_str(done.status));
      auto& connection = *reinterpret_cast<Connection*>(done.wr_id);
      if (!connection.active && done.status == IBV_WC_WR_FLUSH_ERR) continue;
      require(done.status == IBV_WC_SUCCESS, ibv_wc_status_str(done.status));
      if (!connection.active) {
        connection.finish_receive(done.byte_len);
        continue;
      }
      connection.finish_step();
      if (connection.finished != connection.plan.steps) continue;
      say("checked");
      if (leave) std::exit(0);
      if (!hold) rdma_disconnect(connection.id);
    }
  }

  rdma_event_channel* events_ = rdma_create_event_channel();
  ibv_pd* domain_ = nullptr;
  ibv_cq* cq_ = nullptr;
  std::list<Connection> connections_;
  int open_ = 0;
  std::uint8_t ack_timeout_ = 22;
};

}  // namespace

int main(int argc, char** argv) {
  Exchange exchange;
  const auto number = [](const char* text) { return std::strtoull(text, nullptr, 10); };
  for (char** word = argv + 1; word < argv + argc; ++word) {
    const auto is = [&](std::string_view option, int values) {
      return *word == option && (word += values) < argv + argc;
    };
    if (is("--listen", 3)) {
      exchange.listen(word[-2], word[-1], number(*word));
    } else if (is("--connect", 2)) {
      exchange.connect(word[-1], *word);
    } else if (is("--bytes", 1)) {
      exchange.bytes = number(*word);
    } else if (is("--largest", 1)) {
      exchange.largest = number(*word);
    } else if (is("--after", 1)) {
      while (access(*word, F_OK) != 0) usleep(20'000);
    } else if (is("--leave", 0)) {
      exchange.leave = true;
    } else if (is("--fork", 0)) {
      if (fork() == 0) _exit(static_cast<int>(sleep(60)));
    } else {
      require(is("--hold", 0), "usage");
      exchange.hold = true;
    }
  }
  exchange.run();
}
