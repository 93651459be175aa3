// The path daemon's requests, from clients and from the kernel, and the kernel's routing answers.

#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "acm/core.h"
#include "acm/log.h"
#include "fuzz/mock_host.h"
#include "fuzz/targets.h"
#include "net/netlink.h"
#include "paths/host.h"

namespace verbena::fuzz {
namespace {

wire::AcmAddress any_address(Input& input) {
  return *wire::AcmAddress::parse(input.one_of({"near", "far", "192.0.2.1", "192.0.2.2", "::2"}));
}

acm::Configuration daemon_configuration() {
  acm::Configuration all{.options = {.acme_plus_kernel_only = true, .max_paths = 4}};
  all.assignments.emplace();
  for (const char* name : {"near", "192.0.2.1"}) {
    all.assignments->push_back({{*wire::AcmAddress::parse(name), name}, "mock0", 1});
  }
  for (const char* name : {"far", "192.0.2.2"}) {
    all.hosts[*wire::AcmAddress::parse(name)] = wire::make_gid(0, Guid{2});
  }
  return all;
}

/// The whole daemon, with one client and the kernel connected.
struct Daemon {
  Daemon() {
    [[maybe_unused]] static const auto silenced = acm::open_log("/dev/null", 2);
    set_netlink_answers({});
    require(core.open_ports({"/dev/null"}));
    // Binding to no name gives an abstract one that is unused.
    sockaddr_un name{.sun_family = AF_UNIX};
    auto* address = reinterpret_cast<sockaddr*>(&name);
    socklen_t size = sizeof name;
    Fd listener{socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0)};
    require(bind(listener.get(), address, sizeof name.sun_family) == 0 &&
                listen(listener.get(), 1) == 0 &&
                getsockname(listener.get(), address, &size) == 0 &&
                connect(client.get(), address, size) == 0,
            "cannot connect to the daemon");
    core.serve(std::move(listener), std::move(kernel.theirs));
    loop.run_once({});
  }

  void send_on(const Fd& socket, Bytes bytes) {
    send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    loop.run_once({});
  }

  const acm::Configuration configuration = daemon_configuration();
  Fd client{socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0)};
  SocketPair kernel{SOCK_SEQPACKET};
  acm::EventLoop loop;
  acm::Core core{loop, configuration, [](const std::string&) {}};
};

Buffer any_request(Input& input) {
  auto message = wire::AcmMessage::request(wire::AcmOperation(input.below(16)));
  for (unsigned left = input.below(message.slots.size() + 1); left != 0; --left) {
    const unsigned flags = input.below(4);
    message.add(input.flag() ? wire::AcmEntry::of(any_address(input), flags)
                             : wire::AcmEntry::of(wire::PathRecord{.dlid = Lid{2}}, flags));
  }
  if (input.below(4) == 3) message.header.set_length(sizeof message.header + input.below(128));
  Buffer bytes{message.bytes().begin(), message.bytes().end()};
  input.damage(bytes);
  return bytes;
}

/// Counts the whole messages at the start of a stream, up to and with one of a wrong form.
std::size_t count_messages(Bytes stream, std::size_t longest) {
  std::size_t count = 0;
  for (wire::AcmHeader header; stream.size() >= sizeof header; ++count) {
    std::memcpy(&header, stream.data(), sizeof header);
    const std::size_t length = header.length();
    if (header.version != wire::acm_version || length < sizeof header || length > longest) {
      return count + 1;
    }
    if (length > stream.size()) break;
    stream = stream.subspan(length);
  }
  return count;
}

void append(Buffer& to, Bytes bytes) { to.insert(to.end(), bytes.begin(), bytes.end()); }

Buffer any_netlink_message(Input& input, std::uint16_t type, std::size_t fixed_size) {
  Buffer bytes(sizeof(nlmsghdr) + fixed_size);
  for (unsigned left = input.below(5); left != 0; --left) {
    const Buffer value = input.bytes_up_to(20);
    append(bytes, bytes_of(nlattr{std::uint16_t(sizeof(nlattr) + value.size()),
                                  std::uint16_t(input.below(16))}));
    append(bytes, value);
    bytes.resize(NLMSG_ALIGN(bytes.size()));
  }
  const nlmsghdr header{std::uint32_t(bytes.size()), type, NLM_F_REQUEST};
  std::ranges::copy(bytes_of(header), bytes.begin());
  input.damage(bytes);
  return bytes;
}

void read_routing_answers(Input& input) {
  std::vector<Buffer> datagrams(1 + input.below(3));
  while (!input.empty()) {
    const std::size_t fixed_size = input.one_of({8, 12, 16});
    const Buffer message = any_netlink_message(input, NLMSG_MIN_TYPE, fixed_size);
    append(datagrams[input.below(datagrams.size())], message);
  }
  append(datagrams.emplace_back(), bytes_of(nlmsghdr{sizeof(nlmsghdr), NLMSG_DONE}));
  set_netlink_answers(std::move(datagrams));
  for (const net::Device& device : net::read_devices().value_or(std::vector<net::Device>{})) {
    require(std::ranges::count(device.name, 0) != 0, "a device's name has no end");
  }
  std::ignore = net::read_addresses();
  std::ignore = net::read_route({}, {}, 0);
}

}  // namespace

void fuzz_acm(Input& input) {
  Daemon daemon;
  Buffer sent;
  // Few enough that the socket holds all the answers.
  for (int left = 32; left != 0 && !input.empty(); --left) {
    const Buffer request = any_request(input);
    append(sent, request);
    daemon.send_on(daemon.client, request);
    // A client reads these from a daemon's answers.
    std::ignore = paths::Host::decode(request);
    std::ignore = paths::Statistics::decode(request);
  }
  daemon.core.stop();
  Buffer answers(1 << 16);
  answers.resize(
      std::max<ssize_t>(recv(daemon.client.get(), answers.data(), answers.size(), 0), 0));
  require(count_messages(answers, UINT16_MAX) == count_messages(sent, sizeof(wire::AcmMessage)),
          "a request did not get exactly one answer");
}

void fuzz_netlink(Input& input) {
  if (input.flag()) return read_routing_answers(input);
  Daemon daemon;
  while (!input.empty()) {
    daemon.send_on(daemon.kernel.ours,
                   any_netlink_message(input, RDMA_NL_GET_TYPE(RDMA_NL_LS, RDMA_NL_LS_OP_RESOLVE),
                                       NLMSG_ALIGN(sizeof(rdma_ls_resolve_header))));
  }
  daemon.core.stop();
}

}  // namespace verbena::fuzz
