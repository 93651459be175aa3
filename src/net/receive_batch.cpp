#include "net/receive_batch.h"

#include <netinet/udp.h>

#include <cstring>

#include "base/trace.h"
#include "net/syscalls.h"
#include "net/udp_socket.h"
#include "wire/icrc.h"

namespace verbena::net {

namespace {

constexpr std::size_t slots_per_read = 16;
/// About as much as is still in the cache when its turn comes.
constexpr std::size_t bytes_per_read = 256 << 10;

template <class T>
T value_of(const cmsghdr* item) {
  T value{};
  std::memcpy(&value, CMSG_DATA(item), std::min(sizeof value, item->cmsg_len - CMSG_LEN(0)));
  return value;
}

}  // namespace

void count_drop(std::uint64_t& count, const Origin& origin, const char* why) {
  ++count;
  VERBENA_TRACE(trace::Topic::network, "dropped a packet from {} ({} so far): {}",
                to_string(origin.route.source), count, why);
}

struct ReceiveBatch::Slots {
  struct Details {
    SocketAddress source;
    iovec data;
    alignas(cmsghdr) std::array<std::uint8_t, 128> control;
  };
  std::array<mmsghdr, slots_per_read> headers;
  std::array<Details, slots_per_read> details;
  /// Only the pages that packets reach take memory.
  alignas(64) std::array<std::array<std::uint8_t, 0x1'0000>, slots_per_read> bytes;

  void prepare(std::size_t i) {
    auto& [source, data, control] = details[i];
    data = {bytes[i].data(), bytes[i].size()};
    headers[i] = {{&source, sizeof source, &data, 1, control.data(), control.size(), 0}, 0};
  }
};

ReceiveBatch::ReceiveBatch() : slots_(std::make_unique_for_overwrite<Slots>()) {
  for (std::size_t i = 0; i < slots_per_read; ++i) slots_->prepare(i);
}

ReceiveBatch::~ReceiveBatch() = default;

bool ReceiveBatch::read(int socket) {
  std::size_t longest = bytes_per_read / slots_per_read;
  for (std::size_t i = 0; i < filled_; ++i) {
    longest = std::max<std::size_t>(longest, slots_->headers[i].msg_len);
    slots_->prepare(i);
  }
  const auto wanted = std::span{slots_->headers}.first(bytes_per_read / longest);
  filled_ = std::max(receive_messages(socket, wanted), 0);
  opened_ = 0;
  rest_ = {};
  return filled_ != 0;
}

void ReceiveBatch::open_next_datagram() {
  auto& [header, size] = slots_->headers[opened_];
  const SocketAddress& source = slots_->details[opened_].source;
  rest_ = Bytes{slots_->bytes[opened_++]}.first(size);
  packet_size_ = size;
  source_port_ = source.port();
  place_ = 0;
  origin_ = {{.source = source.host()}};
  wire::GlobalRoute& route = origin_.route;
  for (cmsghdr* item = CMSG_FIRSTHDR(&header); item; item = CMSG_NXTHDR(&header, item)) {
    const auto is = [&](int level, int type) {
      return item->cmsg_level == level && item->cmsg_type == type;
    };
    if (is(SOL_UDP, UDP_GRO)) {
      packet_size_ = value_of<int>(item);
    } else if (is(SOL_IP, IP_PKTINFO)) {
      const auto info = value_of<in_pktinfo>(item);
      route.destination = Gid::from_ipv4(info.ipi_addr.s_addr);
      origin_.device = info.ipi_ifindex;
    } else if (is(SOL_IPV6, IPV6_PKTINFO)) {
      const auto info = value_of<in6_pktinfo>(item);
      route.destination = Gid::from_bytes(&info.ipi6_addr);
      origin_.device = static_cast<int>(info.ipi6_ifindex);
    } else if (is(SOL_IP, IP_TTL) || is(SOL_IPV6, IPV6_HOPLIMIT)) {
      route.hop_limit = value_of<int>(item);
    } else if (is(SOL_IP, IP_TOS)) {
      route.traffic_class = value_of<std::uint8_t>(item);
    } else if (is(SOL_IPV6, ipv6_flow_info)) {
      const std::uint32_t word = ntohl(value_of<std::uint32_t>(item));
      route.traffic_class = word >> 20;
      route.flow_label = word & 0xf'ffff;
    }
  }
}

Bytes ReceiveBatch::next() {
  while (!rest_.empty() || opened_ < filled_) {
    if (rest_.empty()) open_next_datagram();
    const Bytes packet = rest_.first(std::min(packet_size_, rest_.size()));
    rest_ = rest_.subspan(packet.size());
    const wire::Envelope envelope{origin_.route.source, origin_.route.destination, source_port_,
                                  place_++};
    const bool whole = packet.size() >= wire::smallest_packet;
    if (whole && wire::is_intact(envelope, packet)) [[likely]]
      return packet.first(packet.size() - wire::icrc_size);
    count_drop(whole ? wrong_icrc_ : too_short_, origin_,
               whole ? "wrong ICRC, which NAT on the way also causes" : "too short");
  }
  return {};
}

}  // namespace verbena::net
