#include "net/send_batch.h"

#include <netinet/udp.h>
#include <poll.h>

#include <cstring>

#include "net/syscalls.h"
#include "wire/icrc.h"

namespace verbena::net {

namespace {

constexpr std::size_t most_segments = 64;
constexpr std::size_t largest_datagram = 0xffff - wire::grh_size - wire::size_of<wire::Udp>;

wire::Envelope envelope_of(const Flow& flow, std::size_t place_in_run) {
  // The kernel numbers the packets that it cuts from one send 0, 1, 2...
  return {flow.route.source, flow.route.destination, flow.outlet->port,
          static_cast<std::uint16_t>(place_in_run)};
}

/// A full socket means that the device is slower than we are, and soon has room again.
bool wait_for_room(int socket) {
  pollfd wanted{socket, POLLOUT, 0};
  timespec limit{.tv_nsec = 2'000'000};
  return syscall(SYS_ppoll, &wanted, 1, &limit, nullptr, 0) == 1 && (wanted.revents & POLLOUT);
}

}  // namespace

struct SendBatch::Message {
  SocketAddress destination;
  iovec data;
  alignas(cmsghdr) std::array<std::uint8_t, 3 * CMSG_SPACE(sizeof(int))> control;

  msghdr describe(const Run& run, std::uint8_t* buffer) {
    const wire::GlobalRoute& route = run.flow.route;
    const bool v4 = route.destination.is_ipv4();
    destination = SocketAddress::of(route.destination, wire::roce_udp_port,
                                    run.flow.outlet->address.device.index);
    if (!v4) destination.v6.sin6_flowinfo = htonl(route.flow_label & 0xf'ffff);
    data = {buffer + run.start, run.size};
    control = {};
    msghdr header{&destination, destination.size(), &data, 1, control.data(), 0, 0};
    const auto add = [&](int level, int type, auto value) {
      const cmsghdr item{CMSG_LEN(sizeof value), level, type};
      std::memcpy(&control[header.msg_controllen], &item, sizeof item);
      std::memcpy(&control[header.msg_controllen + CMSG_LEN(0)], &value, sizeof value);
      header.msg_controllen += CMSG_SPACE(sizeof value);
    };
    const int level = v4 ? SOL_IP : SOL_IPV6;
    if (route.traffic_class != 0) add(level, v4 ? IP_TOS : IPV6_TCLASS, int{route.traffic_class});
    if (route.hop_limit != 0) add(level, v4 ? IP_TTL : IPV6_HOPLIMIT, int{route.hop_limit});
    if (run.packets > 1) add(SOL_UDP, UDP_SEGMENT, static_cast<std::uint16_t>(run.packet_size));
    return header;
  }
};

bool SendBatch::Run::takes(const Flow& next_flow, std::size_t next_size) const {
  return next_size <= packet_size && size == packets * packet_size && packets < most_segments &&
         size + next_size <= largest_datagram && flow == next_flow && flow.outlet->segments;
}

SendBatch::SendBatch() : buffer_(std::make_unique_for_overwrite<std::uint8_t[]>(capacity)) {}

std::uint8_t* SendBatch::reserve(const Flow& flow, std::size_t size) {
  reserved_flow_ = flow;
  reserved_size_ = size + wire::icrc_size;
  if (used_ + reserved_size_ > capacity || runs_.size() == most_runs) flush();
  return &buffer_[used_];
}

void SendBatch::commit() {
  if (runs_.empty() || !runs_.back().takes(reserved_flow_, reserved_size_))
    runs_.push_back({.flow = reserved_flow_, .start = used_, .packet_size = reserved_size_});
  Run& run = runs_.back();
  wire::seal(envelope_of(run.flow, run.packets), {&buffer_[used_], reserved_size_});
  ++run.packets;
  run.size += reserved_size_;
  used_ += reserved_size_;
}

void SendBatch::add(const Flow& flow, Bytes packet) {
  std::memcpy(reserve(flow, packet.size()), packet.data(), packet.size());
  commit();
}

void SendBatch::flush() {
  for (auto first = runs_.begin(); first != runs_.end();) {
    const auto other = std::find_if(
        first, runs_.end(), [&](const Run& run) { return run.flow.outlet != first->flow.outlet; });
    send({&*first, static_cast<std::size_t>(other - first)});
    first = other;
  }
  runs_.clear();
  used_ = 0;
}

void SendBatch::send(std::span<const Run> runs) {
  std::array<Message, most_runs> messages;
  std::array<mmsghdr, most_runs> headers;
  for (std::size_t i = 0; i < runs.size(); ++i)
    headers[i] = {messages[i].describe(runs[i], buffer_.get()), 0};
  const int socket = runs.front().flow.outlet->socket.get();
  bool patient = true;
  for (std::size_t next = 0, failures = 0; next < runs.size();) {
    const int sent = send_messages(socket, std::span{headers}.subspan(next, runs.size() - next));
    if (sent > 0) {
      next += sent;
      failures = 0;
      continue;
    }
    const int error = errno;
    if (error == EAGAIN && patient) patient = wait_for_room(socket);
    // The first failure may only be the news of an ICMP error about some earlier packet.
    if (++failures < 2) continue;
    if (runs[next].packets > 1 && (error == EIO || error == EINVAL)) {
      send_one_by_one(runs[next]);
    } else {
      refused_ += runs[next].packets;
      last_error_ = error;
    }
    ++next;
    failures = 0;
  }
}

// Some routes cannot segment: IPsec, and on older kernels a device without checksum offload.
void SendBatch::send_one_by_one(const Run& run) {
  for (std::size_t offset = 0; offset < run.size; offset += run.packet_size) {
    const std::size_t size = std::min(run.packet_size, run.size - offset);
    const Run single{run.flow, run.start + offset, size, size, 1};
    wire::seal(envelope_of(run.flow, 0), {&buffer_[single.start], size});
    send({&single, 1});
  }
}

}  // namespace verbena::net
