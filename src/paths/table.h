#pragma once

// The file in which the daemon publishes its paths, for every process to map read-only.
//
// One sequence number guards the whole table, and is odd during a change. The daemon also renews a
// lease, so that the table of one that was killed or stopped is soon ignored.

#include <memory>

#include "base/fd.h"
#include "base/time.h"
#include "paths/shared_map.h"
#include "sa/path_key.h"

namespace verbena::paths {

/// The monotonic clock to within a few milliseconds, read without a system call on any clock
/// source.
Time coarse_now();

/// The ports that two IP addresses stand for.
struct Ends {
  Gid source_ip;
  Gid source, destination;
  Pkey pkey{};
  bool operator==(const Ends&) const = default;
};

/// What a reader needs in order to make a key canonical.
struct KeyRules {
  /// The only active port and its first partition. Zero if there are several ports.
  Gid source;
  Pkey pkey{};
  bool sa_has_qos = true;
  bool operator==(const KeyRules&) const = default;
};

/// A mapping of the file.
class Table {
 public:
  static constexpr Duration lease = 5s;

  Table(const Table&) = delete;
  Table& operator=(const Table&) = delete;
  ~Table();

 protected:
  struct Header;
  struct IpPair {
    Gid source, destination;
    bool operator==(const IpPair&) const = default;
  };
  /// The part of a PathRecord that its key does not hold, as on the wire.
  using PathTail = std::array<std::uint8_t, 20>;
  using PathMap = SharedMap<sa::PathKey, PathTail>;
  using EndsMap = SharedMap<IpPair, Ends>;

  Table(void* memory, std::uint32_t capacity);
  static std::size_t file_size(std::uint32_t capacity);

  Header* header_;
  std::uint32_t capacity_;
  PathMap paths_;
  EndsMap ends_;
};

class TableReader : Table {
 public:
  /// Fails unless the table is live.
  static Result<std::unique_ptr<TableReader>> open(const std::string& file);

  bool is_live(Time now) const;
  /// Empty on a miss.
  sa::Paths find(const sa::PathKey& key) const;
  /// `source_ip` is zero if the daemon chose it.
  std::optional<Ends> find(const Gid& source_ip, const Gid& destination_ip) const;

  /// A thread that is still reading finds an empty table with no lease.
  void let_go_of_file() const;

  /// The table of an earlier daemon, which another thread may still be reading.
  const TableReader* predecessor = nullptr;

 private:
  using Table::Table;
  template <class Read>
  bool consistently(Read read) const;
};

class TableWriter : Table {
 public:
  /// Replaces `file` with an empty table that has room for at least `paths` paths.
  static Result<std::unique_ptr<TableWriter>> create(const std::string& file, std::size_t paths);
  /// Ends the lease and removes the file.
  ~TableWriter();

  void renew_lease(Time now);
  void set_rules(const KeyRules& rules);

  /// `key` is canonical. What does not fit is left out, and readers ask the daemon for it.
  void publish(const sa::PathKey& key, const sa::Paths& paths);
  void withdraw(const sa::PathKey& key);

  void publish(const Gid& source_ip, const Gid& destination_ip, const Ends& ends);
  void withdraw_addresses();

  /// The memory that the file occupies.
  std::size_t resident_bytes() const;

 private:
  class Change;
  TableWriter(void* memory, std::uint32_t capacity, Fd fd, std::string file);
  template <class Map>
  bool make_room(const Map& map, std::size_t& backed_until);
  bool back(std::size_t offset, std::size_t size);

  Fd fd_;
  std::string file_;
  std::size_t paths_backed_until_ = 0, ends_backed_until_ = 0;
  bool has_header_ = false;
};

}  // namespace verbena::paths
