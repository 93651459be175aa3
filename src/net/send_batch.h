#pragma once

#include <boost/container/static_vector.hpp>
#include <memory>

#include "net/udp_socket.h"
#include "wire/ip.h"

namespace verbena::net {

/// Where packets go, and what their IP header says.
struct Flow {
  const Outlet* outlet = nullptr;
  wire::GlobalRoute route;
  bool operator==(const Flow&) const = default;
};

/// Gathers packets, and sends them with as few system calls and trips through the kernel's stack as
/// it can. Like a wire, it drops what cannot be sent. Not thread-safe.
class SendBatch {
 public:
  SendBatch();

  /// Room for a packet of `size` bytes, from the BTH up to but without the ICRC.
  std::uint8_t* reserve(const Flow& flow, std::size_t size);
  /// Adds the packet that was written there.
  void commit();
  void add(const Flow& flow, Bytes packet);

  bool empty() const { return runs_.empty(); }
  void flush();

  /// How many packets the kernel has refused, and its last reason.
  std::uint64_t refused() const { return refused_; }
  int last_error() const { return last_error_; }

 private:
  /// Packets of one flow, all of one size but for a shorter last, that the kernel takes as one.
  struct Run {
    Flow flow;
    std::size_t start = 0, size = 0, packet_size = 0, packets = 0;
    bool takes(const Flow& next_flow, std::size_t next_size) const;
  };
  struct Message;
  static constexpr std::size_t capacity = 256 << 10;
  static constexpr std::size_t most_runs = 32;

  void send(std::span<const Run> runs);
  void send_one_by_one(const Run& run);

  std::unique_ptr<std::uint8_t[]> buffer_;
  std::size_t used_ = 0;
  boost::container::static_vector<Run, most_runs> runs_;
  Flow reserved_flow_;
  std::size_t reserved_size_ = 0;
  std::uint64_t refused_ = 0;
  int last_error_ = 0;
};

}  // namespace verbena::net
