#include "sim/path_daemon.h"

#include "sa/prefetch.h"
#include "sim/run.h"

namespace verbena::sim {

PathDaemon::PathDaemon(const Gid& gid, Random random, const Options& options, Send send)
    : gid_(gid),
      prefetches_(options.prefetches),
      send_(std::move(send)),
      queue_(*this, random, options.queue),
      database_(queue_, *this, options.database),
      watch_(queue_, gid, true, *this) {}

void PathDaemon::follow(Lid manager, Time now) {
  queue_.set_manager(manager, 0);
  watch_.manager_changed(now);
}

void PathDaemon::resolve(const sa::PathKey& key, Time now,
                         const sa::PathDatabase::Handler& handler) {
  if (const auto known = database_.find(key, now)) return handler(*known, now);
  ++unfinished_;
  database_.fetch(key, now, [this, handler](const Result<sa::Answer>& answer, Time time) {
    --unfinished_;
    handler(answer, time);
  });
}

void PathDaemon::receive(Lid from, Bytes mad, Time now) {
  const mad::Address sender{.remote_lid = from};
  if (!queue_.receive(sender, mad, now)) watch_.receive(sender, mad, now);
}

void PathDaemon::advance(Time now) {
  queue_.advance(now);
  watch_.advance(now);
}

void PathDaemon::transmit(const mad::Address& to, const wire::Mad& mad,
                          Duration /*response_time*/) {
  send_(to.remote_lid, mad);
}

void PathDaemon::on_new_manager(bool sa_has_qos, Time now) {
  database_.set_qos(sa_has_qos);
  if (!prefetches_) return;
  ++unfinished_;
  sa::prefetch(queue_, database_, gid_, default_pkey, 0, now,
               [this](const Result<std::size_t>&, Time) { --unfinished_; });
}

void PathDaemon::publish(const sa::PathKey& key, const sa::Paths& paths) {
  published_[key] = paths.front();
}

// It must not throw, since the database's destructor calls it.
void PathDaemon::withdraw(const sa::PathKey& key) {
  withdrew_unpublished_ |= published_.erase(key) == 0;
}

void PathDaemon::check_settled(const Administrator& truth) const {
  const std::string name = to_string(gid_);
  require(unfinished_ == 0, "the path queries of {} did not each end once", name);
  require(watch_.is_subscribed(), "{} never subscribed to the SA's reports", name);
  require(!withdrew_unpublished_, "{} withdrew a path that it had not published", name);
  require(database_.size() <= database_.options().capacity && published_.size() <= database_.size(),
          "{} holds too many paths", name);
  for (const auto& [key, path] : published_) {
    require(path == truth.path(gid_, key.destination), "{} trusts a stale path to {}", name,
            to_string(key.destination));
  }
}

}  // namespace verbena::sim
