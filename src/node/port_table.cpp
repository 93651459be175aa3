#include "node/port_table.h"

namespace verbena::node {
namespace {

using cma::Binding;
using Snapshot = PortRecord::Snapshot;
using Stage = PortRecord::Stage;

constexpr unsigned ephemeral_ports = cma::last_ephemeral_port - cma::first_ephemeral_port + 1;

std::uint32_t key_of(cma::PortSpace space, std::uint16_t port) {
  switch (space) {
    case cma::PortSpace::tcp: return port;
    case cma::PortSpace::udp: return 1U << 16 | port;
    case cma::PortSpace::ib: return 2U << 16 | port;
    default: return 3U << 16 | port;
  }
}

// Neighbouring ports share pages, which keeps the resident part small. The stride is the capacity
// over the golden ratio, so that the later steps of a run of ports spread evenly.
std::uint32_t probe(std::uint32_t key, std::uint32_t step) {
  return (key + step * 648'055) % PortTable::capacity;
}

Failure conflict_with(const Binding& wanted, const Binding& holder) {
  return cma::port_conflict(cma::conflict(wanted, holder), wanted, holder);
}

}  // namespace

template <class Visit>
bool PortTable::any_record(cma::PortSpace space, std::uint16_t port, Visit visit) const {
  const std::uint32_t key = key_of(space, port);
  const std::uint32_t depth = std::min(shared_.depths[key].load(), longest_probe);
  for (std::uint32_t step = 0; step < depth; ++step) {
    PortRecord& record = shared_.records[probe(key, step)];
    const auto seen = record.read();
    if (seen && seen->binding.space == space && seen->binding.local.port == port &&
        roster_.is_listed(seen->status.owner()) && visit(record, *seen))
      return true;
  }
  return false;
}

Result<std::uint32_t> PortTable::reserve(const Binding& binding) {
  const std::uint32_t key = key_of(binding.space, binding.local.port);
  for (std::uint32_t step = 0; step < longest_probe; ++step) {
    PortRecord& record = shared_.records[probe(key, step)];
    const PortRecord::Status old = record.status();
    if (roster_.is_listed(old.owner())) continue;
    PortRecord::Status ours = old.at(Stage::writing);
    ours.owner_handle = roster_.self().handle();
    ++ours.generation;
    if (!record.replace(old, ours.with_flags_of(binding))) continue;

    record.write(binding);
    std::uint32_t depth = shared_.depths[key].load();
    while (depth <= step && !shared_.depths[key].compare_exchange_weak(depth, step + 1)) {
    }
    return probe(key, step);
  }
  return fail_setup(ENOMEM, "no room to bind {}: a node holds {} bindings, {} of them on one port",
                    to_string(binding.local), capacity, longest_probe);
}

template <class Obstructs>
std::optional<Binding> PortTable::contend(PortRecord& ours, Stage attempt, const Binding& wanted,
                                          Obstructs obstructs) {
  const PortRecord::Status before = ours.status();
  for (;;) {
    ours.set(before.at(attempt));
    std::optional<Binding> holder;
    const bool stopped =
        any_record(wanted.space, wanted.local.port, [&](PortRecord& theirs, const Snapshot& seen) {
          if (&theirs == &ours) return false;
          const PortRecord::Status status = seen.status;
          // If pushing a rival back fails it has moved on, and we have to look again.
          if (status.stage == Stage::tightening && !theirs.replace(status, status.at(Stage::held)))
            return true;
          if (!obstructs(seen)) return false;
          if (status.stage == Stage::claiming)
            return !theirs.replace(status, status.at(Stage::writing));
          holder = seen.binding;
          return true;
        });
    if (holder) {
      ours.set(before);
      return holder;
    }
    if (!stopped && ours.replace(before.at(attempt), before.at(Stage::held).with_flags_of(wanted)))
      return std::nullopt;
  }
}

std::optional<Binding> PortTable::contend_by_number(PortRecord& ours, Stage attempt,
                                                    const Binding& wanted) {
  return contend(ours, attempt, wanted, [&](const Snapshot& seen) {
    return cma::conflict(wanted, seen.binding) != 0 && roster_.is_alive(seen.status.owner());
  });
}

Result<PortTable::Claim> PortTable::claim(const Binding& binding) {
  if (binding.local.port == 0) return claim_ephemeral(binding);
  const Claim claim{TRY(reserve(binding)), binding.local.port};
  const auto holder = contend_by_number(shared_.records[claim.record], Stage::claiming, binding);
  if (!holder) return claim;
  release(claim);
  return conflict_with(binding, *holder);
}

Result<PortTable::Claim> PortTable::claim_ephemeral(Binding wanted) {
  const auto obstructs = [&](const Snapshot& seen) {
    return !cma::may_share_ephemeral_port(wanted, seen.binding);
  };
  const std::uint32_t start = shared_.next_ephemeral.fetch_add(1) % ephemeral_ports;
  for (unsigned skipped = 0; skipped < 2 * ephemeral_ports; ++skipped) {
    // Before the second lap, find out whether any of the holders has died.
    if (skipped == ephemeral_ports) roster_.live_members();
    wanted.local.port = cma::first_ephemeral_port + (start + skipped) % ephemeral_ports;
    if (any_record(wanted.space, wanted.local.port,
                   [&](PortRecord&, const Snapshot& seen) { return obstructs(seen); }))
      continue;

    const Claim claim{TRY(reserve(wanted)), wanted.local.port};
    if (contend(shared_.records[claim.record], Stage::claiming, wanted, obstructs)) {
      release(claim);
      continue;
    }
    if (skipped > 0) shared_.next_ephemeral += skipped;
    return claim;
  }
  wanted.local.port = 0;
  return cma::no_ephemeral_port(wanted);
}

Result<> PortTable::amend(Claim claim, const Binding& binding) {
  PortRecord& ours = shared_.records[claim.record];
  const PortRecord::Status status = ours.status();
  if (!status.reuse_address || binding.reuse_address) {
    ours.set(status.with_flags_of(binding));
    return {};
  }
  Binding wanted = binding;
  wanted.local.port = claim.port;
  const auto holder = contend_by_number(ours, Stage::tightening, wanted);
  if (holder) return conflict_with(wanted, *holder);
  return {};
}

void PortTable::release(Claim claim) { shared_.records[claim.record].vacate(); }

Member PortTable::find_listener(const cma::ListenerQuery& query) const {
  Member listener;
  any_record(query.space, query.destination.port, [&](PortRecord&, const Snapshot& seen) {
    if (seen.status.stage == Stage::claiming || !cma::takes_request(seen.binding, query))
      return false;
    listener = seen.status.owner();
    return true;
  });
  return listener;
}

}  // namespace verbena::node
