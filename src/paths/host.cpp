#include "paths/host.h"

namespace verbena::paths {
namespace {

/// The addresses follow.
struct FixedPart {
  wire::NodeRecord node;
  wire::PortInfo port;
  std::array<Pkey, wire::pkeys_per_block> pkeys;
};

}  // namespace

std::vector<std::uint8_t> Host::encode() const {
  FixedPart fixed{node, port, {}};
  std::copy_n(pkeys.begin(), std::min(pkeys.size(), fixed.pkeys.size()), fixed.pkeys.begin());
  std::vector<std::uint8_t> body(sizeof fixed);
  std::memcpy(body.data(), &fixed, sizeof fixed);
  for (const Gid& ip : addresses) body.insert(body.end(), ip.bytes.begin(), ip.bytes.end());
  return body;
}

Result<Host> Host::decode(Bytes body) {
  FixedPart fixed;
  if (body.size() < sizeof fixed) return fail(EPROTO, "the path daemon's host record is too short");
  std::memcpy(&fixed, body.data(), sizeof fixed);
  Host host{fixed.node, fixed.port, {fixed.pkeys.begin(), fixed.pkeys.end()}};
  while (!host.pkeys.empty() && (raw(host.pkeys.back()) & 0x7fff) == 0) host.pkeys.pop_back();
  for (body = body.subspan(sizeof fixed); body.size() >= sizeof(Gid);
       body = body.subspan(sizeof(Gid))) {
    host.addresses.push_back(Gid::from_bytes(body.data()));
  }
  return host;
}

}  // namespace verbena::paths
