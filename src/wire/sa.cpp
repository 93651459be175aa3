#include "wire/sa.h"

#include <bit>

namespace verbena::wire {
namespace {
using GidHalves = std::array<std::uint64_t, 2>;
}

std::uint64_t components_of(const PathRecord& query) {
  using namespace path_component;
  std::uint64_t components = 0;
  const auto add = [&]<class T>(const T& value, std::uint64_t component) {
    if (value != T{}) components |= component;
  };
  add(query.service_id, service_id);
  add(query.dgid, dgid);
  add(query.sgid, sgid);
  add(query.dlid, dlid);
  add(query.slid, slid);
  add(query.flow_label, flow_label);
  add(query.hop_limit, hop_limit);
  add(query.traffic_class, traffic_class);
  add(query.reversible, reversible);
  add(query.pkey, pkey);
  add(query.qos_class, qos_class);
  add(query.sl, sl);
  add(query.mtu_selector, mtu_selector);
  add(query.mtu, mtu);
  add(query.rate_selector, rate_selector);
  add(query.rate, rate);
  add(query.packet_lifetime_selector, packet_lifetime_selector);
  add(query.packet_lifetime, packet_lifetime);
  return components;
}

Name to_name(std::string_view text) {
  Name name{};
  text.copy(name.data(), name.size());
  return name;
}

std::string_view text_of(const Name& name) {
  return {name.data(), strnlen(name.data(), name.size())};
}

Gid make_gid(std::uint64_t prefix, Guid guid) {
  return std::bit_cast<Gid>(GidHalves{htobe64(prefix), htobe64(raw(guid))});
}

std::uint64_t prefix_of(const Gid& gid) { return be64toh(std::bit_cast<GidHalves>(gid)[0]); }

Guid guid_of(const Gid& gid) { return Guid{be64toh(std::bit_cast<GidHalves>(gid)[1])}; }

}  // namespace verbena::wire
