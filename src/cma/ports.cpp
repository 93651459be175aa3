#include "cma/ports.h"

#include "wire/subnet.h"

namespace verbena::cma {
namespace {

bool certainly_differ(const Address& a, const Address& b) {
  return !a.is_any() && !b.is_any() && !a.same_host(b);
}

}  // namespace

int conflict(const Binding& wanted, const Binding& held) {
  if (wanted.base_lid != held.base_lid) return 0;
  if (wanted.reuse_address && held.reuse_address) return 0;
  if (wanted.family_only && held.family_only && wanted.local.family != held.local.family) return 0;
  if (wanted.local.is_any() || held.local.is_any()) return EADDRNOTAVAIL;
  return wanted.local.same_host(held.local) ? EADDRINUSE : 0;
}

bool may_share_ephemeral_port(const Binding& wanted, const Binding& held) {
  if (wanted.base_lid != held.base_lid) return true;
  const Address& ours = wanted.peer;
  const Address& theirs = held.peer;
  if (ours.port != 0 && theirs.port != 0 && ours.port != theirs.port) return true;
  // Unlike the kernel's, our loopback addresses lead somewhere, so they tell peers apart.
  if (!ours.is_wildcard() && !theirs.is_wildcard() && !ours.same_host(theirs)) return true;
  return certainly_differ(wanted.local, held.local);
}

bool takes_request(const Binding& binding, const ListenerQuery& query) {
  const Address& bound = binding.local;
  const Address& asked = query.destination;
  if (!binding.listening) return false;
  if (binding.base_lid != Lid{} &&
      !wire::LidRange{binding.base_lid, binding.lmc}.contains(query.lid))
    return false;
  if (asked.family == Family::none) return true;
  // An AF_IB listener reads the IP header itself, so it takes requests of every family.
  if (bound.family == Family::ib) return true;
  if (asked.family == Family::ib) return false;
  if (!bound.is_any()) return bound.same_host(asked);
  // The kernel lets other hosts reach a listener on a loopback address. Nobody means that.
  if (bound.is_loopback() && !query.local) return false;
  return !binding.family_only || bound.family == asked.family;
}

Failure port_conflict(int code, const Binding& wanted, const Binding& held) {
  return fail(code,
              "{} in the {} port space is taken: another ID {} {}; `verbena ls` names its process",
              to_string(wanted.local), to_string(wanted.space),
              held.listening ? "listens on" : "is bound to", to_string(held.local));
}

Failure no_ephemeral_port(const Binding& wanted) {
  return fail(
      EADDRNOTAVAIL, "all ephemeral ports ({} to {}) of the {} port space are in use towards {}",
      first_ephemeral_port, last_ephemeral_port, to_string(wanted.space), to_string(wanted.peer));
}

}  // namespace verbena::cma
