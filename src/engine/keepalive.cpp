#include "engine/keepalive.h"

#include <map>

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
  // Our QPs whose peers are dead, by the peer's address and QP.
  std::map<std::pair<Gid, Qpn>, Qpn> bereft;
  engine_.device().for_each_qp([&](transport::Endpoint& endpoint) {
    const unsigned silent = endpoint.count_silent_round();
    if (silent >= first_probing_round) endpoint.probe();
    if (silent > rounds_per_limit) bereft.emplace(endpoint.peer(), endpoint.number());
  });
  if (bereft.empty()) return;

  for (const cm::Record& record : engine_.udp_link()->ledger().records()) {
    const auto qp = bereft.extract({record.address.remote_gid, record.remote_qpn});
    if (!qp || record.state != cm::State::established) continue;
    VERBENA_TRACE(trace::Topic::connection, "disconnecting: {} has been silent for {} ms",
                  to_string(record.address.remote_gid), limit_ / 1ms);
    // The DREQ that its host would have sent, had only the program died.
    engine_.connections().on_wire_message(
        record.address,
        wire::make_cm_mad(record.tid, wire::Dreq{record.remote_id, record.local_id, qp.mapped()}));
  }
  // The rest were connected by hand.
  engine_.device().for_each_qp([&](transport::Endpoint& endpoint) {
    if (bereft.contains(endpoint.peer())) endpoint.give_up_on_peer();
  });
}

}  // namespace verbena::engine
