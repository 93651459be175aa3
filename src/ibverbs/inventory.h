#pragma once

#include <array>
#include <boost/intrusive/list.hpp>

#include "base/mutex.h"

namespace verbena::ibverbs {

class Inventory;

/// Base class of every object in a context, so that closing the context can destroy it.
class Owned : public boost::intrusive::list_base_hook<> {
 public:
  /// In the order of destruction: each may be built on those after it.
  enum class Kind {
    address,
    queue_pair,
    shared_queue,
    window,
    region,
    completions,
    parent_domain,
    domain
  };

  Owned(Inventory& inventory, Kind kind);
  Owned(const Owned&) = delete;
  virtual ~Owned();

 private:
  Inventory& inventory_;
  Kind kind_;
};

class Inventory {
 public:
  void destroy_all();

 private:
  friend class Owned;
  using List = boost::intrusive::list<Owned>;

  List& list_of(Owned::Kind kind) { return lists_[static_cast<int>(kind)]; }

  Mutex mutex_;
  std::array<List, static_cast<int>(Owned::Kind::domain) + 1> lists_;
};

}  // namespace verbena::ibverbs
