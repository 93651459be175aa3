#pragma once

// Link rates and MTUs, between the numbers that people write and the codes of verbs and the SA.

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <optional>

namespace verbena::wire {

/// Gb/s for each `ibv_rate`, where 2 stands for 2.5.
inline constexpr std::array<std::uint16_t, 25> rate_gigabits{
    0,   0,   2,  10,  30,  5,   20, 40, 60,  80,  120, 14,  56,
    112, 168, 25, 100, 200, 300, 28, 50, 400, 600, 800, 1200};

constexpr std::optional<std::uint8_t> rate_code(unsigned gigabits) {
  const auto found = std::ranges::find(rate_gigabits, gigabits);
  if (gigabits == 0 || found == rate_gigabits.end()) return std::nullopt;
  return found - rate_gigabits.begin();
}

/// In units of 100 Mb/s, for a link whose width and speed are as in `ibv_port_attr`.
constexpr unsigned link_bandwidth(std::uint8_t width, std::uint8_t speed) {
  constexpr std::array<unsigned, 9> lanes{1, 4, 8, 12, 2};
  constexpr std::array<unsigned, 9> tenths_per_lane{25, 50, 100, 100, 140, 250, 500, 1000};
  return lanes[std::countr_zero(width)] * tenths_per_lane[std::countr_zero(speed)];
}

/// The `ibv_rate` of such a link, or 0.
constexpr std::uint8_t link_rate_code(std::uint8_t width, std::uint8_t speed) {
  return rate_code(link_bandwidth(width, speed) / 10).value_or(0);
}

/// The `ibv_mtu` for so many bytes.
constexpr std::optional<std::uint8_t> mtu_code(unsigned bytes) {
  if (!std::has_single_bit(bytes) || bytes < 256 || bytes > 4096) return std::nullopt;
  return std::countr_zero(bytes / 128);
}

}  // namespace verbena::wire
