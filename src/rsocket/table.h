#pragma once

#include <array>
#include <memory>
#include <vector>

#include "rsocket/descriptor.h"

namespace verbena::rsocket {

/// The open descriptors, by number.
class Table {
 public:
  /// Returns the descriptor's number.
  int add(std::shared_ptr<Descriptor> descriptor);
  /// Null if the number is not one of ours.
  std::shared_ptr<Descriptor> find(int number);
  /// False if another thread was first.
  bool remove(const Descriptor& descriptor);
  std::vector<std::shared_ptr<Descriptor>> all();

 private:
  /// Every call looks its socket up, so threads on different sockets get different locks.
  struct alignas(64) Shard {
    Mutex mutex;
    std::vector<std::shared_ptr<Descriptor>> entries;
  };
  static constexpr unsigned shard_count = 61;

  std::shared_ptr<Descriptor> with_entry(int number, auto action);

  std::array<Shard, shard_count> shards_;
};

}  // namespace verbena::rsocket
