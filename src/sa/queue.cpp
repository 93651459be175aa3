#include "sa/queue.h"

#include <vector>

#include "wire/sa.h"

namespace verbena::sa {
namespace {

/// An SA that is slow is usually overloaded, and early repeats would make that worse.
constexpr Duration first_sa_retry = 1s;

Failure sa_is_silent() { return fail(ETIMEDOUT, "the subnet administrator does not answer"); }

}  // namespace

Queue::Queue(mad::Link& link, Random random, QueueOptions options)
    : options_(options),
      agent_(
          link, random,
          {.first_retry = first_sa_retry, .window = options.depth, .fresh_tid_per_attempt = true}) {
}

void Queue::set_manager(Lid lid, std::uint8_t sl) {
  if (lid == manager_.remote_lid && sl == manager_.sl) return;
  manager_ = {.remote_lid = lid, .sl = sl};
  for (Query& query : queries_) {
    query.send->to = manager_;
    agent_.repeat(*query.send);
  }
}

mad::Patience Queue::patience_for(Effort effort) const {
  if (effort == Effort::full) return {options_.timeout, options_.retries};
  return {std::min(options_.timeout, first_sa_retry)};
}

void Queue::send(const wire::Mad& request, Time now, Handler handler, Effort effort) {
  ++counters_.queries;
  if (wire::header_of(request).attribute == raw(wire::SaAttribute::path_record)) {
    ++counters_.path_queries;
  }
  Query& query = queries_.emplace_back(nullptr, std::move(handler), effort);
  query.place = std::prev(queries_.end());
  query.send = agent_.allocate(manager_, request, patience_for(effort), *this, &query);
  agent_.post(*query.send, now);
}

Queue::Handler Queue::remove(Query& query) {
  Handler handler = std::move(query.handler);
  queries_.erase(query.place);
  return handler;
}

void Queue::cancel_all(Time now) {
  while (!queries_.empty()) remove(queries_.front())(fail(ECANCELED, "the port is closing"), now);
}

bool Queue::receive(const mad::Address& from, Bytes mad, Time now) {
  const auto header = wire::decode<wire::MadHeader>(mad);
  if (!header) return false;
  if (is_from_manager(from)) {
    last_heard_ = now;
    away_ = false;
  }
  if (header->method != wire::Method::report) return agent_.receive(from, mad, now);

  wire::Mad receipt{};
  std::copy_n(mad.begin(), std::min(mad.size(), receipt.size()), receipt.begin());
  wire::MadHeader answered = *header;
  answered.method = wire::Method::report_response;
  wire::encode_at(answered, receipt.data());
  agent_.send_once(from, receipt);
  return false;
}

void Queue::on_response(mad::Send& send, const mad::Address& /*from*/, Bytes response, Time now) {
  remove (*send.context<Query>())(response, now);
}

void Queue::on_timeout(mad::Send& send, Time now) {
  Query& query = *send.context<Query>();
  const Effort effort = query.effort;
  std::vector<Handler> failed{remove(query)};
  if (last_heard_ <= now - patience_for(effort).total()) {
    away_ = true;
    // A backlog would otherwise time out one window after another, for minutes.
    for (auto next = queries_.begin(); effort == Effort::full && next != queries_.end();) {
      Query& other = *next++;
      if (other.send->attempts() == 0) failed.push_back(remove(other));
    }
  }
  const Result<Bytes> silence = sa_is_silent();
  for (const Handler& handler : failed) handler(silence, now);
}

}  // namespace verbena::sa
