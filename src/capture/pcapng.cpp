#include "capture/pcapng.h"

#include "wire/icrc.h"

namespace verbena::capture {
namespace {

constexpr std::uint16_t comment_option = 1, application_option = 4, resolution_option = 9;

/// Writes one block at the end of a buffer.
class BlockWriter {
 public:
  BlockWriter(Buffer& buffer, std::uint32_t type) : buffer_(buffer), start_(buffer.size()) {
    add(BlockStart{type, 0});
  }

  template <class... Values>
  void add(const Values&... values) {
    (std::memcpy(extend(sizeof values), &values, sizeof values), ...);
  }
  void add_option(std::uint16_t code, std::string_view value) {
    add(code, static_cast<std::uint16_t>(value.size()));
    std::ranges::copy(value, extend(value.size()));
    align();
  }
  std::uint8_t* extend(std::size_t size) {
    buffer_.resize(buffer_.size() + size);
    return buffer_.data() + buffer_.size() - size;
  }
  void align() { extend(wire::padding_for(buffer_.size())); }

  /// The options are always closed, so that readers skip whatever is later put behind them.
  void finish() {
    add_option(0, {});
    const auto length = static_cast<std::uint32_t>(buffer_.size() - start_ + sizeof(std::uint32_t));
    add(length);
    std::memcpy(&buffer_[start_ + offsetof(BlockStart, length)], &length, sizeof length);
  }

 private:
  Buffer& buffer_;
  std::size_t start_;
};

std::uint8_t* encode_ip(wire::GlobalRoute route, std::size_t transport_size, std::uint8_t* out) {
  constexpr std::uint8_t usual_hop_limit = 64;
  if (route.hop_limit == 0) route.hop_limit = usual_hop_limit;
  if (!route.destination.is_ipv4()) return encode_at(ipv6_header(route, transport_size), out);
  wire::Ipv4 header = ipv4_header(route, transport_size);
  header.checksum = checksum_of(header);
  return encode_at(header, out);
}

/// From the BTH to the ICRC. The bytes are zero at first.
void encode_transport(const Packet& packet, std::uint16_t source_port, MutableBytes out) {
  wire::Headers headers = packet.headers;
  headers.bth.pad = wire::padding_for(packet.payload.size());
  packet.payload.copy_to(encode_headers(headers, out.data()));
  wire::seal({packet.route.source, packet.route.destination, source_port}, out);
}

}  // namespace

Buffer file_header() {
  constexpr std::uint32_t byte_order_mark = 0x1a2b'3c4d, longest_packet = 262'144;
  constexpr std::uint16_t major = 1, minor = 0, raw_ip = 101, reserved = 0;
  constexpr std::int64_t unknown_length = -1;
  constexpr char nanoseconds = 9;
  Buffer header;
  BlockWriter section{header, section_block};
  section.add(byte_order_mark, major, minor, unknown_length);
  section.add_option(application_option, "verbena");
  section.finish();
  BlockWriter interface{header, interface_block};
  interface.add(raw_ip, reserved, longest_packet);
  interface.add_option(resolution_option, {&nanoseconds, 1});
  interface.finish();
  return header;
}

void encode(const Packet& packet, Duration since_1970, std::size_t snap_length,
            std::string_view comment, Buffer& block) {
  using wire::size_of;
  constexpr std::uint16_t source_port = 0xc000;
  const std::size_t transport_size = wire::header_size(packet.headers.bth.opcode) +
                                     packet.payload.size() +
                                     wire::padding_for(packet.payload.size()) + wire::icrc_size;
  const auto udp_size = static_cast<std::uint16_t>(size_of<wire::Udp> + transport_size);
  const std::uint32_t size =
      udp_size + (packet.route.destination.is_ipv4() ? size_of<wire::Ipv4> : size_of<wire::Ipv6>);
  const std::uint32_t kept = std::min<std::size_t>(size, snap_length);
  const std::uint64_t time = since_1970.count();

  block.clear();
  BlockWriter writer{block, packet_block};
  constexpr std::uint32_t interface = 0;
  writer.add(interface, static_cast<std::uint32_t>(time >> 32), static_cast<std::uint32_t>(time),
             kept, size);
  std::uint8_t* next = encode_ip(packet.route, transport_size, writer.extend(size));
  next = encode_at(wire::Udp{.source_port = source_port, .length = udp_size}, next);
  encode_transport(packet, source_port, {next, transport_size});
  block.resize(block.size() - (size - kept));
  writer.align();
  if (!comment.empty()) writer.add_option(comment_option, comment);
  writer.finish();
}

}  // namespace verbena::capture
