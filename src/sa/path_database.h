#pragma once

#include <boost/container/small_vector.hpp>
#include <boost/intrusive/list.hpp>
#include <deque>
#include <map>
#include <set>
#include <unordered_map>

#include "sa/path_key.h"
#include "sa/queries.h"

namespace verbena::sa {

struct DatabaseOptions {
  /// Past this many keys, the one that was used longest ago is dropped.
  std::size_t capacity = 131072;
  /// More than one makes sense only where ports have several LIDs.
  unsigned paths_per_destination = 1;
  /// After this long a path is confirmed again before it is used.
  Duration lifetime = Duration::max();
};

/// The paths that one port has learned. A path is trusted until something puts it in doubt. It is
/// then asked for again on its next use, and served as it is only while the SA is away.
///
/// A route file may be of any age. Its paths are served at once, and those that are used are then
/// confirmed, slowly enough that a job's start does not flood the SA.
///
/// Keys given to it have a source and a P_Key.
class PathDatabase {
 public:
  static constexpr Duration absence_remembered_for = 2s;
  static constexpr Duration confirmation_period = 250ms;
  /// So many wrong LIDs in a row put the rest of the route file in doubt. One is a replaced
  /// adapter.
  static constexpr unsigned discrediting_errors = 3;

  using Handler = std::function<void(const Result<Answer>&, Time)>;

  /// Sees exactly the trusted paths whose keys name their destination by GID. It sees one from a
  /// route file only after its first use, which it would otherwise hide.
  class Mirror {
   public:
    virtual void publish(const PathKey& key, const Paths& paths) = 0;
    virtual void withdraw(const PathKey& key) = 0;

   protected:
    ~Mirror() = default;
  };

  struct Counters {
    std::uint64_t hits = 0, misses = 0, shared_misses = 0, absent = 0, unconfirmed = 0;
    std::uint64_t invalidated = 0, evicted = 0;
  };

  /// The queue must be cancelled before the database is destroyed.
  PathDatabase(Queue& queue, Mirror& mirror, DatabaseOptions options);
  PathDatabase(const PathDatabase&) = delete;
  PathDatabase& operator=(const PathDatabase&) = delete;
  ~PathDatabase();

  /// Whether service IDs and QoS classes tell keys apart.
  void set_qos(bool sa_has_qos) { has_qos_ = sa_has_qos; }
  bool has_qos() const { return has_qos_; }

  /// The answer or the absence that is known now. If it is empty, `fetch`.
  std::optional<Result<Answer>> find(const PathKey& key, Time now);

  /// Asks the SA, unless it is already being asked. `handler` may be null. Returns whether this
  /// call sent the query.
  bool fetch(const PathKey& key, Time now, Handler handler);

  /// Adds paths that were learned elsewhere. They have one source, destination and partition.
  void store(const Paths& paths, Origin origin, Time now);

  void doubt_all();
  void doubt_destination(const Gid& destination);
  /// Drops every path from or to a port, and its remembered absence.
  void forget_port(const Gid& port);
  /// Doubts the paths that have outlived their lifetime. It reads every entry.
  void expire(Time now);

  /// For confirming the route file's paths.
  Time deadline() const;
  void advance(Time now);

  /// Changes with each invalidation, so that an answer that was on its way can be told stale.
  std::uint64_t generation() const { return generation_; }
  /// The ports whose paths were invalidated after `generation`. Empty if it may be any of them.
  std::optional<std::set<Gid>> changed_since(std::uint64_t generation) const;
  std::size_t size() const { return entries_.size(); }
  const DatabaseOptions& options() const { return options_; }
  const Counters& counters() const { return counters_; }

 private:
  using Hook =
      boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;
  struct Waiter {
    std::uint64_t service_id;
    Handler handler;
  };
  /// It is in `by_use_` unless the SA is being asked about it.
  struct Entry : Hook {
    const PathKey* key = nullptr;
    /// Empty for a destination that is absent, or not yet known.
    boost::container::small_vector<wire::PathRecord, 1> paths;
    std::vector<Waiter> waiters;
    Time trusted_until{};
    Origin origin{};
    bool asking = false;
    /// Invalidated while the SA was being asked, so that answer is not to be trusted either.
    bool overtaken = false;
    /// From the route file, and not yet used.
    bool withheld = false;

    bool is_published() const;
    Answer answer(std::uint64_t service_id, Origin from) const;
  };
  using Entries = std::map<PathKey, Entry>;

  Entry* entry_for(const PathKey& key);
  std::optional<Answer> find_by_lid(const PathKey& key, Time now);
  void note_use(Entry& entry);
  void judge_route_file(const Entry& entry, const wire::PathRecord& actual);
  void ask_sa(Entry& entry, Time now);
  void on_answer(Entry& entry, const Result<Records<wire::PathRecord>>& records, Time now);
  void trust(Entry& entry, const Paths& paths, Origin origin, Time now);
  void doubt(Entry& entry);
  template <class Visit>
  void for_each_to(const Gid& destination, Visit visit);
  void note_change(const Gid& port);
  void drop(Entry& entry);

  Queue& queue_;
  Mirror& mirror_;
  DatabaseOptions options_;
  bool has_qos_ = true;
  Entries entries_;
  boost::intrusive::list<Entry, boost::intrusive::constant_time_size<false>> by_use_;
  /// A hint, which is checked against the entry that it leads to.
  std::unordered_map<Lid, Gid> owner_of_lid_;
  /// Of the paths that the SA has given: one port, except on a simulated subnet.
  std::set<Gid> sources_;
  std::deque<PathKey> to_confirm_;
  Time next_confirmation_{};
  unsigned file_errors_in_a_row_ = 0;
  std::uint64_t generation_ = 0;
  /// The port of each of the last generations, back to one that touched them all at most.
  std::deque<Gid> changes_;
  Counters counters_;
};

}  // namespace verbena::sa
