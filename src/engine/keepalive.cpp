#include "engine/keepalive.h"

#include <set>

#include "base/clock.h"
#include "base/duration.h"
#include "base/trace.h"
#include "engine/connection_manager.h"
#include "engine/engine.h"
#include "engine/udp_link.h"

namespace verbena::engine {

namespace {

/// The limit is cut into rounds. A peer is probed in each of the later ones, so several probes must
/// be lost before it counts as dead.
constexpr unsigned rounds_per_limit = 8, first_probing_round = 3;

}  // namespace

Result<std::unique_ptr<Keepalive>> Keepalive::create(Engine& engine) {
  const std::optional<Duration> limit = TRY(duration_setting(Setting::keepalive));
  if (!limit) return nullptr;
  auto keepalive = std::make_unique<Keepalive>(engine, *limit);
  keepalive->alarm_ = TRY(Alarm::create(
      engine.reactor(), [self = keepalive.get()](Time time) { self->run_round(time); }));
  keepalive->alarm_->ring_by(now());
  return keepalive;
}

void Keepalive::run_round(Time time) {
  alarm_->ring_by(time + limit_ / rounds_per_limit);
  engine_.progress().serve();
  std::set<std::pair<Gid, Qpn>> dead;
  engine_.device().for_each_qp([&](transport::Endpoint& endpoint) {
    const unsigned silent = endpoint.count_silent_round();
    if (silent >= first_probing_round) endpoint.probe();
    if (silent > rounds_per_limit) dead.insert(endpoint.peer());
  });
  if (dead.empty()) return;

  for (const cm::Record& record : engine_.udp_link()->ledger().records()) {
    if (dead.erase({record.address.remote_gid, record.remote_qpn}) == 0 ||
        record.state != cm::State::established)
      continue;
    VERBENA_TRACE(trace::Topic::connection_failure, "disconnecting: {} has been silent for {} ms",
                  to_string(record.address.remote_gid), limit_ / 1ms);
    engine_.connections().with_agent(
        [&](cma::Agent& agent) { agent.manager().peer_gone(record.local_id, time); });
  }
  // The rest were connected by hand.
  engine_.device().for_each_qp([&](transport::Endpoint& endpoint) {
    if (dead.contains(endpoint.peer())) endpoint.give_up_on_peer();
  });
}

}  // namespace verbena::engine
