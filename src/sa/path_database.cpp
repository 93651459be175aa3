#include "sa/path_database.h"

namespace verbena::sa {
namespace {

constexpr std::size_t changes_remembered = 4096;

Failure no_path(const PathKey& key) {
  return fail(ENODATA, "the SA has no path from {} to {} in partition {:#06x}",
              to_string(key.source),
              key.destination.is_zero() ? fmt::format("LID {}", raw(key.destination_lid))
                                        : to_string(key.destination),
              raw(key.pkey));
}

}  // namespace

bool PathDatabase::Entry::is_published() const {
  return trusted_until != Time{} && !paths.empty() && !key->destination.is_zero() && !withheld;
}

Answer PathDatabase::Entry::answer(std::uint64_t service_id, Origin from) const {
  Answer result{{paths.begin(), paths.end()}, from};
  for (wire::PathRecord& path : result.paths) path.service_id = service_id;
  return result;
}

PathDatabase::PathDatabase(Queue& queue, Mirror& mirror, DatabaseOptions options)
    : queue_(queue), mirror_(mirror), options_(options) {}

PathDatabase::~PathDatabase() { doubt_all(); }

std::optional<Result<Answer>> PathDatabase::find(const PathKey& key, Time now) {
  const auto found = entries_.find(key.canonical(has_qos_));
  if (found == entries_.end()) {
    if (auto answer = find_by_lid(key, now)) return *answer;
    return std::nullopt;
  }
  Entry& entry = found->second;
  const bool trusted = now < entry.trusted_until;
  if (entry.paths.empty()) {
    if (!trusted) return std::nullopt;
    ++counters_.absent;
    return no_path(key);
  }
  if (!trusted) {
    if (!queue_.sa_is_away()) return std::nullopt;
    if (!entry.asking) ask_sa(entry, now);
    ++counters_.unconfirmed;
    return entry.answer(key.service_id, Origin::unconfirmed);
  }
  note_use(entry);
  return entry.answer(key.service_id, entry.origin);
}

std::optional<Answer> PathDatabase::find_by_lid(const PathKey& key, Time now) {
  const auto owner = owner_of_lid_.find(key.destination_lid);
  if (owner == owner_of_lid_.end()) return std::nullopt;
  PathKey by_gid = key.canonical(has_qos_);
  by_gid.destination = owner->second;
  by_gid.destination_lid = {};
  const auto found = entries_.find(by_gid);
  if (found == entries_.end() || now >= found->second.trusted_until) return std::nullopt;
  Answer answer = found->second.answer(key.service_id, found->second.origin);
  const auto path = std::ranges::find(answer.paths, key.destination_lid, &wire::PathRecord::dlid);
  if (path == answer.paths.end()) return std::nullopt;
  note_use(found->second);
  return Answer{{*path}, answer.origin};
}

void PathDatabase::note_use(Entry& entry) {
  ++counters_.hits;
  if (!entry.asking) by_use_.splice(by_use_.end(), by_use_, by_use_.iterator_to(entry));
  if (!std::exchange(entry.withheld, false)) return;
  mirror_.publish(*entry.key, {entry.paths.begin(), entry.paths.end()});
  to_confirm_.push_back(*entry.key);
}

Time PathDatabase::deadline() const {
  return to_confirm_.empty() || queue_.sa_is_away() ? never : next_confirmation_;
}

void PathDatabase::advance(Time now) {
  for (; now >= deadline(); to_confirm_.pop_front()) {
    const auto found = entries_.find(to_confirm_.front());
    if (found == entries_.end()) continue;
    Entry& entry = found->second;
    if (entry.origin != Origin::route_file || !entry.is_published()) continue;
    // It comes round again, in case this query fails.
    to_confirm_.push_back(found->first);
    next_confirmation_ = now + confirmation_period;
    if (!entry.asking) ask_sa(entry, now);
  }
}

void PathDatabase::judge_route_file(const Entry& entry, const wire::PathRecord& actual) {
  if (entry.origin != Origin::route_file || entry.paths.empty()) return;
  const bool was_right = std::ranges::count(entry.paths, actual.dlid, &wire::PathRecord::dlid) != 0;
  file_errors_in_a_row_ = was_right ? 0 : file_errors_in_a_row_ + 1;
  if (file_errors_in_a_row_ != discrediting_errors) return;
  for (auto& [key, other] : entries_) {
    if (other.origin == Origin::route_file && &other != &entry) doubt(other);
  }
}

PathDatabase::Entry* PathDatabase::entry_for(const PathKey& key) {
  if (entries_.size() >= options_.capacity && !entries_.contains(key)) {
    if (by_use_.empty()) return nullptr;
    ++counters_.evicted;
    drop(by_use_.front());
  }
  const auto place = entries_.try_emplace(key).first;
  place->second.key = &place->first;
  return &place->second;
}

bool PathDatabase::fetch(const PathKey& key, Time now, Handler handler) {
  Entry* entry = entry_for(key.canonical(has_qos_));
  if (entry == nullptr) {
    if (handler) handler(fail(ENOMEM, "{} path queries are already waiting", size()), now);
    return false;
  }
  if (handler) entry->waiters.push_back({key.service_id, std::move(handler)});
  ++counters_.misses;
  if (entry->asking) {
    ++counters_.shared_misses;
    return false;
  }
  ask_sa(*entry, now);
  return true;
}

void PathDatabase::ask_sa(Entry& entry, Time now) {
  entry.unlink();
  entry.asking = true;
  entry.overtaken = false;
  auto done = [this, &entry](const auto& records, Time time) { on_answer(entry, records, time); };
  if (options_.paths_per_destination == 1 || entry.key->destination.is_zero()) {
    return get_path(queue_, entry.key->query(), now, done);
  }
  get_paths(queue_, entry.key->query(), options_.paths_per_destination, now, done);
}

void PathDatabase::on_answer(Entry& entry, const Result<Records<wire::PathRecord>>& records,
                             Time now) {
  const int error = records ? 0 : records.error().code;
  if (entry.overtaken && (error == 0 || error == ENODATA)) return ask_sa(entry, now);
  entry.asking = false;
  const std::vector<Waiter> waiters = std::exchange(entry.waiters, {});

  Result<Answer> outcome;
  if (error == 0) {
    const auto first = records->list.begin();
    judge_route_file(entry, *first);
    trust(entry, {first, first + std::min(records->list.size(), max_paths)}, Origin::cache, now);
    outcome = entry.answer(0, Origin::subnet_administrator);
  } else if (error == ENODATA) {
    doubt(entry);
    entry.paths.clear();
    entry.trusted_until = now + absence_remembered_for;
    // First to go, so that asking for hosts that do not exist cannot push out those that do.
    by_use_.push_front(entry);
    outcome = no_path(*entry.key);
  } else if (error == ETIMEDOUT && !entry.paths.empty()) {
    by_use_.push_back(entry);
    counters_.unconfirmed += waiters.size();
    outcome = entry.answer(0, Origin::unconfirmed);
  } else {
    outcome = Failure{records.error()};
    // Confirming a path that the SA refuses would never end.
    if (error == EINVAL && entry.origin == Origin::route_file) doubt(entry);
    if (entry.paths.empty()) {
      drop(entry);
    } else {
      by_use_.push_back(entry);
    }
  }

  for (const Waiter& waiter : waiters) {
    if (outcome) {
      for (wire::PathRecord& path : outcome->paths) path.service_id = waiter.service_id;
    }
    waiter.handler(outcome, now);
  }
}

void PathDatabase::store(const Paths& paths, Origin origin, Time now) {
  const PathKey key = PathKey::of(paths.front()).canonical(false);
  if (Entry* entry = entry_for(key)) trust(*entry, paths, origin, now);
}

void PathDatabase::trust(Entry& entry, const Paths& paths, Origin origin, Time now) {
  entry.paths.assign(paths.begin(), paths.end());
  entry.origin = origin;
  entry.withheld = origin == Origin::route_file;
  entry.trusted_until = options_.lifetime == Duration::max() ? never : now + options_.lifetime;
  entry.unlink();
  if (!entry.asking) by_use_.push_back(entry);
  sources_.insert(entry.key->source);
  if (entry.key->destination.is_zero()) return;
  for (const wire::PathRecord& path : paths) owner_of_lid_[path.dlid] = entry.key->destination;
  if (entry.is_published()) mirror_.publish(*entry.key, paths);
}

void PathDatabase::doubt(Entry& entry) {
  entry.overtaken = entry.asking;
  if (entry.is_published()) mirror_.withdraw(*entry.key);
  if (std::exchange(entry.trusted_until, {}) != Time{} && !entry.paths.empty())
    ++counters_.invalidated;
}

void PathDatabase::drop(Entry& entry) {
  if (entry.is_published()) mirror_.withdraw(*entry.key);
  entries_.erase(PathKey{*entry.key});
}

void PathDatabase::note_change(const Gid& port) {
  ++generation_;
  changes_.push_back(port);
  if (changes_.size() > changes_remembered) changes_.pop_front();
}

std::optional<std::set<Gid>> PathDatabase::changed_since(std::uint64_t generation) const {
  const std::uint64_t count = generation_ - generation;
  if (count > changes_.size()) return std::nullopt;
  return std::set<Gid>{changes_.end() - static_cast<std::ptrdiff_t>(count), changes_.end()};
}

void PathDatabase::doubt_all() {
  ++generation_;
  changes_.clear();
  for (auto& [key, entry] : entries_) doubt(entry);
}

/// `visit` may drop the entry that it is given.
template <class Visit>
void PathDatabase::for_each_to(const Gid& destination, Visit visit) {
  // An entry that is keyed by LID is under the zero GID, and may be this port's unless it has paths
  // that say otherwise.
  for (const Gid& gid : {destination, Gid{}}) {
    auto next = entries_.lower_bound({.destination = gid});
    while (next != entries_.end() && next->first.destination == gid) {
      Entry& entry = next++->second;
      if (!gid.is_zero() || entry.paths.empty() || entry.paths.front().dgid == destination) {
        visit(entry);
      }
    }
  }
}

void PathDatabase::doubt_destination(const Gid& destination) {
  note_change(destination);
  for_each_to(destination, [&](Entry& entry) { doubt(entry); });
}

void PathDatabase::forget_port(const Gid& port) {
  note_change(port);
  const auto forget = [&](Entry& entry) {
    doubt(entry);
    entry.paths.clear();
    if (!entry.asking) drop(entry);
  };
  for_each_to(port, forget);
  if (sources_.erase(port) == 0) return;
  for (auto next = entries_.begin(); next != entries_.end();) {
    Entry& entry = next++->second;
    if (entry.key->source == port) forget(entry);
  }
}

void PathDatabase::expire(Time now) {
  if (options_.lifetime == Duration::max()) return;
  for (auto& [key, entry] : entries_) {
    if (!entry.asking && entry.trusted_until <= now) doubt(entry);
  }
}

}  // namespace verbena::sa
