// The self-test of `verbena doctor`: two processes connect, send, write, read and disconnect.
//
// usage: verbena-self-test ADDRESS...
// It uses the first address that has an RDMA device, and prints one line: what it did, or what
// failed.

#include <endian.h>
#include <rdma/rdma_verbs.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <numeric>
#include <span>

#include "base/result.h"

namespace verbena::selftest {
namespace {

constexpr unsigned seconds_allowed = 20;

/// One registered region. The process is short, so nothing is freed.
struct Memory {
  /// The server sends this, to say where its `data` is.
  struct {
    std::uint64_t address;
    std::uint32_t key;
  } target;
  std::array<std::uint32_t, 16384> data, copy;
};

Result<> check(int status, const char* call) {
  if (status != 0) return fail_errno(call);
  return {};
}

Result<> completes(int (*await)(rdma_cm_id*, ibv_wc*), rdma_cm_id* id, const char* what) {
  ibv_wc completion{};
  if (await(id, &completion) != 1) return fail_errno(what);
  if (completion.status == IBV_WC_SUCCESS) return {};
  return fail(EIO, "{}: {}", what, ibv_wc_status_str(completion.status));
}

Result<rdma_cm_id*> endpoint(const char* address, const char* port, int flags) {
  const rdma_addrinfo hints{.ai_flags = flags | RAI_NUMERICHOST, .ai_port_space = RDMA_PS_TCP};
  rdma_addrinfo* info = nullptr;
  TRY(check(rdma_getaddrinfo(address, port, &hints, &info), "rdma_getaddrinfo"));
  ibv_qp_init_attr qp{.cap = {1, 1, 1, 1}, .sq_sig_all = 1};
  rdma_cm_id* id = nullptr;
  TRY(check(rdma_create_ep(&id, info, nullptr, &qp), "rdma_create_ep"));
  return id;
}

/// Registers the memory, and posts the one receive that each side needs.
Result<ibv_mr*> prepare(rdma_cm_id* id, Memory& memory) {
  ibv_mr* region =
      ibv_reg_mr(id->pd, &memory, sizeof memory,
                 IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ);
  if (region == nullptr) return fail_errno("ibv_reg_mr");
  TRY(check(rdma_post_recv(id, nullptr, &memory.target, sizeof memory.target, region),
            "posting a receive"));
  return region;
}

Result<> send_target(rdma_cm_id* id, Memory& memory, ibv_mr* region) {
  TRY(check(rdma_post_send(id, nullptr, &memory.target, sizeof memory.target, region, 0),
            "posting a send"));
  return completes(rdma_get_send_comp, id, "the send");
}

Result<> be_client(const char* address, std::uint16_t port) {
  static Memory memory;
  rdma_cm_id* id = TRY(endpoint(address, std::to_string(port).c_str(), 0));
  ibv_mr* region = TRY(prepare(id, memory));
  TRY(check(rdma_connect(id, nullptr), "rdma_connect"));
  // On iWARP, the side that connects has to send first.
  TRY(send_target(id, memory, region));
  TRY(completes(rdma_get_recv_comp, id, "the receive"));

  const auto [remote, key] = memory.target;
  std::iota(memory.data.begin(), memory.data.end(), 1);
  TRY(check(rdma_post_write(id, nullptr, &memory.data, sizeof memory.data, region, 0, remote, key),
            "posting a write"));
  TRY(completes(rdma_get_send_comp, id, "the write"));
  TRY(check(rdma_post_read(id, nullptr, &memory.copy, sizeof memory.copy, region, 0, remote, key),
            "posting a read"));
  TRY(completes(rdma_get_send_comp, id, "the read"));
  if (memory.copy != memory.data) return fail(EIO, "the read did not return what was written");
  return check(rdma_disconnect(id), "rdma_disconnect");
}

/// What the server tells the client through a pipe.
struct Place {
  std::uint16_t address_index, port;
};

Result<std::string> be_server(std::span<char*> addresses, int to_client) {
  static Memory memory;
  Result<rdma_cm_id*> bound = fail(ENODEV, "no address was given");
  std::uint16_t index = 0;
  for (; std::cmp_less(index, addresses.size()); ++index) {
    bound = endpoint(addresses[index], "0", RAI_PASSIVE);
    if (bound && (*bound)->verbs != nullptr) break;
    if (bound) bound = fail(ENODEV, "no address of this host has an RDMA device");
  }
  rdma_cm_id* listener = TRY(bound);
  TRY(check(rdma_listen(listener, 1), "rdma_listen"));
  const Place place{index, be16toh(rdma_get_src_port(listener))};
  if (write(to_client, &place, sizeof place) < 0) return fail_errno("write");

  rdma_cm_id* id = nullptr;
  TRY(check(rdma_get_request(listener, &id), "rdma_get_request"));
  ibv_mr* region = TRY(prepare(id, memory));
  TRY(check(rdma_accept(id, nullptr), "rdma_accept"));
  TRY(completes(rdma_get_recv_comp, id, "the receive"));
  memory.target = {reinterpret_cast<std::uintptr_t>(&memory.data), region->rkey};
  TRY(send_target(id, memory, region));

  rdma_cm_event* event = nullptr;
  TRY(check(rdma_get_cm_event(id->channel, &event), "rdma_get_cm_event"));
  if (event->event != RDMA_CM_EVENT_DISCONNECTED)
    return fail(EIO, "{} came instead of the disconnection", rdma_event_str(event->event));
  // The client waits for the answer. This is how a synchronous ID gives it without waiting itself.
  rdma_ack_cm_event(event);
  std::string done = fmt::format("two processes connected at {} on {}, and sent, wrote and read",
                                 addresses[index], ibv_get_device_name(id->verbs->device));
  rdma_destroy_ep(id);
  return done;
}

int say(const std::string& line, int status) {
  std::puts(line.c_str());
  std::fflush(stdout);
  return status;
}

int run(std::span<char*> addresses) {
  std::array<int, 2> line{};
  const pid_t client = pipe(line.data()) == 0 ? fork() : -1;
  if (client < 0) return say(fail_errno("starting a process").error().why, 1);
  alarm(seconds_allowed);
  if (client == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    close(line[1]);
    Place place{};
    if (read(line[0], &place, sizeof place) != sizeof place) return 1;
    const Result<> done = be_client(addresses[place.address_index], place.port);
    return done ? 0 : say("the client failed: " + done.error().why, 1);
  }

  // The server may be waiting for a request that will now never come.
  std::signal(SIGCHLD, [](int) {
    const int saved = errno;
    if (int status = 0; waitpid(-1, &status, WNOHANG) > 0 && status != 0) _exit(1);
    errno = saved;
  });
  const Result<std::string> done = be_server(addresses, line[1]);
  if (!done) return say("the server failed: " + done.error().why, 1);
  int status = 0;
  waitpid(client, &status, 0);
  return status == 0 ? say(*done, 0) : 1;
}

}  // namespace
}  // namespace verbena::selftest

int main(int argc, char** argv) { return verbena::selftest::run({argv + 1, argv + argc}); }
