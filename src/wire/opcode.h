#pragma once

// The opcodes of the base transport header. Which headers follow it is derived from their traits.

#include <array>
#include <cstdint>

#include "wire/ids.h"

namespace verbena::wire {

/// The top three bits of an opcode.
enum class Service : std::uint8_t { rc = 0x00, uc = 0x20, ud = 0x60, xrc = 0xa0 };

/// The low five bits of an opcode.
enum class Operation : std::uint8_t {
  send_first,
  send_middle,
  send_last,
  send_last_immediate,
  send_only,
  send_only_immediate,
  write_first,
  write_middle,
  write_last,
  write_last_immediate,
  write_only,
  write_only_immediate,
  read_request,
  read_response_first,
  read_response_middle,
  read_response_last,
  read_response_only,
  acknowledge,
  atomic_acknowledge,
  compare_swap,
  fetch_add,
  send_last_invalidate = 0x16,
  send_only_invalidate,
};

enum class Opcode : std::uint8_t {};

constexpr Opcode opcode(Service service, Operation operation) {
  return static_cast<Opcode>(raw(service) | raw(operation));
}
constexpr Service service_of(Opcode code) { return static_cast<Service>(raw(code) & 0xe0); }
constexpr Operation operation_of(Opcode code) { return static_cast<Operation>(raw(code) & 0x1f); }

/// Bits that describe an opcode. An opcode with none is not defined.
namespace trait {
enum : std::uint16_t {
  send = 1 << 0,
  write = 1 << 1,
  read = 1 << 2,
  atomic = 1 << 3,
  response = 1 << 4,
  first = 1 << 5,
  last = 1 << 6,
  payload = 1 << 7,
  // The extended headers, in wire order.
  deth = 1 << 8,
  xrceth = 1 << 9,
  reth = 1 << 10,
  atomic_eth = 1 << 11,
  aeth = 1 << 12,
  atomic_ack_eth = 1 << 13,
  immediate = 1 << 14,
  invalidate = 1 << 15,
};
}  // namespace trait

namespace detail {

constexpr std::uint16_t operation_traits(Operation operation) {
  using namespace trait;
  using enum Operation;
  constexpr std::uint16_t only = first | last;
  switch (operation) {
    case send_first: return send | payload | first;
    case send_middle: return send | payload;
    case send_last: return send | payload | last;
    case send_last_immediate: return send | payload | last | immediate;
    case send_last_invalidate: return send | payload | last | invalidate;
    case send_only: return send | payload | only;
    case send_only_immediate: return send | payload | only | immediate;
    case send_only_invalidate: return send | payload | only | invalidate;
    case write_first: return trait::write | payload | first | reth;
    case write_middle: return trait::write | payload;
    case write_last: return trait::write | payload | last;
    case write_last_immediate: return trait::write | payload | last | immediate;
    case write_only: return trait::write | payload | only | reth;
    case write_only_immediate: return trait::write | payload | only | reth | immediate;
    case read_request: return trait::read | only | reth;
    case read_response_first: return response | trait::read | payload | first | aeth;
    case read_response_middle: return response | trait::read | payload;
    case read_response_last: return response | trait::read | payload | last | aeth;
    case read_response_only: return response | trait::read | payload | only | aeth;
    case acknowledge: return response | only | aeth;
    case atomic_acknowledge: return response | atomic | only | aeth | atomic_ack_eth;
    case compare_swap:
    case fetch_add: return atomic | only | atomic_eth;
  }
  return 0;
}

constexpr std::uint16_t opcode_traits(Opcode code) {
  const Operation operation = operation_of(code);
  const std::uint16_t base = operation_traits(operation);
  switch (service_of(code)) {
    case Service::rc: return base;
    case Service::xrc: return base == 0 || (base & trait::response) ? base : base | trait::xrceth;
    case Service::uc: return operation <= Operation::write_only_immediate ? base : 0;
    case Service::ud:
      return operation == Operation::send_only || operation == Operation::send_only_immediate
                 ? base | trait::deth
                 : 0;
  }
  return 0;
}

inline constexpr auto trait_table = [] {
  std::array<std::uint16_t, 256> table{};
  for (std::size_t i = 0; i < table.size(); ++i) table[i] = opcode_traits(static_cast<Opcode>(i));
  return table;
}();

}  // namespace detail

constexpr std::uint16_t traits(Opcode code) { return detail::trait_table[raw(code)]; }

}  // namespace verbena::wire
