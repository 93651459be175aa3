#pragma once

// The management datagram (MAD): 256 bytes, of which the first 24 are the same in every class.

#include "wire/layout.h"

namespace verbena::wire {

inline constexpr std::size_t mad_size = 256;
inline constexpr std::uint8_t mad_base_version = 1;
using Mad = std::array<std::uint8_t, mad_size>;

enum class MadClass : std::uint8_t { sa = 0x03, cm = 0x07, acm = 0x2c };

enum class Method : std::uint8_t {
  get = 0x01,
  set = 0x02,
  send = 0x03,
  report = 0x06,
  get_table = 0x12,
  remove = 0x15,
  get_response = 0x81,
  report_response = 0x86,
  get_table_response = 0x92,
  remove_response = 0x95,
};

constexpr bool is_response(Method method) { return (raw(method) & 0x80) != 0; }
constexpr Method response_to(Method method) {
  return method == Method::set ? Method::get_response : static_cast<Method>(raw(method) | 0x80);
}

/// The low byte of a MAD's status. The high byte belongs to its class.
namespace mad_status {
enum : std::uint16_t {
  busy = 0x01,
  redirect = 0x02,
  bad_version = 0x04,
  bad_method = 0x08,
  bad_attribute = 0x0c,
  bad_value = 0x1c,
};
}  // namespace mad_status

struct MadHeader {
  std::uint8_t base_version = mad_base_version;
  MadClass mad_class{};
  std::uint8_t class_version = 0;
  Method method{};
  std::uint16_t status = 0;
  std::uint16_t class_specific = 0;
  std::uint64_t tid = 0;
  std::uint16_t attribute = 0;
  std::uint32_t modifier = 0;
  bool operator==(const MadHeader&) const = default;
};

// clang-format off
template <> inline constexpr auto layout<MadHeader> = fields(24,
    field(&MadHeader::base_version, 0, 0, 8),  field(&MadHeader::mad_class, 1, 0, 8),
    field(&MadHeader::class_version, 2, 0, 8), field(&MadHeader::method, 3, 0, 8),
    field(&MadHeader::status, 4, 0, 16),       field(&MadHeader::class_specific, 6, 0, 16),
    field(&MadHeader::tid, 8, 0, 64),          field(&MadHeader::attribute, 16, 0, 16),
    reserved(18, 0, 16),                       field(&MadHeader::modifier, 20, 0, 32));
// clang-format on

/// The bytes after the common header.
inline constexpr std::size_t mad_body_size = mad_size - size_of<MadHeader>;

/// A MAD of the header and the given parts, one after the other, then zeros.
template <HasLayout... Parts>
Mad make_mad(const MadHeader& header, const Parts&... parts) {
  static_assert((size_of<Parts> + ... + 0) <= mad_body_size);
  Mad mad{};
  encode_over_zeros(header, mad.data());
  [[maybe_unused]] std::uint8_t* next = mad.data() + size_of<MadHeader>;
  (encode_over_zeros(parts, std::exchange(next, next + size_of<Parts>)), ...);
  return mad;
}

inline MadHeader header_of(const Mad& mad) { return decode_at<MadHeader>(mad.data()); }

/// What follows the common header.
template <HasLayout Body>
Body body_of(const Mad& mad) {
  static_assert(size_of<Body> <= mad_body_size);
  return decode_at<Body>(mad.data() + size_of<MadHeader>);
}

}  // namespace verbena::wire
