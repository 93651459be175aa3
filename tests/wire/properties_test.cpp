// Seeded property tests. CTest fixes the seed; run by hand, each run takes a new one and prints it.

#include <gtest/gtest.h>
#include <infiniband/sa.h>
#include <rapidcheck.h>

#include <set>

#include "wire/cm.h"
#include "wire/ip_cm.h"
#include "wire/packet.h"
#include "wire/path_record.h"

namespace verbena::wire {
namespace {

using Buffer = std::vector<std::uint8_t>;

Buffer any_bytes(std::size_t size) {
  return *rc::gen::container<Buffer>(size,
                                     rc::gen::resize(100, rc::gen::arbitrary<std::uint8_t>()));
}

std::uint32_t any_below(std::uint32_t bound) {
  return *rc::gen::resize(100, rc::gen::inRange<std::uint32_t>(0, bound));
}

/// Takes bytes through a value and back.
using Recode = Buffer (*)(const Buffer&);

template <class T>
Buffer recode(const Buffer& bytes) {
  const auto again = encode(decode<T>(bytes).value());
  return {again.begin(), again.end()};
}

struct Codec {
  const char* name;
  std::size_t size;
  Recode recode;
  /// From the specification's tables, less the bits that Linux uses for ECE.
  int reserved_bits;
};

template <class T>
Codec codec(const char* name, int reserved_bits) {
  return {name, size_of<T>, recode<T>, reserved_bits};
}

TEST(Codecs, KeepEveryBitButTheReservedOnes) {
  // clang-format off
  for (const Codec& each : {
      codec<Bth>("BTH", 13), codec<Deth>("DETH", 8), codec<XrcEth>("XRCETH", 8),
      codec<Reth>("RETH", 0), codec<AtomicEth>("AtomicETH", 0), codec<Aeth>("AETH", 1),
      codec<MadHeader>("MAD header", 16), codec<PathRecord>("PathRecord", 51),
      codec<IpCmHeader>("IP CM header", 4), codec<Req>("REQ", 64), codec<Mra>("MRA", 9),
      codec<Rej>("REJ", 7), codec<Rep>("REP", 4), codec<Rtu>("RTU", 0), codec<Dreq>("DREQ", 8),
      codec<Drep>("DREP", 0), codec<Lap>("LAP", 79), codec<Apr>("APR", 16),
      codec<SidrReq>("SIDR_REQ", 16), codec<SidrRep>("SIDR_REP", 0)}) {
    // clang-format on
    const Buffer kept = each.recode(Buffer(each.size, 0xff));
    int lost = 0;
    for (const std::uint8_t byte : kept) lost += 8 - std::popcount(byte);
    EXPECT_EQ(lost, each.reserved_bits) << each.name;

    EXPECT_TRUE(rc::check([&] {
      const Buffer bytes = any_bytes(each.size);
      Buffer expected = bytes;
      for (std::size_t i = 0; i < each.size; ++i) expected[i] &= kept[i];
      RC_ASSERT(each.recode(bytes) == expected);
    })) << each.name;
  }
}

TEST(Codecs, HeadersOfAnyOpcodeAreReadWholeOrNotAtAll) {
  for (int code = 0; code < 256; ++code) {
    const auto opcode = static_cast<Opcode>(code);
    for (std::size_t size = 1; size <= max_header_size; ++size) {
      Buffer bytes(size, 0xff);
      bytes[0] = code;
      Headers headers{};
      const bool whole = traits(opcode) != 0 && size >= header_size(opcode);
      ASSERT_EQ(decode_headers(bytes, headers), whole ? header_size(opcode) : 0) << code;
    }
  }
}

TEST(Codecs, PathRecordMatchesTheSystemsStructure) {
  EXPECT_TRUE(rc::check([] {
    const Buffer bytes = any_bytes(sizeof(ibv_path_record));
    ibv_path_record theirs;
    std::memcpy(&theirs, bytes.data(), sizeof theirs);
    const PathRecord ours = decode<PathRecord>(bytes).value();
    RC_ASSERT(ours.service_id == be64toh(theirs.service_id));
    RC_ASSERT(ours.dgid.bytes == Gid::from_bytes(&theirs.dgid).bytes);
    RC_ASSERT(ours.sgid.bytes == Gid::from_bytes(&theirs.sgid).bytes);
    RC_ASSERT(raw(ours.dlid) == be16toh(theirs.dlid));
    RC_ASSERT(raw(ours.slid) == be16toh(theirs.slid));
    RC_ASSERT((ours.flow_label << 8 | ours.hop_limit) ==
              (be32toh(theirs.flowlabel_hoplimit) & 0xfff'ffff));
    RC_ASSERT(ours.traffic_class == theirs.tclass);
    RC_ASSERT((ours.reversible << 7 | ours.path_count) == theirs.reversible_numpath);
    RC_ASSERT(raw(ours.pkey) == be16toh(theirs.pkey));
    RC_ASSERT((ours.qos_class << 4 | ours.sl) == be16toh(theirs.qosclass_sl));
    RC_ASSERT((raw(ours.mtu_selector) << 6 | ours.mtu) == theirs.mtu);
    RC_ASSERT((raw(ours.rate_selector) << 6 | ours.rate) == theirs.rate);
    RC_ASSERT((raw(ours.packet_lifetime_selector) << 6 | ours.packet_lifetime) ==
              theirs.packetlifetime);
    RC_ASSERT(ours.preference == theirs.preference);
  }));
}

TEST(Codecs, EceVendorIsSpreadOverReservedBytesAsInLinux) {
  Rep rep{};
  rep.set_vendor_id(0xa1b2c3);
  const Mad mad = make_cm_mad(0, rep, 0x11223344);
  EXPECT_EQ((Buffer{mad[24 + 15], mad[24 + 19], mad[24 + 23]}), (Buffer{0xa1, 0xb2, 0xc3}));
  EXPECT_EQ(Buffer(&mad[20], &mad[24]), (Buffer{0x11, 0x22, 0x33, 0x44}));
  EXPECT_EQ(body_of<Rep>(mad).vendor_id(), 0xa1b2c3);

  SidrRep sidr{};
  sidr.set_vendor_id(0xa1b2c3);
  const auto bytes = encode(sidr);
  EXPECT_EQ((Buffer{bytes[6], bytes[7], bytes[11]}), (Buffer{0xa1, 0xb2, 0xc3}));
  EXPECT_EQ(sidr.vendor_id(), 0xa1b2c3);
}

TEST(Codecs, EveryRejectReasonHasWordsOfItsOwn) {
  std::set<std::string_view> words{describe(RejectReason{0})};
  for (std::uint16_t code = 1; code <= 35; ++code) {
    EXPECT_EQ(words.insert(describe(RejectReason{code})).second, code != 34) << code;
  }
}

TEST(Psn, DistanceAndOrderHoldAcrossTheWrap) {
  constexpr std::uint32_t ring = 1 << 24;
  EXPECT_TRUE(rc::check([&] {
    const Psn start{any_below(2) == 0 ? any_below(ring) : ring - any_below(16)};
    const std::uint32_t steps = any_below(2) == 0 ? any_below(ring / 2) : any_below(32);
    const Psn end = start + steps;
    RC_ASSERT(end.value() == (start.value() + steps) % ring);
    RC_ASSERT(end - start == static_cast<std::int32_t>(steps));
    RC_ASSERT(start - end == -static_cast<std::int32_t>(steps));
    RC_ASSERT(start.precedes(end) == (steps != 0));
    RC_ASSERT(!end.precedes(start));
    RC_ASSERT((end + 1).previous().value() == end.value());
    RC_ASSERT((end + (ring - steps)).value() == start.value());
  }));
}

}  // namespace
}  // namespace verbena::wire
