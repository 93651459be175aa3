#include "engine/census.h"

#include <boost/unordered/unordered_flat_map.hpp>

#include "engine/connection_manager.h"
#include "engine/engine.h"
#include "node/census.h"

namespace verbena::engine {
namespace {

using node::CensusEntry;

CensusEntry::Stage stage_of(const cm::Connection& connection) {
  using enum cm::State;
  using Stage = CensusEntry::Stage;
  switch (connection.state()) {
    case req_sent:
    case mra_req_received:
    case rep_received:
    case mra_rep_sent:
    case sidr_req_sent: return Stage::connecting;
    case req_received:
    case mra_req_sent:
    case sidr_req_received: return Stage::requested;
    case rep_sent:
    case mra_rep_received: return Stage::accepted;
    case established: return Stage::established;
    case dreq_sent: return Stage::disconnecting;
    case dreq_received: return Stage::peer_closed;
    case idle:
    case time_wait: break;
  }
  return Stage::closed;
}

CensusEntry::Stage stage_of(const cma::Id& id) {
  using enum cma::State;
  using Stage = CensusEntry::Stage;
  switch (id.state) {
    case idle:
    case bound: return Stage::bound;
    case listening: return Stage::listening;
    case resolving_address:
    case resolving_route: return Stage::resolving;
    case address_resolved:
    case route_resolved: return Stage::resolved;
    case device_removed: return Stage::device_removed;
    case connecting:
    case disconnected: break;
  }
  const Stage stage = id.connection != nullptr ? stage_of(*id.connection) : Stage::closed;
  // A datagram service has no connection to close: its exchange just ends.
  return id.is_datagram() && stage == Stage::closed ? Stage::resolved : stage;
}

std::uint32_t requests_waiting_for(const cma::Id& id) {
  if (!id.backlog) return 0;
  return id.backlog->overflow_size + std::ranges::count_if(id.events, [](const auto& queued) {
           return queued.event.type == cma::EventType::connect_request;
         });
}

CensusEntry entry_for(const cma::Id& id) {
  return {.stage = stage_of(id),
          .space = id.bound_space(),
          .local = id.source,
          .peer = id.destination,
          .waiting = requests_waiting_for(id),
          .type = id.qp_type};
}

void add_qp(CensusEntry& entry, transport::Endpoint& qp) {
  entry.qpn = qp.number();
  entry.type = qp.type();
  entry.qp_state = qp.state();
  entry.traffic = qp.traffic();
  if (qp.type() == IBV_QPT_UD || qp.state() < IBV_QPS_RTR) return;

  const auto [host, peer_qpn] = qp.peer();
  entry.peer_qpn = peer_qpn;
  if (const transport::Path* path = qp.path())
    entry.link =
        path->traits().peer != 0 ? CensusEntry::Link::shared_memory : CensusEntry::Link::network;
  if (entry.stage == CensusEntry::Stage::no_id && host != Gid{}) {
    entry.local = cma::Address::ip(qp.route().global.source);
    entry.peer = cma::Address::ip(host);
  }
}

}  // namespace

std::string take_census(Engine& engine) {
  std::vector<CensusEntry> entries;
  boost::unordered_flat_map<std::uint32_t, std::size_t> entry_of_qp;
  engine.connections().with_agent([&](const cma::Agent& agent) {
    agent.for_each_id([&](const cma::Id& id) {
      if (id.state == cma::State::idle) return;
      entries.push_back(entry_for(id));
      // A QP may have moved on from a closed ID to a new one.
      if (entries.back().stage != CensusEntry::Stage::closed || !entry_of_qp.contains(raw(id.qpn)))
        entry_of_qp[raw(id.qpn)] = entries.size() - 1;
    });
  });
  engine.device().for_each_qp([&](transport::Endpoint& qp) {
    const auto found = entry_of_qp.find(raw(qp.number()));
    add_qp(found != entry_of_qp.end() ? entries[found->second] : entries.emplace_back(), qp);
  });
  return {reinterpret_cast<const char*>(entries.data()), entries.size() * sizeof(CensusEntry)};
}

}  // namespace verbena::engine
