#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <deque>

#include "cm/origin.h"
#include "cm/routing.h"
#include "node/member.h"

namespace verbena::watcher {

/// Which member took each recent request. Its repeats, and a REJ that withdraws it, must reach that
/// member even if the listener has closed since.
class RequestLog {
 public:
  void add(const mad::Address& from, const wire::Mad& request, node::Member taker) {
    const Key key = key_of(from, request);
    const Entry entry{taker, cm::wanted_by(request)->service_id};
    if (takers_.insert_or_assign(key, entry).second) order_.push_back(key);
    if (order_.size() <= capacity) return;
    takers_.erase(order_.front());
    order_.pop_front();
  }

  /// Nobody, if the request is new.
  node::Member taker_of(const mad::Address& from, const wire::Mad& request_or_rej) const {
    const auto found = takers_.find(key_of(from, request_or_rej));
    if (found == takers_.end()) return {};
    const auto wanted = cm::wanted_by(request_or_rej);
    return !wanted || wanted->service_id == found->second.service_id ? found->second.taker
                                                                     : node::Member{};
  }

 private:
  using Key = cm::Remote<cm::CommId>;
  struct Entry {
    node::Member taker;
    std::uint64_t service_id;
  };
  static constexpr std::size_t capacity = 1 << 16;

  /// All three messages start with their sender's ID.
  static Key key_of(const mad::Address& from, const wire::Mad& mad) {
    return {cm::Origin{from}, wire::body_of<wire::Rej>(mad).local_id};
  }

  boost::unordered_flat_map<Key, Entry> takers_;
  std::deque<Key> order_;
};

}  // namespace verbena::watcher
