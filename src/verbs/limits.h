#pragma once

// What the software device offers. ibv_query_device reports these.

#include <cstdint>

namespace verbena::verbs::limits {

inline constexpr std::uint32_t scatter_entries = 32;
inline constexpr std::uint32_t inline_bytes = 1024;
inline constexpr std::uint32_t work_requests = 1U << 20;
inline constexpr std::uint32_t completions = (1U << 24) - 1;
inline constexpr std::uint32_t regions = 1U << 20;
inline constexpr std::uint32_t queue_pairs = 1U << 20;
inline constexpr std::uint32_t reads_in_flight = 128;
inline constexpr std::uint32_t multicast_groups = 1024;
inline constexpr std::uint64_t message_bytes = 1U << 31;
inline constexpr std::uint8_t port = 1;

}  // namespace verbena::verbs::limits
