// Packets from the network and from a peer's ring, as far as a QP's memory.

#include "engine/unpack.h"
#include "fuzz/exposed_qp.h"
#include "fuzz/targets.h"
#include "rsocket/datagram_header.h"
#include "wire/icrc.h"

namespace verbena::fuzz {
namespace {

using node::RingMemory;

/// Mostly a packet that a QP would look at: only what differs from zero has to be found.
Buffer any_packet(Input& input) {
  if (input.below(8) == 7) return input.bytes_up_to(400);
  wire::Headers headers{};
  headers.bth = {.opcode = wire::Opcode{input.take<std::uint8_t>()},
                 .solicited = input.flag(),
                 .ack_request = input.flag(),
                 .psn = Psn(input.take<std::int8_t>())};
  headers.reth.length = input.one_of({0U, 8U, ExposedQp::mtu, 2 * ExposedQp::mtu + 8});
  Buffer bytes(wire::header_size(headers.bth.opcode));
  wire::encode_headers(headers, bytes.data());
  input.damage(bytes);
  return bytes;
}

unsigned any_payload_size(Input& input) {
  return input.one_of({0U, 8U, ExposedQp::mtu, input.below(2 * ExposedQp::mtu)});
}

void check_icrc(Buffer packet, bool ipv4) {
  if (packet.size() < wire::smallest_packet) return;
  const Gid host = ipv4 ? Gid::from_ipv4(1) : Gid{};
  const wire::Envelope envelope{host, host};
  std::ignore = wire::is_intact(envelope, packet);
  wire::seal(envelope, packet);
  require(wire::is_intact(envelope, packet), "a sealed packet is not intact");
}

void read_as_rsocket(const Buffer& payload) {
  for (const bool introduces : {false, true}) {
    Bytes rest = payload;
    const bool taken = introduces ? rsocket::take_introduction(rest).has_value()
                                  : rsocket::take_origin(rest).has_value();
    require(taken == (rest.size() < payload.size()), "an rsocket header was half taken");
  }
}

bool lies_in(const RingMemory& ring, Bytes part) {
  const Bytes whole = bytes_of(ring);
  return part.empty() || (part.data() >= whole.data() && &part.back() <= &whole.back());
}

void forge_record(Input& input, RingMemory::Slot& slot) {
  Buffer head = any_packet(input);
  if (input.flag()) {
    Buffer route(sizeof(verbs::Route));
    input.damage(route);
    head.insert(head.end(), route.begin(), route.end());
  }
  slot.bytes = {};
  std::copy_n(head.begin(), std::min(head.size(), slot.bytes.size()), slot.bytes.begin());
  slot.label = {0, std::uint16_t(any_payload_size(input)), 0, std::uint8_t(head.size())};
  if (input.below(4) == 3) slot.label = input.take<RingMemory::Label>();
}

/// The reader of a ring can write to it too.
void write_to_hostile_reader(Input& input, RingMemory& ring) {
  node::RingWriter writer{ring};
  while (!input.empty()) {
    ring.consumed = writer.written() - input.take<std::int16_t>();
    const std::uint32_t size = input.below(RingMemory::longest_payload + 1);
    const std::uint32_t window =
        input.one_of({node::RingWriter::smallest_window, RingMemory::bulk_size});
    const auto space = writer.reserve(wire::max_header_size, size, window);
    if (space.head == nullptr) continue;
    require(lies_in(ring, {space.payload, size}), "a writer was given room outside its ring");
    writer.commit(0);
  }
}

}  // namespace

void fuzz_packets(Input& input) {
  ExposedQp qp{input, 0};
  const verbs::Route route;
  while (!input.empty()) {
    if (input.flag()) {
      qp.act(input);
      continue;
    }
    Buffer bytes = any_packet(input);
    read_as_rsocket(bytes);
    bytes.resize(bytes.size() + any_payload_size(input));
    bytes.shrink_to_fit();
    check_icrc(bytes, bytes.size() % 8 == 0);
    std::ignore = net::management_in(bytes, {});
    transport::Packet packet{};
    if (engine::unpack_udp(bytes, route, packet)) qp.receive(packet);
  }
  qp.finish();
}

void fuzz_ring(Input& input) {
  static const auto ring = std::make_unique<RingMemory>();
  for (RingMemory::Slot& slot : ring->slots) slot.stamp = 0;
  if (input.below(8) == 7) return write_to_hostile_reader(input, *ring);

  ExposedQp qp{input, 1};
  node::RingReader reader{*ring};
  for (std::uint32_t written = 0; !input.empty();) {
    if (input.flag()) {
      qp.act(input);
      continue;
    }
    RingMemory::Slot& slot = ring->slots[written % RingMemory::slot_count];
    forge_record(input, slot);
    slot.stamp = ++written;
    require(reader.has_record(), "a record went unnoticed");
    const auto record = reader.peek();
    require(lies_in(*ring, record.head) && lies_in(*ring, record.payload),
            "a record lies outside its ring");
    transport::Packet packet{};
    verbs::Route route;
    if (engine::unpack_record(record, packet, route)) {
      require(bytes_of(route.has_grh)[0] <= 1, "a flag is neither true nor false");
      qp.receive(packet);
    }
    reader.pop();
  }
  qp.finish();
}

}  // namespace verbena::fuzz
