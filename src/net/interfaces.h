#pragma once

// This network namespace's devices, addresses and routes, seen as the GID table of one RoCEv2 port.

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/fd.h"
#include "base/mutex.h"
#include "wire/ids.h"

namespace verbena::net {

inline constexpr std::uint8_t default_hop_limit = 64;

/// An address handle names its source GID in one byte.
inline constexpr std::size_t gid_table_size = 256;

struct Device {
  int index = 0;
  std::array<char, 16> name{};  ///< Ends with a zero.
  std::array<std::uint8_t, 6> mac{};
  std::uint32_t mtu = 0;
  bool loopback = false;
  bool running = false;  ///< Up, and with a carrier.
  bool operator==(const Device&) const = default;
};

struct LocalAddress {
  Gid gid;
  Device device;
  std::uint8_t gid_index = 0;
  /// --network names this address or its device, so other hosts may be reached through it.
  bool exposed = false;
  /// For a secondary IPv4 address, the source that the kernel prefers towards it. Otherwise zero.
  Gid primary;
  bool operator==(const LocalAddress&) const = default;
};

struct Route {
  LocalAddress source;
  bool local = false;          ///< The destination is one of this namespace's own addresses.
  std::uint32_t path_mtu = 0;  ///< The RDMA MTU in bytes, 256 to 4096.
  std::uint8_t hop_limit = 0;
};

/// What `Interfaces::refresh` found.
struct Changes {
  std::vector<LocalAddress> added, removed;  ///< Either one means IBV_EVENT_GID_CHANGE.
  std::vector<int> readdressed;              ///< Devices with a new MAC: RDMA_CM_EVENT_ADDR_CHANGE.
  std::vector<int> deleted;         ///< Devices that are gone: RDMA_CM_EVENT_DEVICE_REMOVAL.
  std::optional<bool> port_active;  ///< IBV_EVENT_PORT_ACTIVE or IBV_EVENT_PORT_ERR.
};

/// Lives in a node's shared memory, zeroed at first, and gives each address the same GID index in
/// every member. It takes no lock.
struct GidIndexes {
  std::array<std::atomic<std::uint64_t>, gid_table_size> owners;
};

/// Safe from any thread. Only `open`, `refresh` and a route to another host make system calls.
class Interfaces {
 public:
  /// `exposed` is the value of Setting::network: device names and addresses, separated by commas.
  /// Exposed IPv4 addresses get the first indexes, and loopback ones the last.
  static Result<std::unique_ptr<Interfaces>> open(std::string_view exposed,
                                                  GidIndexes* shared = nullptr);
  ~Interfaces();

  /// Empty for a free entry of the table.
  std::optional<LocalAddress> at(std::size_t gid_index) const;
  /// Empty unless the address is local. All of 127/8 is, under the index of 127.0.0.1. A `device`
  /// other than 0 must be the one that owns the address.
  std::optional<LocalAddress> find(const Gid& gid, int device = 0) const;
  bool is_local(const Gid& gid, int device = 0) const { return find(gid, device).has_value(); }
  /// In the order of their indexes.
  std::vector<LocalAddress> addresses() const;
  std::optional<Device> device(int index) const;

  /// In bytes: what the narrowest exposed device carries, or 4096 if none is exposed.
  std::uint32_t active_mtu() const;
  /// False while every exposed device is down.
  bool port_active() const;
  bool network_enabled() const { return !exposed_.empty(); }

  /// Follows the routing table. A zero `source` leaves the choice to it. `scope` is the device of a
  /// link-local or bound address, or 0. A local destination needs no system call.
  /// A route through an address that is not exposed fails with a message that names --network.
  Result<Route> route(const Gid& destination, const Gid& source = {}, int scope = 0) const;

  /// Readable when `refresh` has something to do.
  int change_descriptor() const { return notifications_.get(); }
  Result<Changes> refresh();

 private:
  struct Table;
  Interfaces();
  Result<std::unique_ptr<Table>> read_table();

  std::vector<std::string> exposed_;
  GidIndexes own_indexes_{};
  GidIndexes* indexes_ = &own_indexes_;
  Fd notifications_;
  Mutex refreshing_;
  mutable Mutex mutex_;
  std::unique_ptr<Table> table_;
};

/// Refuses a value of Setting::network that names something which is not here.
Result<> check_exposed(std::string_view exposed);

/// Reads an IPv4 or IPv6 address.
std::optional<Gid> parse_address(std::string_view text);

}  // namespace verbena::net
