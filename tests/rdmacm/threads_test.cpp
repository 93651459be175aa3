// Threads that race over one ID, are cancelled in a call, or fork.

#include <fcntl.h>
#include <gmock/gmock.h>
#include <pthread.h>
#include <rdma/rdma_verbs.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <fstream>
#include <functional>
#include <future>
#include <random>
#include <thread>

#include "rdmacm/fixture.h"

namespace {

using namespace std::chrono_literals;

constexpr int rounds = 100;

bool is_asleep(pid_t thread) {
  std::ifstream status{"/proc/self/task/" + std::to_string(thread) + "/status"};
  std::string word;
  while (status >> word && word != "State:") continue;
  return status >> word && word == "S";
}

/// A thread that is cancelled when it goes out of scope.
class Cancellable {
 public:
  explicit Cancellable(std::function<void()> body) : body_(std::move(body)) {
    const auto run = [](void* argument) -> void* {
      auto& self = *static_cast<Cancellable*>(argument);
      self.tid_ = gettid();
      self.body_();
      return nullptr;
    };
    pthread_create(&thread_, nullptr, run, this);
  }
  Cancellable(const Cancellable&) = delete;
  ~Cancellable() {
    void* result = nullptr;
    pthread_cancel(thread_);
    pthread_join(thread_, &result);
    EXPECT_EQ(result, PTHREAD_CANCELED);
  }

  void wait_until_asleep() const {
    do std::this_thread::sleep_for(1ms);
    while (!is_asleep(tid_));
  }

 private:
  std::function<void()> body_;
  std::atomic<pid_t> tid_ = 0;
  pthread_t thread_{};
};

/// Fetches and acknowledges a channel's events until it is destroyed.
Cancellable serve(rdma_event_channel* channel, std::function<void(const rdma_cm_event&)> handle) {
  return Cancellable{[channel, handle = std::move(handle)] {
    for (rdma_cm_event* event = nullptr; rdma_get_cm_event(channel, &event) == 0;) {
      pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, nullptr);
      handle(*event);
      rdma_ack_cm_event(event);
      pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, nullptr);
    }
  }};
}

/// The same by polling, because the kernel wakes nobody for the events that a migration brings.
std::jthread poll_for_events(rdma_event_channel* channel,
                             std::function<void(const rdma_cm_event&)> handle) {
  return std::jthread{[channel, handle = std::move(handle)](const std::stop_token& stop) {
    fcntl(channel->fd, F_SETFL, O_NONBLOCK);
    for (rdma_cm_event* event = nullptr; !stop.stop_requested();
         std::this_thread::sleep_for(50us)) {
      if (rdma_get_cm_event(channel, &event) != 0) continue;
      handle(*event);
      rdma_ack_cm_event(event);
    }
  }};
}

/// A thread that makes one call after a delay.
class Racer {
 public:
  Racer(std::chrono::microseconds delay, std::function<int()> call)
      : error_(std::async(std::launch::async, [this, delay, call = std::move(call)] {
          std::this_thread::sleep_for(delay);
          tid_ = gettid();
          return error_of(call());
        })) {}

  void wait_until_done_or_asleep() const {
    while (error_.wait_for(200us) == std::future_status::timeout && !is_asleep(tid_)) continue;
  }
  int error() { return error_.get(); }

 private:
  std::atomic<pid_t> tid_ = 0;
  std::future<int> error_;
};

void ignore_event(const rdma_cm_event&) {}

/// Runs `call` while an event of the ID is unacknowledged. It must wait for that, and then succeed.
void expect_wait_for_acknowledgement(rdma_event_channel* channel, std::function<int()> call) {
  rdma_cm_event* event = nullptr;
  ASSERT_EQ(rdma_get_cm_event(channel, &event), 0);
  auto outcome = std::async(std::launch::async, std::move(call));
  EXPECT_EQ(outcome.wait_for(50ms), std::future_status::timeout);
  rdma_ack_cm_event(event);
  EXPECT_EQ(outcome.get(), 0);
}

