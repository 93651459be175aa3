#pragma once

#include <cstring>
#include <optional>

#include "cma/ports.h"
#include "node/roster.h"

namespace verbena::node {

/// One binding in shared memory. Its status is a single word, so every step of its life is one
/// compare-and-swap, and a member that dies or stops leaves it in a state that others can read.
class alignas(64) PortRecord {
 public:
  enum class Stage : std::uint8_t {
    writing,     ///< Reserved by the owner, and invisible to others.
    claiming,    ///< The owner is looking for conflicts. A rival may push it back to `writing`.
    held,        ///< The owner has the port.
    tightening,  ///< Held, and about to stop sharing. A rival may push it back to `held`.
  };

  struct Status {
    std::uint64_t owner_handle : Roster::handle_bits = 0;
    /// Counts the record's uses, so that a reader notices when it changed hands.
    std::uint64_t generation : 15 = 0;
    Stage stage : 2 = Stage::writing;
    bool reuse_address : 1 = false;
    bool family_only : 1 = false;
    bool listening : 1 = false;

    Member owner() const { return Member::from_handle(owner_handle); }
    Status at(Stage next) const {
      Status status = *this;
      status.stage = next;
      return status;
    }
    Status with_flags_of(const cma::Binding& binding) const {
      Status status = *this;
      status.reuse_address = binding.reuse_address;
      status.family_only = binding.family_only;
      status.listening = binding.listening;
      return status;
    }
    bool operator==(const Status&) const = default;
  };

  struct Snapshot {
    Status status;
    cma::Binding binding;
  };

  Status status() const { return status_.load(); }
  /// For the owner.
  void set(Status status) { status_.store(status); }
  bool replace(Status expected, Status next) {
    return status_.compare_exchange_strong(expected, next);
  }
  void vacate() {
    Status vacant = status().at(Stage::writing);
    vacant.owner_handle = 0;
    set(vacant);
  }

  /// For the owner, at Stage::writing.
  void write(const cma::Binding& binding) {
    Words words{};
    std::memcpy(words.data(), &binding, sizeof binding);
    for (std::size_t i = 0; i < words.size(); ++i)
      words_[i].store(words[i], std::memory_order_release);
  }

  /// Empty while the record is vacant or being written.
  std::optional<Snapshot> read() const {
    for (;;) {
      Snapshot seen{.status = status()};
      if (seen.status.stage == Stage::writing) return std::nullopt;
      Words words;
      for (std::size_t i = 0; i < words.size(); ++i)
        words[i] = words_[i].load(std::memory_order_acquire);
      if (status() != seen.status) continue;
      std::memcpy(static_cast<void*>(&seen.binding), words.data(), sizeof seen.binding);
      seen.binding.reuse_address = seen.status.reuse_address;
      seen.binding.family_only = seen.status.family_only;
      seen.binding.listening = seen.status.listening;
      return seen;
    }
  }

 private:
  using Words = std::array<std::uint64_t, 7>;
  static_assert(sizeof(cma::Binding) <= sizeof(Words));
  static_assert(std::is_trivially_copyable_v<cma::Binding>);
  static_assert(std::atomic<Status>::is_always_lock_free);

  std::atomic<Status> status_;
  std::array<std::atomic<std::uint64_t>, std::tuple_size_v<Words>> words_;
};

}  // namespace verbena::node
