#include "wire/icrc.h"

#include <libdeflate.h>

#include "wire/packet.h"

namespace verbena::wire {

namespace {

static_assert(smallest_packet == size_of<Bth> + icrc_size);

/// InfiniBand's local route header, which RoCE lacks, counts as this many bytes of ones.
constexpr std::size_t masked_lrh_size = 8;
constexpr std::size_t bth_congestion_byte = 4;
constexpr std::size_t identification_byte = 4;

std::uint32_t icrc_of(const Envelope& envelope, Bytes packet) {
  // libdeflate takes single bytes until it is aligned.
  alignas(16) std::array<std::uint8_t, masked_lrh_size + grh_size + size_of<Udp> + size_of<Bth>>
      head;
  std::uint8_t* next = std::fill_n(head.data(), masked_lrh_size, 0xff);
  const GlobalRoute masked{envelope.source, envelope.destination, 0xf'ffff, 0xff, 0xff};
  if (envelope.destination.is_ipv4()) {
    Ipv4 ip = ipv4_header(masked, packet.size());
    ip.identification = envelope.identification;
    ip.checksum = 0xffff;
    next = encode_at(ip, next);
  } else {
    next = encode_at(ipv6_header(masked, packet.size()), next);
  }
  const auto length = static_cast<std::uint16_t>(size_of<Udp> + packet.size());
  next = encode_at(Udp{envelope.source_port, roce_udp_port, length, 0xffff}, next);
  std::memcpy(next, packet.data(), size_of<Bth>);
  next[bth_congestion_byte] = 0xff;
  const std::uint32_t crc = libdeflate_crc32(0, head.data(), next + size_of<Bth> - head.data());
  return libdeflate_crc32(crc, packet.data() + size_of<Bth>, packet.size() - smallest_packet);
}

// A CRC is a polynomial modulo the generator, with the constant term in the top bit.
constexpr std::uint32_t generator = 0xedb8'8320;
constexpr std::uint32_t polynomial_one = 0x8000'0000;

constexpr std::uint32_t multiply(std::uint32_t a, std::uint32_t b) {
  std::uint32_t product = 0;
  for (; a != 0; a <<= 1) {
    product ^= b & -(a >> 31);
    b = b >> 1 ^ (generator & -(b & 1));
  }
  return product;
}

/// Entry i undoes the effect on a CRC of 2^i further bytes.
constexpr auto rewinders = [] {
  std::uint32_t power = generator << 1 | 1;  // The inverse of x.
  for (int i = 0; i < 3; ++i) power = multiply(power, power);
  std::array<std::uint32_t, 17> table{};
  for (std::uint32_t& entry : table) entry = std::exchange(power, multiply(power, power));
  return table;
}();
static_assert(multiply(rewinders[0], polynomial_one >> 8) == polynomial_one);

/// Whether two CRCs differ only by a change in the first two of their last `bytes` bytes.
bool differ_in_two_bytes(std::uint32_t difference, std::size_t bytes) {
  for (std::size_t i = 0; bytes != 0; ++i, bytes >>= 1)
    if (bytes & 1) difference = multiply(difference, rewinders[i]);
  return difference <= 0xffff;
}

}  // namespace

void seal(const Envelope& envelope, MutableBytes packet) {
  const std::uint32_t icrc = htole32(icrc_of(envelope, packet));
  std::memcpy(packet.last(icrc_size).data(), &icrc, icrc_size);
}

bool is_intact(const Envelope& envelope, Bytes packet) {
  std::uint32_t stated = 0;
  std::memcpy(&stated, packet.last(icrc_size).data(), icrc_size);
  const std::uint32_t difference = le32toh(stated) ^ icrc_of(envelope, packet);
  if (difference == 0) return true;
  const std::size_t covered = size_of<Ipv4> + size_of<Udp> + packet.size() - icrc_size;
  return envelope.destination.is_ipv4() &&
         differ_in_two_bytes(difference, covered - identification_byte);
}

}  // namespace verbena::wire
