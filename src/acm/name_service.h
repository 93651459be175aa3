#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <functional>
#include <map>

#include "base/result.h"
#include "mad/agent.h"
#include "wire/acm.h"

namespace verbena::acm {

/// ACM's multicast protocol in one partition, which is to names and IP addresses what ARP is to
/// Ethernet. It owns no socket or clock.
class NameService final : mad::Requester {
 public:
  struct Limits {
    mad::Patience patience;
    std::size_t depth, capacity;
    Duration lifetime;
  };

  class Owner {
   public:
    virtual bool is_local(const wire::AcmAddress& address) const = 0;
    /// Sends the answer to a query that came from `to`.
    virtual void respond(const mad::Address& to, const wire::Mad& answer, Time now) = 0;
    /// `sender` is the far end of a path that has the parameters of `group`.
    virtual void on_heard(const mad::Address& sender, const wire::McMemberRecord& group,
                          Time now) = 0;
    /// An address that was known has moved or been forgotten.
    virtual void on_forgotten() = 0;

   protected:
    ~Owner() = default;
  };

  using Handler = std::function<void(const Result<Gid>&, Time)>;

  NameService(mad::Link& link, Random random, Limits limits, Owner& owner);
  /// Fails the look-ups that are pending.
  ~NameService();

  /// Group 0 is the one that every daemon joins, and group 1 a faster one.
  void set_group(std::size_t index, const wire::McMemberRecord& group);

  /// The port or the absence that is known now. If it is empty, `ask`.
  std::optional<Result<Gid>> find(const wire::AcmAddress& address, Time now) const;
  /// `handler` may be null. Returns whether this call sent the query.
  bool ask(const wire::AcmAddress& source, const wire::AcmAddress& wanted, Time now,
           Handler handler);

  void forget_port(const Gid& port);
  void expire(Time now);

  void receive(const mad::Address& from, Bytes mad, Time now);
  Time deadline() const { return agent_.deadline(); }
  void advance(Time now) { agent_.advance(now); }

 private:
  struct Known {
    /// Zero if nobody answered.
    Gid port;
    Time until;
  };
  struct Lookup {
    wire::AcmAddress wanted;
    mad::SendPtr send;
    std::vector<Handler> handlers;
  };

  const wire::McMemberRecord* best_group(const wire::AcmQuery& theirs) const;
  void learn(const wire::AcmAddress& address, const mad::Address& from,
             const wire::McMemberRecord& group, Time now);
  void finish(const wire::AcmAddress& wanted, const Result<Gid>& outcome, Time now);
  void on_response(mad::Send& send, const mad::Address& from, Bytes response, Time now) override;
  void on_timeout(mad::Send& send, Time now) override;

  Limits limits_;
  Owner& owner_;
  mad::Agent agent_;
  std::array<std::optional<wire::McMemberRecord>, 2> groups_;
  boost::unordered_flat_map<wire::AcmAddress, Known> known_;
  std::map<wire::AcmAddress, Lookup> lookups_;
};

}  // namespace verbena::acm
