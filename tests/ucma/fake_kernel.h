#pragma once

// A stand-in for /dev/infiniband/rdma_cm and for libibverbs, which this program defines in front
// of the real ones. It reads commands with the kernel's own header, which the library does not use.

#include <infiniband/sa.h>

#include <cstdint>
#include <string>
#include <vector>

namespace fake {

enum class Device { infiniband, roce, iwarp, unlisted };

/// The first byte of the GIDs that the queries give.
inline constexpr std::uint8_t source_gid = 0xa1, destination_gid = 0xb2;

struct Service {
  std::uint64_t id;
  std::uint16_t pkey;
};

struct Kernel {
  bool has_af_ib = true;
  bool has_newer_commands = true;
  /// Where every ID lands.
  Device device = Device::infiniband;
  std::vector<ibv_path_data> paths;
  std::vector<Service> services;
  /// The command of this name fails with EIO.
  std::string failing;
  /// The provider's ECE options; a vendor of zero has none.
  ibv_ece ece{};

  /// The attributes that the kernel asks for in each move of a QP, and those of the move to RTR.
  std::uint32_t asked_qp_mask = 0, used_qp_mask = 0;

  /// The name of each command but "get_event", with some arguments.
  std::vector<std::string> log;
};
extern Kernel kernel;

/// Each makes an event for the ID that was created last.
void receive_request(ibv_ece ece = {});
void receive_reply(ibv_ece ece);

/// The last element of a device's GUID, and its index.
constexpr int number_of(Device device) { return static_cast<int>(device) + 1; }

}  // namespace fake
