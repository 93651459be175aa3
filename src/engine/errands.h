#pragma once

#include <deque>
#include <functional>

#include "base/mutex.h"
#include "base/result.h"

namespace verbena::engine {

/// Runs calls that block, a few at a time, on threads that exist only while there are some. It
/// lives as long as the engine.
class Errands {
 public:
  Result<> add(std::function<void()> errand);

 private:
  void work();

  Mutex mutex_;
  std::deque<std::function<void()>> waiting_;
  unsigned threads_ = 0;
};

}  // namespace verbena::engine
