// Measures what no public tool does. Each mode prints one figure.
//
//   costs mesh PROCESSES   the most resident MB that one gains, when each sends 1 MiB to each other
//   costs idle SECONDS     the CPU microseconds that a connected process uses while it sleeps
//   costs register BYTES   the microseconds to register and deregister a buffer
//   costs threads THREADS  million messages a second, when each thread has QPs and a CQ to itself

#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <barrier>
#include <cstdio>
#include <ctime>
#include <span>
#include <string_view>
#include <thread>
#include <vector>

#include "side.h"

namespace {

constexpr int first_port = 7500;

/// Accepts and connects until there are that many connections' ends.
std::vector<rdma_cm_id*> establish(Side& side, std::size_t count) {
  std::vector<rdma_cm_id*> ends;
  while (ends.size() < count) {
    const auto [id, type] = side.next();
    if (type == RDMA_CM_EVENT_CONNECT_REQUEST) {
      side.accept(id);
    } else if (!side.goes_on_connecting(id, type)) {
      ends.push_back(id);
    }
  }
  return ends;
}

ibv_sge registered(ibv_pd* domain, std::span<char> buffer) {
  const ibv_mr* region = ibv_reg_mr(domain, buffer.data(), buffer.size(), IBV_ACCESS_LOCAL_WRITE);
  check(region, "ibv_reg_mr");
  return {reinterpret_cast<std::uintptr_t>(buffer.data()),
          static_cast<std::uint32_t>(buffer.size()), region->lkey};
}

/// Sends and receives one message on each connection.
void exchange(const Side& side, const std::vector<rdma_cm_id*>& ends, ibv_sge buffer) {
  ibv_recv_wr receive{.sg_list = &buffer, .num_sge = 1}, *bad_receive = nullptr;
  ibv_send_wr send{
      .sg_list = &buffer, .num_sge = 1, .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED},
      *bad_send = nullptr;
  for (rdma_cm_id* id : ends) check(ibv_post_recv(id->qp, &receive, &bad_receive) == 0, "receive");
  for (rdma_cm_id* id : ends) check(ibv_post_send(id->qp, &send, &bad_send) == 0, "send");
  for (std::size_t left = 2 * ends.size(); left != 0;) {
    ibv_wc done;
    if (ibv_poll_cq(side.cq(), 1, &done) == 0) continue;
    if (done.status != IBV_WC_SUCCESS) errx(1, "%s", ibv_wc_status_str(done.status));
    --left;
  }
}

/// Connects processes all to all, and gives the largest figure that `measure` returns in one.
double largest_in_mesh(int processes, auto measure) {
  struct Shared {
    pthread_barrier_t barrier;
    std::array<double, 1024> figures;
  };
  auto* shared = static_cast<Shared*>(
      mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  check(shared != MAP_FAILED, "mmap");
  pthread_barrierattr_t across{};
  pthread_barrierattr_setpshared(&across, PTHREAD_PROCESS_SHARED);
  pthread_barrier_init(&shared->barrier, &across, processes);

  for (int rank = 0; rank < processes; ++rank) {
    if (fork() != 0) continue;
    std::vector<char> buffer(1 << 20, 1);
    const long resident = resident_bytes();
    Side side{2 * processes};
    side.listen(first_port + rank);
    pthread_barrier_wait(&shared->barrier);
    for (int lower = 0; lower < rank; ++lower) side.resolve(first_port + lower);
    const std::vector ends = establish(side, processes - 1);
    pthread_barrier_wait(&shared->barrier);
    exchange(side, ends, registered(ends[0]->pd, buffer));
    pthread_barrier_wait(&shared->barrier);
    shared->figures.at(rank) = measure(resident);
    pthread_barrier_wait(&shared->barrier);
    _exit(0);
  }
  for (int status = 0; wait(&status) > 0;) {
    if (status != 0) errx(1, "a process failed");
  }
  return std::ranges::max(shared->figures);
}

double mesh_megabytes(int processes) {
  return largest_in_mesh(
      processes, [](long before) { return static_cast<double>(resident_bytes() - before) / 1e6; });
}

double idle_microseconds(int seconds) {
  return largest_in_mesh(2, [&](long) {
    sleep(1);
    const std::clock_t start = std::clock();
    sleep(seconds);
    return static_cast<double>(std::clock() - start) * 1e6 / CLOCKS_PER_SEC;
  });
}

double registration_microseconds(int bytes) {
  ibv_context** devices = rdma_get_devices(nullptr);
  check(devices && devices[0], "rdma_get_devices");
  ibv_pd* domain = ibv_alloc_pd(devices[0]);
  std::vector<char> buffer(bytes, 1);
  const Clock::time_point start = Clock::now();
  int count = 0;
  for (; seconds_since(start) < 0.5; ++count) {
    ibv_mr* region = ibv_reg_mr(domain, buffer.data(), buffer.size(),
                                IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
    check(region && ibv_dereg_mr(region) == 0, "ibv_reg_mr");
  }
  return seconds_since(start) * 1e6 / count;
}

double million_messages_a_second(int threads) {
  constexpr int rounds = 1'000'000;
  Clock::time_point start;
  std::barrier ready{threads, [&]() noexcept { start = Clock::now(); }};
  const auto work = [&](int port) {
    Side side;
    side.listen(port);
    side.resolve(port);
    const std::vector ends = establish(side, 2);
    std::array<char, 8> buffer{};
    const ibv_sge entry = registered(ends[0]->pd, buffer);
    ready.arrive_and_wait();
    for (int round = 0; round < rounds; ++round) exchange(side, ends, entry);
  };
  std::vector<std::jthread> workers(threads);
  for (int i = 0; i < threads; ++i) workers[i] = std::jthread{work, first_port + i};
  workers.clear();
  return 2.0 * rounds * threads / seconds_since(start) / 1e6;
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view mode = argc == 3 ? argv[1] : "";
  const auto measure = mode == "mesh"       ? mesh_megabytes
                       : mode == "idle"     ? idle_microseconds
                       : mode == "register" ? registration_microseconds
                       : mode == "threads"  ? million_messages_a_second
                                            : nullptr;
  if (measure == nullptr) errx(2, "usage: costs mesh|idle|register|threads NUMBER");
  std::printf("%g\n", measure(number(argv[2])));
}
