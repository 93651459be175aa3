// Event channels as descriptors: polling, signals, cancellation and migration.
#include <fcntl.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <csignal>

#include "interrupt.h"

#include "cm_fixture.h"

namespace differential {
namespace {

rdma_cm_id* queue_event(const Channel& channel, const char* name = "id") {
  rdma_cm_id* id = channel.new_id(name);
  MUST(rdma_resolve_addr(id, nullptr, at(host4, port), timeout_ms));
  if (!readable(channel.fd())) give_up("no event");
  return id;
}

int get_event(rdma_event_channel* channel) {
  rdma_cm_event* event = nullptr;
  return rdma_get_cm_event(channel, &event);
}

int wait_for(int epoll, int milliseconds) {
  epoll_event ready{};
  return epoll_wait(epoll, &ready, 1, milliseconds);
}

int new_epoll(const Channel& channel, std::uint32_t events) {
  const int epoll = epoll_create1(0);
  epoll_event watch{.events = events};
  MUST(epoll_ctl(epoll, EPOLL_CTL_ADD, channel.fd(), &watch));
  return epoll;
}

SCENARIO(channel_descriptor_flags) {
  const Channel channel;
  SHOW(fcntl(channel.fd(), F_GETFD) == FD_CLOEXEC);
  SHOW(fcntl(channel.fd(), F_GETFL) & O_NONBLOCK);
  const int fd = channel.fd();
  rdma_destroy_event_channel(channel);
  SEE(fcntl(fd, F_GETFD));
}

SCENARIO(channel_null_event) {
  SEE(rdma_get_cm_event(Channel{}, nullptr));
  SEE(rdma_ack_cm_event(nullptr));
}

SCENARIO(channel_nonblocking) {
  const Channel channel;
  set_nonblocking(channel.fd());
  SEE(get_event(channel));
  queue_event(channel);
  SEE(get_event(channel));
  SEE(get_event(channel));
}

SCENARIO(channel_blocks_again_without_the_flag) {
  const Channel channel;
  set_nonblocking(channel.fd());
  SEE(get_event(channel));
  MUST(fcntl(channel.fd(), F_SETFL, 0));
  observe_blocking(
      "rdma_get_cm_event", [&] { return get_event(channel); },
      [&] { SEE(rdma_resolve_addr(channel.new_id("id"), nullptr, at(host4), timeout_ms)); });
}

SCENARIO(channel_readable_while_events_wait) {
  const Channel channel;
  SHOW(readable(channel.fd(), 0));
  // Migration brings events that are known to be queued already.
  for (const char* name : {"first", "second"})
    MUST(rdma_migrate_id(queue_event({}, name), channel));
  for (int i = 0; i < 2; ++i) {
    SHOW(readable(channel.fd(), 0));
    channel.show_next();
  }
  SHOW(readable(channel.fd(), 0));
}

SCENARIO(channel_unreadable_after_id_is_destroyed) {
  const Channel channel;
  destroy(queue_event(channel));
  SHOW(readable(channel.fd(), 0));
}

SCENARIO(channel_level_triggered_epoll) {
  const Channel channel;
  const int epoll = new_epoll(channel, EPOLLIN);
  SHOW(wait_for(epoll, 0));
  queue_event(channel);
  SHOW(wait_for(epoll, 0));
  SHOW(wait_for(epoll, 0));
  channel.show_next();
  SHOW(wait_for(epoll, 0));
}

SCENARIO(channel_edge_triggered_epoll) {
  const Channel channel;
  const int epoll = new_epoll(channel, EPOLLIN | EPOLLET);
  for (int unread = 0; unread < 3; ++unread) {
    queue_event(channel);
    SHOW(wait_for(epoll, patience_ms));
    SHOW(wait_for(epoll, 0));
  }
}

SCENARIO(channel_two_waiting_threads) {
  const Channel channel;
  const auto wait = [&] { return get_event(channel); };
  observe_blocking("first", wait, [&] {
    observe_blocking("second", wait, [&] {
      for (int i = 0; i < 2; ++i) {
        MUST(rdma_resolve_addr(channel.new_id("id"), nullptr, at(host4), timeout_ms));
      }
    });
  });
}

SCENARIO(signal_interrupts_get_event) {
  const Channel channel;
  {
    const Interruptions signals{0};
    SEE(get_event(channel));
  }
  queue_event(channel);
  channel.show_next();
}

SCENARIO(signal_restarts_get_event) {
  const Channel channel;
  observe_blocking(
      "rdma_get_cm_event",
      [&] {
        const Interruptions signals{SA_RESTART};
        return get_event(channel);
      },
      [&] { MUST(rdma_resolve_addr(channel.new_id("id"), nullptr, at(host4), timeout_ms)); });
}

SCENARIO(signal_interrupts_get_request) {
  rdma_cm_id* listener = new_synchronous_id("listener");
  MUST(rdma_listen(listener, 1));
  rdma_cm_id* id = nullptr;
  const Interruptions signals{0};
  SEE(rdma_get_request(listener, &id));
}

SCENARIO(signal_interrupts_synchronous_connect) {
  const Handshake h{Handshake::route_resolved};
  MUST(rdma_migrate_id(h.client, nullptr));
  const Interruptions signals{0};
  SEE(rdma_connect(h.client, params()));
}

SCENARIO(signal_handlers_and_mask_are_untouched) {
  const auto snapshot = [] {
    sigset_t mask;
    pthread_sigmask(SIG_SETMASK, nullptr, &mask);
    std::string state;
    for (int number = 1; number < 32; ++number) {
      struct sigaction action{};
      sigaction(number, nullptr, &action);
      state += action.sa_handler == SIG_DFL ? 'd' : 'h';
      state += sigismember(&mask, number) ? 'b' : 'u';
    }
    return state;
  };
  const std::string before = snapshot();
  const Handshake h{Handshake::disconnected};
  SHOW(snapshot() == before);
}

SCENARIO(signal_stays_pending_while_blocked) {
  const Handshake h{Handshake::established};
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &set, nullptr);
  kill(getpid(), SIGTERM);
  pause_ms(moment_ms);
  SHOW(sigwaitinfo(&set, nullptr) == SIGTERM);
}

SCENARIO(cancel_thread_in_get_event) {
  const Channel channel;
  show_cancellation([&] { get_event(channel); });
  queue_event(channel);
  channel.show_next();
}

SCENARIO(migrate_takes_queued_events) {
  const Channel from;
  const Channel to;
  rdma_cm_id* id = queue_event(from);
  SEE(rdma_migrate_id(id, to));
  SHOW(id->channel == to);
  SHOW(readable(from.fd(), 0));
  to.show_next();
}

SCENARIO(migrate_leaves_other_ids_events) {
  const Channel from;
  const Channel to;
  queue_event(from, "stays");
  SEE(rdma_migrate_id(queue_event(from, "moves"), to));
  from.show_next();
  to.show_next();
}

SCENARIO(migrate_to_same_channel) {
  const Channel channel;
  SEE(rdma_migrate_id(queue_event(channel), channel));
  channel.show_next();
}

SCENARIO(migrate_waits_for_acknowledgement) {
  const Channel from;
  const Channel to;
  rdma_cm_id* id = queue_event(from);
  rdma_cm_event* event = from.hold();
  observe_blocking(
      "rdma_migrate_id", [&] { return rdma_migrate_id(id, to); },
      [&] { SEE(rdma_ack_cm_event(event)); });
}

SCENARIO(migrate_connection) {
  const Handshake h{Handshake::established};
  const Channel to;
  SEE(rdma_migrate_id(h.server, to));
  destroy(h.listener);
  rdma_destroy_event_channel(h.server_events);
  MUST(rdma_disconnect(h.client));
  to.show_next();
}

SCENARIO(migrate_listener) {
  const Handshake h{Handshake::route_resolved};
  const Channel to;
  SEE(rdma_migrate_id(h.listener, to));
  MUST(rdma_connect(h.client, params()));
  const rdma_cm_id* server = to.show_next();
  SHOW(server->channel == to);
}

SCENARIO(migrate_to_synchronous_and_back) {
  Handshake h{Handshake::listening};
  SEE(rdma_migrate_id(h.client, nullptr));
  SEE(rdma_migrate_id(h.client, nullptr));
  SEE(rdma_resolve_addr(h.client, nullptr, h.address, timeout_ms));
  show(h.client->event);
  SEE(rdma_migrate_id(h.client, h.client_events));
  show(h.client->event);
  SEE(rdma_resolve_route(h.client, timeout_ms));
  h.client_events.show_next();
}

}  // namespace
}  // namespace differential
