#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <vector>

#include "base/mutex.h"
#include "cm/handler.h"
#include "node/shared_memory.h"
#include "wire/ip.h"
#include "wire/packet.h"

namespace verbena::node {

/// A process's connections to other hosts, in memory that the watcher reads once it has gone.
/// Writing makes no system call, and leaves whole records wherever the process is killed.
class Ledger final : public cm::Ledger {
 public:
  static Result<SharedMemory> create_memory();
  explicit Ledger(SharedMemory memory) : memory_(std::move(memory)) {}

  void write(const cm::Record& record) override;
  void erase(cm::CommId local_id) override;
  std::vector<cm::Record> records() const;
  /// Takes no lock.
  bool was_used() const;

  int descriptor() const { return memory_.descriptor(); }
  /// An ACK that is waiting for the program's reply, which the watcher sends if that never comes.
  struct OwedAck {
    wire::GlobalRoute route;
    int device;
    wire::Headers headers;
  };
  /// One thread at a time may call these two.
  void owe(const OwedAck& ack);
  void settle();
  std::optional<OwedAck> owed_ack() const;

  /// For a forked child.
  void abandon() { memory_.close_descriptor(); }

  /// What the owner of this descriptor left behind.
  static Result<SharedMemory> adopt_memory(Fd descriptor);

 private:
  void vacate(std::uint32_t entry);

  mutable Mutex mutex_;
  SharedMemory memory_;
  boost::unordered_flat_map<cm::CommId, std::uint32_t> entries_;
  std::vector<std::uint32_t> vacant_;
};

}  // namespace verbena::node
