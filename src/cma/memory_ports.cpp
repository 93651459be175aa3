#include "cma/memory_ports.h"

namespace verbena::cma {

template <class Objects>
const Binding* MemoryPorts::find_holder(const Binding& wanted, Objects objects) const {
  const std::uint16_t port = wanted.local.port;
  for (auto it = bindings_.lower_bound({port, 0}); it != bindings_.end(); ++it) {
    const auto& [key, held] = *it;
    if (key.first != port) break;
    if (held.space == wanted.space && objects(held)) return &held;
  }
  return nullptr;
}

Result<> MemoryPorts::check(const Binding& wanted, const Binding* except) const {
  const Binding* holder = find_holder(
      wanted, [&](const Binding& held) { return &held != except && conflict(wanted, held) != 0; });
  if (holder) return port_conflict(conflict(wanted, *holder), wanted, *holder);
  return {};
}

Result<std::uint16_t> MemoryPorts::ephemeral_port(Binding wanted) {
  const auto objects = [&](const Binding& held) { return !may_share_ephemeral_port(wanted, held); };
  for (int left = last_ephemeral_port - first_ephemeral_port; left >= 0; --left) {
    last_port_ = last_port_ == last_ephemeral_port ? first_ephemeral_port : last_port_ + 1;
    wanted.local.port = last_port_;
    if (!find_holder(wanted, objects)) return last_port_;
  }
  return no_ephemeral_port(wanted);
}

Result<PortRegistry::Claim> MemoryPorts::claim(const Binding& binding) {
  Binding record = binding;
  if (binding.local.port == 0) {
    record.local.port = TRY(ephemeral_port(binding));
  } else {
    TRY(check(binding, nullptr));
  }
  bindings_.emplace(Key{record.local.port, next_record_}, record);
  return Claim{next_record_++, record.local.port};
}

Result<> MemoryPorts::amend(Claim claim, const Binding& binding) {
  Binding& record = bindings_.at({claim.port, claim.record});
  Binding amended = record;
  amended.reuse_address = binding.reuse_address;
  amended.family_only = binding.family_only;
  amended.listening = binding.listening;
  if (record.reuse_address && !amended.reuse_address) TRY(check(amended, &record));
  record = amended;
  return {};
}

void MemoryPorts::release(Claim claim) { bindings_.erase({claim.port, claim.record}); }

}  // namespace verbena::cma
