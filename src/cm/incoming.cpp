// Finds the connection that a received message is for, and answers those that are for none.

#include "cm/manager.h"
#include "cm/routing.h"

namespace verbena::cm {

template <class Message>
Connection* Manager::recipient(const mad::Address& from, const Message& message) const {
  if constexpr (std::is_same_v<Message, wire::SidrRep>) {
    Connection* asker = find(message.request_id);
    return asker && asker->is_peer(from) ? asker : nullptr;
  } else {
    if (std::is_same_v<Message, wire::Rej> && message.remote_id == CommId{}) {
      const auto withdrawn = by_request_.find({Origin{from}, message.local_id});
      return withdrawn == by_request_.end() ? nullptr : withdrawn->second;
    }
    Connection* connection = find(message.remote_id);
    if (connection == nullptr || !connection->is_peer(from)) return nullptr;
    const bool knows_sender = !connection->is_in(State::req_sent, State::mra_req_received);
    return knows_sender && connection->remote_id_ != message.local_id ? nullptr : connection;
  }
}

template <class Message>
void Manager::dispatch(const Arrival& arrival, const wire::Mad& mad, const Message& message) {
  Connection* connection = recipient(arrival.from, message);
  const bool is_over = connection == nullptr || connection->is_in(State::idle, State::time_wait);
  if (connection != nullptr && connection->on(arrival, message)) return;
  ++counters_.unexpected;
  if constexpr (!std::is_same_v<Message, wire::SidrRep>) {
    if (is_over) answer_stray(arrival, mad, message.local_id, message.remote_id);
  }
}

void Manager::answer_stray(const Arrival& arrival, const wire::Mad& mad, CommId sender,
                           CommId recipient) {
  const wire::CmAttribute message{arrival.header.attribute};
  if (message == wire::CmAttribute::rep || message == wire::CmAttribute::rtu) {
    // The sender goes on with a connection that we have rejected.
    const History::Entry* past = history_.find({Origin{arrival.from}, sender});
    if (past && past->last_word &&
        wire::body_of<wire::Rej>(*past->last_word).local_id == recipient) {
      return send_once(arrival.from, *past->last_word);
    }
  }
  if (const auto answer = answer_for_nobody(mad)) send_once(arrival.from, *answer);
}

void Manager::dispatch(const Arrival& arrival, const wire::Mad& /*mad*/, const wire::Req& req) {
  const std::uint64_t fingerprint = std::uint64_t{raw(req.qpn)} << 32 | req.starting_psn.value();
  if (Connection* connection = admit(arrival, req.local_id, fingerprint)) {
    connection->take_req(arrival.header, req, arrival.now);
  }
}

void Manager::dispatch(const Arrival& arrival, const wire::Mad& /*mad*/, const wire::SidrReq& req) {
  if (Connection* connection = admit(arrival, req.request_id, arrival.header.tid)) {
    connection->take_lookup(req, arrival.now);
  }
}

bool Manager::is_repeat(const Arrival& arrival, CommId id, std::uint64_t fingerprint) {
  const Remote<CommId> request{Origin{arrival.from}, id};
  const wire::CmAttribute message{arrival.header.attribute};
  if (const auto live = by_request_.find(request); live != by_request_.end()) {
    Connection& earlier = *live->second;
    if (earlier.fingerprint_ == fingerprint) {
      earlier.on_repeated_request(message);
      return true;
    }
    unindex_request(earlier);
    earlier.close_as_stale(arrival.now);
    return false;
  }
  const History::Entry* past = history_.find(request);
  if (past == nullptr || past->fingerprint != fingerprint) return false;
  ++counters_.duplicates[message];
  if (!past->last_word) return true;
  if (message == wire::CmAttribute::sidr_req) {
    send_once(arrival.from, *past->last_word);
  } else {
    // The peer has missed our REP, if there was one, and Linux then takes only a REJ of its REQ.
    auto rej = wire::body_of<wire::Rej>(*past->last_word);
    rej.answered = wire::Answered::req;
    send_once(arrival.from, wire::make_cm_mad(arrival.header.tid, rej));
  }
  return true;
}

Connection* Manager::admit(const Arrival& arrival, CommId id, std::uint64_t fingerprint) {
  if (is_repeat(arrival, id, fingerprint)) return nullptr;
  if (by_id_.size() >= config_.max_connections ||
      (!arrival.from.is_local() && half_open_ >= config_.max_half_open)) {
    ++counters_.dropped_requests;
    return nullptr;
  }
  Connection& connection = create(arrival.from, unused_id());
  connection.passive_ = true;
  connection.remote_id_ = id;
  connection.tid_ = arrival.header.tid;
  connection.fingerprint_ = fingerprint;
  by_request_.emplace(Remote<CommId>{connection.origin_, id}, &connection);
  return &connection;
}

void Manager::receive(const mad::Address& from, Bytes mad, Time now) {
  if (mad.size() < wire::mad_size) {
    ++counters_.malformed;
    return;
  }
  // A copy, since the bytes may lie in memory that the sender can still write.
  wire::Mad copy;
  std::copy_n(mad.begin(), copy.size(), copy.begin());
  const wire::MadHeader header = wire::header_of(copy);
  const bool is_cm = wire::visit_cm(copy, [&](const auto& message) {
    ++counters_.received[message.attribute];
    dispatch({from, header, now}, copy, message);
  });
  if (!is_cm) ++counters_.malformed;
}

}  // namespace verbena::cm
