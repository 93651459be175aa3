#pragma once

#include "cma/ports.h"
#include "node/port_record.h"
#include "node/roster.h"

namespace verbena::node {

/// The port spaces of a whole node, in shared memory, without a lock. Safe from any thread.
///
/// A port's records lie along a probe sequence of its own. A claimant first publishes its record
/// and then reads the others, so of two rivals at least one sees the other. It yields to a holder,
/// and makes an unfinished rival start again: nobody ever waits for a stopped process. Only a
/// conflict costs a system call, to learn whether the holder is still alive.
class PortTable final : public cma::PortRegistry {
 public:
  static constexpr std::uint32_t capacity = 1U << 20;
  static constexpr std::uint32_t longest_probe = 1U << 16;

  struct Shared {
    alignas(64) std::atomic<std::uint32_t> next_ephemeral;
    /// For each port of the four spaces, how far along its sequence a record has ever been.
    alignas(64) std::array<std::atomic<std::uint32_t>, 4U << 16> depths;
    std::array<PortRecord, capacity> records;
  };

  PortTable(Shared& shared, const Roster& roster) : shared_(shared), roster_(roster) {}

  Result<Claim> claim(const cma::Binding& binding) override;
  Result<> amend(Claim claim, const cma::Binding& binding) override;
  void release(Claim claim) override;

  /// The member whose listener takes the request, or nobody. It makes no system call, so it names
  /// a killed member until Node::is_alive() or Node::dial() has noticed the death.
  Member find_listener(const cma::ListenerQuery& query) const;

 private:
  Result<Claim> claim_ephemeral(cma::Binding wanted);
  /// Reserves and fills in a record on the port's sequence.
  Result<std::uint32_t> reserve(const cma::Binding& binding);

  /// Calls `visit(record, snapshot)` for the port's records until it returns true.
  template <class Visit>
  bool any_record(cma::PortSpace space, std::uint16_t port, Visit visit) const;
  /// Moves our record through `attempt` to Stage::held with the flags of `wanted`, unless a holder
  /// `obstructs` it. Then it returns that holder's binding, and leaves the record as it was.
  template <class Obstructs>
  std::optional<cma::Binding> contend(PortRecord& ours, PortRecord::Stage attempt,
                                      const cma::Binding& wanted, Obstructs obstructs);
  std::optional<cma::Binding> contend_by_number(PortRecord& ours, PortRecord::Stage attempt,
                                                const cma::Binding& wanted);

  Shared& shared_;
  const Roster& roster_;
};

}  // namespace verbena::node
