#pragma once

// The transport headers of an InfiniBand or RoCE packet: the BTH and those that its opcode implies.

#include "wire/layout.h"
#include "wire/opcode.h"

namespace verbena::wire {

struct Bth {
  Opcode opcode{};
  bool solicited = false;
  bool migrated = false;
  std::uint8_t pad = 0;
  std::uint8_t version = 0;
  Pkey pkey = default_pkey;
  bool fecn = false;
  bool becn = false;
  bool ack_request = false;
  Qpn dest_qp{};
  Psn psn;
  bool operator==(const Bth&) const = default;
};

struct Deth {
  std::uint32_t qkey;
  Qpn source_qp;
  bool operator==(const Deth&) const = default;
};

struct XrcEth {
  std::uint32_t srq_number;
  bool operator==(const XrcEth&) const = default;
};

struct Reth {
  std::uint64_t address;
  std::uint32_t rkey, length;
  bool operator==(const Reth&) const = default;
};

struct AtomicEth {
  std::uint64_t address;
  std::uint32_t rkey;
  std::uint64_t swap_or_add, compare;
  bool operator==(const AtomicEth&) const = default;
};

enum class AckKind : std::uint8_t { ack = 0, receiver_not_ready = 1, nak = 3 };

enum class NakCode : std::uint8_t {
  psn_sequence,
  invalid_request,
  remote_access,
  remote_operation,
};

struct Aeth {
  AckKind kind;
  /// A credit count, an RNR timer or a NakCode, by kind.
  std::uint8_t detail;
  std::uint32_t msn;
  bool operator==(const Aeth&) const = default;
};

/// The credit count that turns end-to-end flow control off.
inline constexpr std::uint8_t unlimited_credits = 0x1f;

struct AtomicAckEth {
  std::uint64_t original;
  bool operator==(const AtomicAckEth&) const = default;
};

/// Immediate data, or the key to invalidate.
struct Immediate {
  std::uint32_t value;
  bool operator==(const Immediate&) const = default;
};

// clang-format off
template <> inline constexpr auto layout<Bth> = fields(12,
    field(&Bth::opcode, 0, 0, 8),   field(&Bth::solicited, 1, 0, 1),
    field(&Bth::migrated, 1, 1, 1), field(&Bth::pad, 1, 2, 2),
    field(&Bth::version, 1, 4, 4),  field(&Bth::pkey, 2, 0, 16),
    field(&Bth::fecn, 4, 0, 1),     field(&Bth::becn, 4, 1, 1),        reserved(4, 2, 6),
    field(&Bth::dest_qp, 5, 0, 24), field(&Bth::ack_request, 8, 0, 1), reserved(8, 1, 7),
    field(&Bth::psn, 9, 0, 24));
template <> inline constexpr auto layout<Deth> = fields(8,
    field(&Deth::qkey, 0, 0, 32), reserved(4, 0, 8), field(&Deth::source_qp, 5, 0, 24));
template <> inline constexpr auto layout<XrcEth> = fields(4,
    reserved(0, 0, 8), field(&XrcEth::srq_number, 1, 0, 24));
template <> inline constexpr auto layout<Reth> = fields(16,
    field(&Reth::address, 0, 0, 64), field(&Reth::rkey, 8, 0, 32), field(&Reth::length, 12, 0, 32));
template <> inline constexpr auto layout<AtomicEth> = fields(28,
    field(&AtomicEth::address, 0, 0, 64),      field(&AtomicEth::rkey, 8, 0, 32),
    field(&AtomicEth::swap_or_add, 12, 0, 64), field(&AtomicEth::compare, 20, 0, 64));
template <> inline constexpr auto layout<Aeth> = fields(4,
    reserved(0, 0, 1), field(&Aeth::kind, 0, 1, 2), field(&Aeth::detail, 0, 3, 5),
    field(&Aeth::msn, 1, 0, 24));
template <> inline constexpr auto layout<AtomicAckEth> = fields(8,
    field(&AtomicAckEth::original, 0, 0, 64));
template <> inline constexpr auto layout<Immediate> = fields(4, field(&Immediate::value, 0, 0, 32));
// clang-format on

/// Of the extended headers, only those that the opcode has are read or written.
struct Headers {
  Bth bth;
  Deth deth;
  XrcEth xrceth;
  Reth reth;
  AtomicEth atomic;
  Aeth aeth;
  AtomicAckEth atomic_ack;
  Immediate immediate;

  bool has(std::uint16_t any_trait) const { return (traits(bth.opcode) & any_trait) != 0; }
};

namespace detail {

/// Calls `visit` with each extended header that the traits name, in wire order.
template <class H, class Visit>
[[gnu::always_inline]] constexpr void for_each_extension(H& headers, std::uint16_t has,
                                                         Visit visit) {
  if (has & trait::deth) visit(headers.deth);
  if (has & trait::xrceth) visit(headers.xrceth);
  if (has & trait::reth) visit(headers.reth);
  if (has & trait::atomic_eth) visit(headers.atomic);
  if (has & trait::aeth) visit(headers.aeth);
  if (has & trait::atomic_ack_eth) visit(headers.atomic_ack);
  if (has & (trait::immediate | trait::invalidate)) visit(headers.immediate);
}

inline constexpr auto header_sizes = [] {
  std::array<std::uint8_t, 256> sizes{};
  const Headers any{};
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    sizes[i] = size_of<Bth>;
    for_each_extension(any, trait_table[i], [&]<class T>(const T&) { sizes[i] += size_of<T>; });
  }
  return sizes;
}();

}  // namespace detail

/// The bytes from the start of the BTH to the payload.
constexpr std::size_t header_size(Opcode code) { return detail::header_sizes[raw(code)]; }
inline constexpr std::size_t max_header_size =
    *std::max_element(detail::header_sizes.begin(), detail::header_sizes.end());

/// The bytes that bring a payload to a multiple of four on the wire.
constexpr std::uint8_t padding_for(std::size_t payload_size) { return -payload_size & 3; }

/// Writes `header_size` bytes, and returns the place after them.
inline std::uint8_t* encode_headers(const Headers& headers, std::uint8_t* out) {
  out = encode_at(headers.bth, out);
  detail::for_each_extension(headers, traits(headers.bth.opcode),
                             [&](const auto& header) { out = encode_at(header, out); });
  return out;
}

/// Returns the size of the headers, or 0 if the opcode is undefined or the bytes are too few.
inline std::size_t decode_headers(Bytes in, Headers& headers) {
  if (in.size() < size_of<Bth>) return 0;
  headers.bth = decode_at<Bth>(in.data());
  const std::uint16_t has = traits(headers.bth.opcode);
  const std::size_t size = header_size(headers.bth.opcode);
  if (has == 0 || in.size() < size) return 0;
  const std::uint8_t* next = in.data() + size_of<Bth>;
  detail::for_each_extension(headers, has, [&]<class T>(T& header) {
    header = decode_at<T>(next);
    next += size_of<T>;
  });
  return size;
}

}  // namespace verbena::wire
