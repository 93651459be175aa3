// The manager's tables and timers.

#include "cm/manager.h"

#include "base/trace.h"

namespace verbena::cm {
namespace {

/// A host's port is also closed while its watcher is being replaced, and its programs live on.
constexpr Duration closed_port_patience = 2s;

wire::CmAttribute message_in(const wire::Mad& mad) {
  return wire::CmAttribute{wire::header_of(mad).attribute};
}

}  // namespace

Manager::Manager(mad::Link& link, Handler& handler, Random random, const Config& config,
                 Ledger* ledger)
    : handler_(handler),
      ledger_(ledger),
      config_(config),
      random_(random),
      ids_(config.prefix, random_),
      agent_(link, random_.split(), {.first_retry = config.first_retry}),
      history_(config.max_remembered) {}

Manager::~Manager() = default;

void Manager::peer_gone(const mad::Address& who, Time now) {
  const auto found = by_origin_.find(Origin{who});
  if (found == by_origin_.end()) return;
  // The handler may release any of these, and may start new connections to the same place.
  OriginList bereaved = std::move(found->second);
  by_origin_.erase(found);
  while (!bereaved.empty()) {
    Connection& connection = bereaved.front();
    bereaved.pop_front();
    const bool peer_may_be_established = connection.is_in(State::rep_sent, State::mra_rep_received,
                                                          State::established, State::dreq_sent);
    if (who.is_local() || !peer_may_be_established) {
      connection.on_peer_gone(now);
      continue;
    }
    index_origin(connection);
    if (!connection.is_in(State::established))
      agent_.expire_in(*connection.send_, closed_port_patience, now);
  }
}

void Manager::peer_gone(CommId local_id, Time now) {
  if (Connection* connection = find(local_id)) connection->on_peer_gone(now);
}

void Manager::close_for(const Record& record, Time now) {
  if (find(record.local_id) != nullptr || record.state > State::sidr_req_received) return;
  Connection& connection = create(record.address, record.local_id);
  connection.tid_ = record.tid;
  connection.path_.service_id = record.service_id;
  connection.ca_guid_ = record.ca_guid;
  connection.remote_id_ = record.remote_id;
  connection.remote_qpn_ = record.remote_qpn;
  connection.enter(record.state == State::dreq_sent ? State::established : record.state);
  if (connection.is_in(State::idle, State::time_wait)) unindex_origin(connection);
  if (connection.is_in(State::rep_sent, State::mra_rep_received)) {
    // The peer may be established by now. Nothing repeats a REJ, so a DREQ follows it.
    connection.send_once(connection.make_rej({.reason = wire::RejectReason::consumer}));
    connection.enter(State::established);
  }
  connection.release(now);
}

Time Manager::deadline() const {
  return std::min({agent_.deadline(), time_wait_.deadline(), history_.deadline()});
}

void Manager::advance(Time now) {
  agent_.advance(now);
  while (Connection* connection = time_wait_.pop_due(now)) {
    connection->enter(State::idle);
    handler_.on_time_wait_exit(*connection, now);
  }
  history_.advance(now);
}

bool Manager::is_empty() const {
  return by_id_.empty() && by_origin_.empty() && by_request_.empty() && by_remote_qpn_.empty() &&
         half_open_ == 0 && history_.size() == 0 && agent_.in_flight() == 0 && deadline() == never;
}

void Manager::on_timeout(mad::Send& send, Time now) {
  send.context<Connection>()->on_timeout(message_in(send.mad), now);
}

void Manager::on_retry(mad::Send& send) {
  VERBENA_TRACE(
      trace::Topic::connection, "no answer from {} yet: sending the {} again (attempt {})",
      to_string(send.to.remote_gid), wire::name(message_in(send.mad)), send.attempts() + 1);
}

Result<Connection*> Manager::create(const mad::Address& address) {
  if (by_id_.size() >= config_.max_connections) {
    return fail_setup(ENOMEM, "this process has {} connections, which is verbena's limit",
                      by_id_.size());
  }
  return &create(address, unused_id());
}

Connection& Manager::create(const mad::Address& address, CommId id) {
  std::unique_ptr<Connection> owned{new Connection(*this, id, address)};
  Connection& connection = *by_id_.emplace(id, std::move(owned)).first->second;
  index_origin(connection);
  return connection;
}

CommId Manager::unused_id() {
  CommId id = ids_.next();
  while (id == CommId{} || by_id_.contains(id)) id = ids_.next();
  return id;
}

Connection* Manager::find(CommId id) const {
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? nullptr : found->second.get();
}

void Manager::index_origin(Connection& connection) {
  by_origin_[connection.origin_].push_back(connection);
}

void Manager::unindex_origin(Connection& connection) {
  connection.origin_hook_.unlink();
  const auto found = by_origin_.find(connection.origin_);
  if (found != by_origin_.end() && found->second.empty()) by_origin_.erase(found);
}

bool Manager::claim_remote_qpn(Connection& connection, Time now) {
  const auto [entry, is_new] =
      by_remote_qpn_.emplace(Remote<Qpn>{connection.origin_, connection.remote_qpn_}, &connection);
  connection.holds_remote_qpn_ = is_new;
  if (!is_new) entry->second->close_as_stale(now);
  return is_new;
}

void Manager::unindex_remote_qpn(Connection& connection) {
  if (std::exchange(connection.holds_remote_qpn_, false)) {
    by_remote_qpn_.erase({connection.origin_, connection.remote_qpn_});
  }
}

void Manager::unindex_request(Connection& connection) {
  if (!connection.passive_) return;
  const auto found = by_request_.find({connection.origin_, connection.remote_id_});
  // A later request may have taken the peer's ID over.
  if (found != by_request_.end() && found->second == &connection) by_request_.erase(found);
}

void Manager::send_once(const mad::Address& to, const wire::Mad& mad) {
  ++counters_.sent[message_in(mad)];
  agent_.send_once(to, mad);
}

}  // namespace verbena::cm