TEST(Threads, DestroyAndMigrateWaitForAcknowledgements) {
  const Peers peers;
  rdma_cm_id* id = start_resolving(peers.clients);
  expect_wait_for_acknowledgement(peers.clients,
                                  [&] { return rdma_migrate_id(id, peers.servers); });
  ASSERT_EQ(rdma_resolve_route(id, 20'000), 0);
  expect_wait_for_acknowledgement(peers.servers, [&] { return rdma_destroy_id(id); });
}

TEST(Threads, NoEventOutlivesTheDestroyOfItsId) {
  const Peers peers;
  std::array<std::atomic<bool>, rounds> destroyed{};
  const auto check = [](const rdma_cm_event& event) {
    EXPECT_EQ(event.event, RDMA_CM_EVENT_ADDR_RESOLVED);
    EXPECT_FALSE(*static_cast<std::atomic<bool>*>(event.id->context));
  };
  const Cancellable first = serve(peers.clients, check), second = serve(peers.clients, check);
  sockaddr_in address = local_address(htons(1));
  for (int round = 0; round < rounds; ++round) {
    rdma_cm_id* id = nullptr;
    ASSERT_EQ(rdma_create_id(peers.clients, &id, &destroyed[round], RDMA_PS_TCP), 0);
    ASSERT_EQ(rdma_resolve_addr(id, nullptr, as_sockaddr(address), 20'000), 0);
    std::this_thread::sleep_for(round * 1us);
    ASSERT_EQ(rdma_destroy_id(id), 0);
    destroyed[round] = true;
  }
}

TEST(Threads, MigrationLosesNoEventAndRepeatsNone) {
  const Peers peers;
  std::atomic<int> resolved = 0;
  const auto count = [&](const rdma_cm_event& event) {
    EXPECT_EQ(event.event, RDMA_CM_EVENT_ADDR_RESOLVED);
    ++resolved;
  };
  const std::array pollers{poll_for_events(peers.clients, count),
                           poll_for_events(peers.servers, count)};
  for (int round = 1; round <= rounds; ++round) {
    rdma_cm_id* id = start_resolving(peers.clients);
    for (bool away = true; resolved < round; away = !away) {
      ASSERT_EQ(rdma_migrate_id(id, away ? peers.servers : peers.clients), 0);
      std::this_thread::yield();
    }
    ASSERT_EQ(rdma_destroy_id(id), 0);
    ASSERT_EQ(resolved, round);
  }
}

TEST(Threads, CrossingDisconnectsGiveEachSideOneEvent) {
  for (int round = 0; round < rounds / 10; ++round) {
    Peers peers;
    const auto [client, server] = peers.connect();
    {
      const std::array threads{std::jthread{rdma_disconnect, client},
                               std::jthread{rdma_disconnect, client},
                               std::jthread{rdma_disconnect, server}};
    }
    for (rdma_event_channel* channel : {peers.clients, peers.servers}) {
      expect_event(channel, RDMA_CM_EVENT_DISCONNECTED);
      fcntl(channel->fd, F_SETFL, O_NONBLOCK);
      if (rdma_cm_event* more = nullptr; rdma_get_cm_event(channel, &more) == 0) {
        EXPECT_EQ(more->event, RDMA_CM_EVENT_TIMEWAIT_EXIT);
        rdma_ack_cm_event(more);
      }
    }
  }
}

TEST(Threads, DestroyMigrateDisconnectAndFetchingRaceOverOneId) {
  std::minstd_rand random{1};
  const auto delay = [&] { return random() % 300 * 1us; };
  for (int round = 0; round < rounds; ++round) {
    const Peers peers;
    rdma_cm_id* client = peers.start_connecting();
    rdma_cm_id* server = expect_event(peers.servers, RDMA_CM_EVENT_CONNECT_REQUEST);
    add_qp(server);
    ASSERT_EQ(rdma_accept(server, nullptr), 0);
    // Until this event is acknowledged, the ID stays allocated, so every call below is legal.
    rdma_cm_event* established = nullptr;
    ASSERT_EQ(rdma_get_cm_event(peers.clients, &established), 0);
    expect_event(peers.servers, RDMA_CM_EVENT_ESTABLISHED);

    std::atomic<int> disconnects = 0;
    const auto count = [&](const rdma_cm_event& event) {
      if (event.id == client && event.event == RDMA_CM_EVENT_DISCONNECTED) ++disconnects;
    };
    std::array pollers{poll_for_events(peers.clients, count),
                       poll_for_events(peers.servers, count)};
    Racer migrate{delay(), [&] { return rdma_migrate_id(client, peers.servers); }};
    Racer disconnect{delay(), [&] { return rdma_disconnect(client); }};
    Racer peer{delay(), [&] { return rdma_disconnect(server); }};
    Racer destroy{delay(), [&] {
                    rdma_destroy_qp(client);
                    return rdma_destroy_id(client);
                  }};
    EXPECT_THAT(disconnect.error(), testing::AnyOf(0, ENOENT));
    // iWARP refuses once the other end has closed.
    EXPECT_THAT(peer.error(), testing::AnyOf(0, EINVAL));
    std::uint8_t tos = 0;
    while (error_of(rdma_set_option(client, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &tos, 1)) != ENOENT)
      std::this_thread::sleep_for(100us);
    pollers = {};
    destroy.wait_until_done_or_asleep();
    migrate.wait_until_done_or_asleep();

    rdma_ack_cm_event(established);
    EXPECT_THAT(migrate.error(), testing::AnyOf(0, ENOENT));
    EXPECT_EQ(destroy.error(), 0);
    EXPECT_LE(disconnects, 1);
    rdma_destroy_ep(server);
  }
}

TEST(Threads, AClientMayBeDestroyedWhileAnotherThreadTakesItsReply) {
  const Peers peers;
  std::vector<rdma_cm_id*> requests;
  {
    const Cancellable client_side = serve(peers.clients, ignore_event);
    const Cancellable server_side = serve(peers.servers, [&](const rdma_cm_event& event) {
      if (event.event != RDMA_CM_EVENT_CONNECT_REQUEST) return;
      requests.push_back(event.id);
      // These fail if the client has gone already. On iWARP it cannot go without an answer.
      ibv_qp_init_attr attributes{.cap = {1, 1, 1, 1}, .qp_type = IBV_QPT_RC};
      if (rdma_create_qp(event.id, nullptr, &attributes) != 0 ||
          rdma_accept(event.id, nullptr) != 0) {
        rdma_reject(event.id, nullptr, 0);
      }
    });
    for (int round = 0; round < rounds / 2; ++round) {
      rdma_cm_id* client = peers.start_connecting();
      std::this_thread::sleep_for(round * round * 1us);
      rdma_destroy_qp(client);
      ASSERT_EQ(rdma_destroy_id(client), 0);
    }
  }
  for (rdma_cm_id* id : requests) rdma_destroy_ep(id);
}

TEST(Threads, AChannelMayBeDestroyedUnderAWaitingThread) {
  rdma_event_channel* channel = rdma_create_event_channel();
  const int fd = channel->fd;
  {
    const Cancellable waiter = serve(channel, ignore_event);
    waiter.wait_until_asleep();
    rdma_destroy_event_channel(channel);
  }
  EXPECT_EQ(error_of(fcntl(fd, F_GETFD)), EBADF);
}

TEST(Cancel, AChannelWorksAfterItsWaiterWasCancelled) {
  Peers peers;
  serve(peers.servers, ignore_event).wait_until_asleep();
  EXPECT_TRUE(Peers::carries_a_message(peers.connect()));
}

TEST(Cancel, AsAnEventArrivesLeavesTheIdDestroyable) {
  const Peers peers;
  for (int round = 0; round < rounds; ++round) {
    rdma_cm_id* id = nullptr;
    {
      const Cancellable waiter = serve(peers.clients, ignore_event);
      waiter.wait_until_asleep();
      id = start_resolving(peers.clients);
    }
    ASSERT_EQ(rdma_destroy_id(id), 0);
  }
}

TEST(Cancel, SynchronousCallsAreCancellationPoints) {
  const Peers peers;
  rdma_cm_id* client = start_resolving(nullptr, rdma_get_src_port(peers.listener));
  ASSERT_EQ(rdma_resolve_route(client, 20'000), 0);
  add_qp(client);
  rdma_cm_id* server = nullptr;
  {
    const Cancellable connecting{[&] { rdma_connect(client, nullptr); }};
    server = expect_event(peers.servers, RDMA_CM_EVENT_CONNECT_REQUEST);
  }
  EXPECT_EQ(rdma_destroy_id(server), 0);
  rdma_destroy_qp(client);
  EXPECT_EQ(rdma_destroy_id(client), 0);

  ASSERT_EQ(rdma_migrate_id(peers.listener, nullptr), 0);
  Cancellable{[&] { rdma_get_request(peers.listener, &server); }}.wait_until_asleep();
}

/// Returns whether `body` passed in a forked child.
bool passes_in_child(const std::function<void()>& body) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    body();
    std::fflush(nullptr);
    _exit(testing::Test::HasFailure() ? 1 : 0);
  }
  int status = 0;
  return waitpid(child, &status, 0) == child && status == 0;
}

void connect_afresh() {
  Peers own;
  EXPECT_TRUE(Peers::carries_a_message(own.connect()));
}

TEST(Fork, TheChildConnectsOnItsOwnAndCannotDisturbTheParent) {
  Peers peers;
  const Peers::Connection connection = peers.connect();
  EXPECT_TRUE(passes_in_child([&] {
    rdma_cm_event* event = nullptr;
    EXPECT_EQ(error_of(rdma_disconnect(connection.client)), EACCES);
    EXPECT_EQ(error_of(rdma_get_cm_event(peers.clients, &event)), EACCES);
    rdma_destroy_ep(connection.server);
    rdma_destroy_event_channel(peers.servers);
    connect_afresh();
  }));
  EXPECT_TRUE(Peers::carries_a_message(connection));
  EXPECT_TRUE(Peers::carries_a_message(peers.connect()));
}

TEST(Fork, TheChildWorksWhateverOtherThreadsWereDoing) {
  const Peers peers;
  const Cancellable waiter = serve(peers.clients, ignore_event);
  const std::jthread busy{[&](const std::stop_token& stop) {
    while (!stop.stop_requested()) rdma_destroy_id(start_resolving(peers.clients));
  }};
  for (int round = 0; round < 5; ++round) EXPECT_TRUE(passes_in_child(connect_afresh));
}

int run_by_system(const char* script) {
  return std::system(script);  // NOLINT(bugprone-command-processor)
}

int run_by_posix_spawn(const char* script) {
  const std::array<const char*, 4> words{"sh", "-c", script};
  pid_t child = 0;
  int status = -1;
  if (posix_spawnp(&child, "sh", nullptr, nullptr, const_cast<char**>(words.data()), environ) == 0)
    waitpid(child, &status, 0);
  return status;
}

/// Does what rdma_client expects of its server: returns its message.
void echo_once(const Peers& peers) {
  rdma_cm_id* id = expect_event(peers.servers, RDMA_CM_EVENT_CONNECT_REQUEST);
  add_qp(id);
  std::array<char, 16> message{};
  ibv_mr* region = rdma_reg_msgs(id, message.data(), message.size());
  ibv_wc completion{};
  EXPECT_EQ(rdma_post_recv(id, nullptr, message.data(), message.size(), region), 0);
  EXPECT_EQ(rdma_accept(id, nullptr), 0);
  expect_event(peers.servers, RDMA_CM_EVENT_ESTABLISHED);
  EXPECT_EQ(rdma_get_recv_comp(id, &completion), 1);
  EXPECT_EQ(completion.byte_len, message.size());
  EXPECT_EQ(rdma_post_send(id, nullptr, message.data(), message.size(), region, 0), 0);
  expect_event(peers.servers, RDMA_CM_EVENT_DISCONNECTED);
  rdma_disconnect(id);
  rdma_dereg_mr(region);
  rdma_destroy_ep(id);
}

TEST(Fork, AStartedProgramInheritsNoChannelAndConnectsToItsParent) {
  Peers peers;
  const Peers::Connection connection = peers.connect();
  const std::string script = "test ! -e /proc/self/fd/" + std::to_string(peers.clients->fd) +
                             " && rdma_client -s " + inet_ntoa(local_address().sin_addr) + " -p " +
                             std::to_string(ntohs(rdma_get_src_port(peers.listener))) +
                             " >/dev/null";
  for (const auto run : {run_by_system, run_by_posix_spawn}) {
    auto status = std::async(std::launch::async, run, script.c_str());
    EXPECT_TRUE(Peers::carries_a_message(connection));
    echo_once(peers);
    EXPECT_EQ(status.get(), 0);
    EXPECT_TRUE(Peers::carries_a_message(connection));
  }
}

}  // namespace
