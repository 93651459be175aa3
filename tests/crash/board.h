#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string>
#include <vector>

namespace crash {

inline constexpr unsigned most_workers = 4;

/// Where a worker runs.
struct Place {
  std::string address;
  /// The file of a network namespace, or empty.
  std::string network;
  /// A host of a simulated InfiniBand subnet, or empty.
  std::string simulated_host;
};

/// Asks each worker to show that it is well: that its lasting connection to each peer has moved
/// data since, and that it has seen the end of every connection with a dead process.
struct Question {
  std::uint32_t number = 0;
  /// A bit for each worker that is stopped. The others drop their brief connections with it.
  std::uint8_t stopped = 0;
  /// Also make a brief connection to each peer, and use it.
  bool connect = true;
  /// Keep the traffic up after answering.
  bool keep_busy = false;
  /// Print the state of each connection.
  bool explain = false;
};

/// Memory that the conductor shares with the workers.
struct Board {
  struct Worker {
    /// Grows just before the process is killed.
    std::atomic<std::uint32_t> life{1};
    std::atomic<std::uint32_t> listening_life, answered;
    std::atomic<bool> was_stopped;
  };
  std::array<Worker, most_workers> workers;
  std::atomic<Question> question;
  /// Odd while a brief connection, or an attempt to connect, may fail between two live workers.
  std::atomic<std::uint32_t> disturbance;
  std::atomic<std::uint64_t> steps, connections, cut_connections;
};

/// An ordinary librdmacm program. It listens on a port of its own, and keeps one lasting connection
/// and a run of brief ones to every other worker. It exits with 1 on seeing anything wrong.
[[noreturn]] void work(Board& board, const std::vector<Place>& places, unsigned self);

}  // namespace crash
