#pragma once

#include <functional>
#include <list>

#include "base/result.h"
#include "mad/agent.h"

namespace verbena::sa {

struct QueueOptions {
  /// The most queries that the SA has from this port at once.
  std::size_t depth = 64;
  Duration timeout = 2s;
  unsigned retries = 2;
};

/// A port's one line to the subnet administrator. Every query of the port takes its turn here.
class Queue : mad::Requester {
 public:
  /// Gets the whole response, ETIMEDOUT or ECANCELED. It is never called from within `send`.
  using Handler = std::function<void(const Result<Bytes>&, Time)>;

  enum class Effort {
    full,
    /// One transmission, for a query that will be made again anyway.
    single_attempt,
  };

  struct Counters {
    std::uint64_t queries = 0, path_queries = 0;
  };

  Queue(mad::Link& link, Random random, QueueOptions options);

  /// Pending queries follow the SA to its new address at once.
  void set_manager(Lid lid, std::uint8_t sl);

  void send(const wire::Mad& request, Time now, Handler handler, Effort effort = Effort::full);
  void cancel_all(Time now);

  /// Takes a response, or acknowledges a report. Returns false if the MAD is not a response.
  bool receive(const mad::Address& from, Bytes mad, Time now);
  Time deadline() const { return agent_.deadline(); }
  void advance(Time now) { agent_.advance(now); }

  /// A query went unanswered, and nothing has been heard since it was made.
  bool sa_is_away() const { return away_; }
  bool is_from_manager(const mad::Address& from) const {
    return from.remote_lid == manager_.remote_lid;
  }
  bool is_idle() const { return queries_.empty(); }
  const mad::Agent& agent() const { return agent_; }
  const Counters& counters() const { return counters_; }

 private:
  struct Query {
    mad::SendPtr send;
    Handler handler;
    Effort effort;
    std::list<Query>::iterator place;
  };

  void on_response(mad::Send& send, const mad::Address& from, Bytes response, Time now) override;
  void on_timeout(mad::Send& send, Time now) override;
  Handler remove(Query& query);
  mad::Patience patience_for(Effort effort) const;

  QueueOptions options_;
  mad::Agent agent_;
  mad::Address manager_;
  std::list<Query> queries_;
  Time last_heard_ = Time::min();
  bool away_ = false;
  Counters counters_;
};

}  // namespace verbena::sa
