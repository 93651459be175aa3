#pragma once

// Lets threads use shared objects without a lock or a reference count. Whoever removes an object
// from its table calls `wait_for_readers`, and may then free it.

#include <array>
#include <atomic>
#include <cstdint>

#include "base/time.h"

namespace verbena::engine {

/// A thread that polls in vain holds only `links`, so freeing a QP rarely has to wait for it.
enum class Guarded { links, objects };

namespace detail {

struct alignas(64) Reader {
  /// Odd while the thread is inside a section.
  std::array<std::atomic<std::uint32_t>, 2> phases{};
  std::atomic<bool> taken{true};
  Reader* next = nullptr;
};

[[gnu::tls_model("initial-exec")]] inline thread_local Reader* this_reader = nullptr;
Reader& register_reader();

}  // namespace detail

/// May be nested.
class ReadSection {
 public:
  explicit ReadSection(Guarded what) {
    detail::Reader& reader = detail::this_reader ? *detail::this_reader : detail::register_reader();
    auto& phase = reader.phases[static_cast<int>(what)];
    if (phase.load(std::memory_order_relaxed) % 2 != 0) return;
    phase.fetch_add(1);
    phase_ = &phase;
  }
  ReadSection(const ReadSection&) = delete;
  ~ReadSection() {
    if (phase_ == nullptr) return;
    phase_->store(phase_->load(std::memory_order_relaxed) + 1, std::memory_order_release);
  }

 private:
  std::atomic<std::uint32_t>* phase_ = nullptr;
};

/// Waits until every section that another thread is in has ended. Hold no lock.
void wait_for_readers(Guarded what, Time give_up = never);

/// For a forked child, in which the other threads are gone.
void forget_other_readers();

}  // namespace verbena::engine
