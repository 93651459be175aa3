#pragma once

// ucma's commands that are newer (Linux 6.18) than the system's headers, under names of our own.

#include <rdma/rdma_cma.h>
#include <rdma/rdma_cma_abi.h>

#include <array>
#include <cstdint>

namespace verbena::rdmacm::kernel {

inline constexpr std::uint32_t resolve_service_command = UCMA_CMD_JOIN_MCAST + 1;
inline constexpr std::uint32_t write_event_command = UCMA_CMD_JOIN_MCAST + 2;
inline constexpr std::uint32_t query_services_option = UCMA_QUERY_GID + 1;

struct ResolveService {
  enum : std::uint32_t { by_id = 1, by_name = 2 };

  std::uint32_t cmd;
  std::uint16_t in, out;
  std::uint32_t id, reserved;
  std::uint64_t service_id;
  std::array<char, 64> name;
  std::uint32_t flags, reserved_too;
};
static_assert(sizeof(ResolveService) == 96);

struct WriteEvent {
  std::uint32_t cmd;
  std::uint16_t in, out;
  std::uint32_t id, reserved, event, status;
  union {
    ucma_abi_ud_param largest;
    std::uint64_t argument;
  };
};

struct ServiceEntry {
  __be64 id;
  ibv_gid gid;
  __be16 pkey;
  std::array<std::uint8_t, 150> lease_key_name_and_data;
};
static_assert(sizeof(ServiceEntry) == 176);

/// Followed by as many entries as fit.
struct ServiceList {
  std::uint32_t count, reserved;
};

}  // namespace verbena::rdmacm::kernel
