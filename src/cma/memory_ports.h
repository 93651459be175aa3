#pragma once

#include <map>

#include "cma/ports.h"

namespace verbena::cma {

/// The port registry of a host with one process, as in the simulator.
class MemoryPorts final : public PortRegistry {
 public:
  Result<Claim> claim(const Binding& binding) override;
  Result<> amend(Claim claim, const Binding& binding) override;
  void release(Claim claim) override;

  std::size_t size() const { return bindings_.size(); }

 private:
  /// A port number, and then the record's.
  using Key = std::pair<std::uint16_t, std::uint32_t>;

  /// The first other holder of `wanted`'s port that `objects`, or null.
  template <class Objects>
  const Binding* find_holder(const Binding& wanted, Objects objects) const;
  Result<> check(const Binding& wanted, const Binding* except) const;
  Result<std::uint16_t> ephemeral_port(Binding wanted);

  std::map<Key, Binding> bindings_;
  std::uint32_t next_record_ = 0;
  std::uint16_t last_port_ = last_ephemeral_port;
};

}  // namespace verbena::cma
