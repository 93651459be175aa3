// Giving an established connection a new alternate path (LAP and APR), and following a migration.

#include "base/trace.h"
#include "cma/agent.h"

namespace verbena::cma {

wire::AprStatus Agent::check_alternate(const Id& id, const wire::PathRecord& path) {
  if (!config_.is_infiniband()) return wire::AprStatus::unsupported;
  const wire::PathRecord& primary = id.connection->path();
  if (path.sgid != primary.sgid || path.dgid != primary.dgid) return wire::AprStatus::invalid_gid;
  return config_.lids.contains(path.slid) ? wire::AprStatus::loaded : wire::AprStatus::invalid_lid;
}

Result<> Agent::propose_alternate(Id& id, const wire::PathRecord& path, Time now) {
  if (check_alternate(id, path) != wire::AprStatus::loaded) {
    return fail(EINVAL, "the path from {} (LID {}) to {} does not join this connection's ports",
                to_string(path.sgid), raw(path.slid), to_string(path.dgid));
  }
  return id.connection->propose_alternate(path, {}, now);
}

Result<> Agent::rearm(Id& id, const wire::PathRecord& path) {
  ibv_qp_attr attributes{.qp_state = IBV_QPS_RTS};
  const int mask = TRY(init_qp_attr(id, attributes));
  TRY(resolver_.rearm(id.qpn, attributes, mask));
  id.paths = {id.connection->path(), path};
  VERBENA_TRACE(trace::Topic::connection, "loaded the alternate path from LID {} to LID {}",
                raw(path.slid), raw(path.dlid));
  return {};
}

std::optional<wire::AprStatus> Agent::on_alternate_proposed(cm::Connection& connection,
                                                            const wire::PathRecord& path,
                                                            Bytes /*private_data*/, Time /*now*/) {
  Id& id = owner_of(connection);
  const wire::AprStatus status = check_alternate(id, path);
  if (status != wire::AprStatus::loaded) return status;
  const Result<> armed = rearm(id, path);
  if (armed) return status;
  VERBENA_TRACE(trace::Topic::connection, "refused an alternate path: {}", armed.error().why);
  return wire::AprStatus::rejected;
}

void Agent::on_alternate_answer(cm::Connection& connection, const wire::Apr& apr, Time /*now*/) {
  Id& id = owner_of(connection);
  const Result<> armed = apr.status == wire::AprStatus::loaded
                             ? rearm(id, *connection.alternate_path())
                             : fail(ECONNREFUSED, "the peer's APR has status {}", raw(apr.status));
  if (!armed) VERBENA_TRACE(trace::Topic::connection, "no alternate path: {}", armed.error().why);
  raise(id, armed ? EventType::route_resolved : EventType::route_error,
        armed ? 0 : -armed.error().code);
}

Result<> Agent::follow_migration(Id& id) {
  cm::Connection& connection = *id.connection;
  if (connection.state() == cm::State::established && !connection.alternate_path()) return {};
  TRY(connection.migrate());
  id.paths = {connection.path()};
  return {};
}

}  // namespace verbena::cma
