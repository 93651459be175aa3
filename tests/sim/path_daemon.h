#pragma once

#include "sa/path_database.h"
#include "sa/subnet_watch.h"
#include "sim/administrator.h"

namespace verbena::sim {

/// One port's SA queue, path database and subnet watch, joined as `verbena acm` joins them.
class PathDaemon final : mad::Link, sa::SubnetWatch::Listener, sa::PathDatabase::Mirror {
 public:
  using Send = std::function<void(Lid manager, const wire::Mad& mad)>;
  struct Options {
    sa::QueueOptions queue;
    sa::DatabaseOptions database;
    bool prefetches = false;
  };

  PathDaemon(const Gid& gid, Random random, const Options& options, Send send);

  /// Learns where the manager is, at the start and when another takes over.
  void follow(Lid manager, Time now);
  /// `handler` may be called at once.
  void resolve(const sa::PathKey& key, Time now, const sa::PathDatabase::Handler& handler);
  sa::Queue& queue() { return queue_; }

  void receive(Lid from, Bytes mad, Time now);
  /// The watch always has a next check, so its deadline is kept apart.
  Time deadline() const { return queue_.deadline(); }
  Time next_check() const { return watch_.deadline(); }
  void advance(Time now);

  /// Checks, some time after the last fault, that all it trusts is true.
  void check_settled(const Administrator& truth) const;

 private:
  void transmit(const mad::Address& to, const wire::Mad& mad, Duration response_time) override;
  void on_doubt(Time /*now*/) override { database_.doubt_all(); }
  void on_port_changed(const Gid& port, Time /*now*/) override { database_.forget_port(port); }
  void on_new_manager(bool sa_has_qos, Time now) override;
  void publish(const sa::PathKey& key, const sa::Paths& paths) override;
  void withdraw(const sa::PathKey& key) override;

  const Gid gid_;
  const bool prefetches_;
  Send send_;
  std::map<sa::PathKey, wire::PathRecord> published_;
  /// Look-ups and prefetches that have begun, less those that have ended.
  int unfinished_ = 0;
  bool withdrew_unpublished_ = false;
  sa::Queue queue_;
  sa::PathDatabase database_;
  sa::SubnetWatch watch_;
};

}  // namespace verbena::sim
