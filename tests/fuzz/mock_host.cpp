#include "fuzz/mock_host.h"

#include <ifaddrs.h>
#include <infiniband/umad.h>
#include <infiniband/verbs.h>
#include <sys/socket.h>
#include <unistd.h>

namespace verbena::fuzz {
namespace {

std::vector<Buffer> netlink_answers;
/// Kept open, since a netlink socket never reaches its end.
std::vector<Fd> kernel_ends;

int open_mock_netlink() {
  SocketPair pair{SOCK_SEQPACKET};
  for (const Buffer& datagram : netlink_answers) {
    send(pair.ours.get(), datagram.data(), datagram.size(), 0);
  }
  kernel_ends.push_back(std::move(pair.ours));
  return dup(pair.theirs.get());
}

std::uint16_t mock_pkey = 0xffff;
umad_port_t mock_port{.portnum = 1,
                      .base_lid = 1,
                      .sm_lid = 2,
                      .state = IBV_PORT_ACTIVE,
                      .port_guid = htobe64(1),
                      .pkeys_size = 1,
                      .pkeys = &mock_pkey};

}  // namespace

SocketPair::SocketPair(int type) {
  std::array<int, 2> ends{};
  require(socketpair(AF_UNIX, type | SOCK_NONBLOCK, 0, ends.data()) == 0, "no socket pair");
  ours = Fd{ends[0]};
  theirs = Fd{ends[1]};
}

void set_netlink_answers(std::vector<Buffer> datagrams) {
  netlink_answers = std::move(datagrams);
  kernel_ends.clear();
}

}  // namespace verbena::fuzz

// NOLINTBEGIN(bugprone-reserved-identifier, readability-*): the linker and the libraries name these
extern "C" {

int __real_socket(int family, int type, int protocol);
int __real_bind(int socket, const sockaddr* address, socklen_t size);

int __wrap_socket(int family, int type, int protocol) {
  if (family == AF_UNIX) return __real_socket(family, type, protocol);
  verbena::fuzz::require(family == AF_NETLINK, "the fuzzed code reaches for the network");
  return verbena::fuzz::open_mock_netlink();
}
int __wrap_bind(int socket, const sockaddr* address, socklen_t size) {
  return address->sa_family == AF_NETLINK ? 0 : __real_bind(socket, address, size);
}
int __wrap_getifaddrs(ifaddrs**) { return -1; }

ibv_device** ibv_get_device_list(int*) { return nullptr; }
umad_device_node* umad_get_ca_device_list() {
  static umad_device_node only{nullptr, "mock0"};
  return &only;
}
int umad_sort_ca_device_list(umad_device_node**, size_t) { return 0; }
void umad_free_ca_device_list(umad_device_node*) {}
int umad_get_ca(const char*, umad_ca_t* adapter) {
  *adapter = {.numports = 1, .ports = {&verbena::fuzz::mock_port}};
  return 0;
}
int umad_release_ca(umad_ca_t*) { return 0; }
int umad_get_port(const char*, int, umad_port_t* port) {
  *port = verbena::fuzz::mock_port;
  return 0;
}
int umad_release_port(umad_port_t*) { return 0; }
int umad_open_port(const char*, int) { return 0; }
int umad_register(int, int, int, uint8_t, long*) { return 0; }
int umad_send(int, int, void*, int, int, int) { return 0; }
int umad_poll(int, int) {
  usleep(100);
  return -ETIMEDOUT;
}
}
// NOLINTEND(bugprone-reserved-identifier, readability-*)
