#include "sa/prefetch.h"

namespace verbena::sa {
namespace {

constexpr unsigned sweep_window = 64;
constexpr unsigned last_unicast_lid = 0xbfff;
/// For a query whose answers changes keep overtaking. What is left is fetched on its first use.
constexpr unsigned most_attempts = 3;

/// Lives as long as one of its queries is pending.
class Prefetcher : public std::enable_shared_from_this<Prefetcher> {
 public:
  using Answered = const Result<Records<wire::PathRecord>>&;

  Prefetcher(Queue& queue, PathDatabase& database, const PathKey& all, unsigned lmc,
             PrefetchDone done, FindPort find_port)
      : queue_(queue),
        database_(database),
        all_(all),
        lid_step_(1U << lmc),
        done_(std::move(done)),
        find_port_(std::move(find_port)) {}

  void ask_for_table(Time now, unsigned attempt = 1) {
    auto then = [this, self = shared_from_this(), attempt, asked = database_.generation()](
                    Answered table, Time time) {
      if (!table && table.error().code == ECANCELED) return done_(Failure{table.error()}, time);
      if (!table || table->may_be_cut) return find_top_lid(time);
      const auto changed = destinations_changed_since(asked);
      if (!changed && attempt < most_attempts) return ask_for_table(time, attempt + 1);
      if (!changed) return done_(fail(EAGAIN, "the subnet keeps changing"), time);
      std::vector<wire::PathRecord> records = table->list;
      std::ranges::sort(records, {}, [](const wire::PathRecord& path) {
        return std::tuple{path.dgid, path.preference, path.dlid};
      });
      store(records, *changed, attempt, time);
      continue_sweep(time);
    };
    get_paths(queue_, all_.query(), database_.options().paths_per_destination, now, then);
  }

 private:
  struct Repeat {
    Gid destination;
    unsigned attempt;
  };

  /// Empty if all may have.
  std::optional<std::set<Gid>> destinations_changed_since(std::uint64_t generation) const {
    auto ports = database_.changed_since(generation);
    if (ports && ports->contains(all_.source)) ports.reset();
    return ports;
  }

  /// The records of each destination are next to each other. Those that changed are asked for
  /// again.
  void store(const std::vector<wire::PathRecord>& records, const std::set<Gid>& changed,
             unsigned attempt, Time now) {
    for (auto next = records.begin(); next != records.end();) {
      const Gid destination = next->dgid;
      Paths paths;
      for (; next != records.end() && next->dgid == destination; ++next) {
        if (paths.size() < max_paths) paths.push_back(*next);
      }
      if (!changed.contains(destination)) {
        database_.store(paths, Origin::cache, now);
        ++stored_;
      } else if (attempt < most_attempts) {
        repeats_.push_back({destination, attempt + 1});
      }
    }
  }

  void find_top_lid(Time now) {
    const auto request =
        wire::make_sa_mad(wire::Method::get_table, wire::SaAttribute::switch_info_record, 0,
                          wire::SwitchInfoRecord{});
    ask<wire::SwitchInfoRecord>(
        queue_, request, now, [this, self = shared_from_this()](const auto& switches, Time time) {
          if (!switches) return done_(Failure{switches.error()}, time);
          top_lid_ = std::min<unsigned>(raw(switches->list.front().top_lid), last_unicast_lid);
          continue_sweep(time);
        });
  }

  void continue_sweep(Time now) {
    for (; !failure_ && pending_ < sweep_window && !repeats_.empty(); repeats_.pop_back())
      ask_for(key_to(repeats_.back().destination), now, repeats_.back().attempt);
    while (!failure_ && pending_ < sweep_window && last_lid_ + lid_step_ <= top_lid_) {
      last_lid_ += lid_step_;
      visit(static_cast<Lid>(last_lid_), now);
    }
    if (pending_ != 0) return;
    done_(failure_ ? Result<std::size_t>{Failure{*failure_}} : stored_, now);
  }

  void visit(Lid lid, Time now) {
    PathKey by_lid = all_;
    by_lid.destination_lid = lid;
    // A LID that nobody holds costs `find_port` a timeout, and the SA none.
    if (!find_port_ || unfound_ >= sweep_window) return ask_for(by_lid, now);
    ++pending_;
    find_port_(
        lid, now, [this, self = shared_from_this(), by_lid](const Result<Guid>& port, Time time) {
          --pending_;
          if (!port && port.error().code == ECANCELED) failure_ = port.error();
          if (failure_) return continue_sweep(time);
          if (port)
            return ask_for(key_to(wire::make_gid(wire::prefix_of(all_.source), *port)), time);
          ++unfound_;
          ask_for(by_lid, time);
        });
  }

  PathKey key_to(const Gid& destination) const {
    return {destination, all_.source, 0, {}, all_.pkey};
  }

  void ask_for(const PathKey& key, Time now, unsigned attempt = 1) {
    ++pending_;
    auto then = [this, self = shared_from_this(), key, attempt, asked = database_.generation()](
                    Answered records, Time time) {
      --pending_;
      if (!records) {
        // Most subnets have LIDs that nobody holds, and ports outside this partition.
        const int code = records.error().code;
        if (code == ETIMEDOUT || code == ECANCELED) failure_ = records.error();
      } else if (key.destination.is_zero() && database_.options().paths_per_destination > 1) {
        ask_for(key_to(records->list.front().dgid), time);
      } else {
        const auto changed = destinations_changed_since(asked);
        store(records->list, changed.value_or(std::set{records->list.front().dgid}), attempt, time);
      }
      continue_sweep(time);
    };
    if (key.destination.is_zero()) return get_path(queue_, key.query(), now, then);
    get_paths(queue_, key.query(), database_.options().paths_per_destination, now, then);
  }

  Queue& queue_;
  PathDatabase& database_;
  PathKey all_;
  unsigned lid_step_;
  PrefetchDone done_;
  FindPort find_port_;
  unsigned top_lid_ = 0, last_lid_ = 0, pending_ = 0, unfound_ = 0;
  std::vector<Repeat> repeats_;
  std::size_t stored_ = 0;
  std::optional<Error> failure_;
};

}  // namespace

void prefetch(Queue& queue, PathDatabase& database, const Gid& source, Pkey pkey, unsigned lmc,
              Time now, PrefetchDone done, FindPort find_port) {
  const PathKey all{.source = source, .pkey = wire::partition_of(pkey)};
  std::make_shared<Prefetcher>(queue, database, all, lmc, std::move(done), std::move(find_port))
      ->ask_for_table(now);
}

}  // namespace verbena::sa
