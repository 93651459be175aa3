#include "engine/connection_router.h"

#include <algorithm>

#include "base/clock.h"
#include "base/trace.h"
#include "cma/request_header.h"
#include "engine/engine.h"
#include "engine/tap.h"
#include "engine/udp_link.h"
#include "node/port_table.h"

namespace verbena::engine {
namespace {

node::Member member_of(const mad::Address& address) {
  return node::Member::from_handle(raw(address.peer));
}

/// Every CM message but a SIDR_REP starts with its sender's ID.
cm::CommId sender_of(const wire::Mad& mad) { return wire::body_of<wire::Rtu>(mad).local_id; }

}  // namespace

ConnectionRouter::ConnectionRouter(Engine& engine)
    : engine_(engine),
      lobby_(std::bind_front(&ConnectionRouter::offer_request, this),
             std::bind_front(&ConnectionRouter::refuse_request, this)) {}

void ConnectionRouter::transmit(const mad::Address& to, const wire::Mad& mad,
                                Duration /*response_time*/) {
  if (!engine_.tap().is_on()) return route(to, mad);
  engine_.tap().send(to, mad, [&] { route(to, mad); });
}

bool ConnectionRouter::is_lossless(const mad::Address& to) const {
  return to.is_local() && !engine_.tap().may_lose(member_of(to));
}

void ConnectionRouter::route(const mad::Address& to, const wire::Mad& mad) {
  if (!to.is_local()) {
    if (UdpLink* link = engine_.udp_link()) link->send_mad(to, mad);
    return;
  }

  const std::optional<cm::CommId> recipient = cm::recipient_of(mad);
  if (!recipient) {
    // A repeat follows the first copy, since its listener may have closed after taking that.
    if (send_to_taker(to, mad)) return;
    // News of that listener's death will end the request, so no successor may be given it.
    if (to.peer != no_listener) return refuse_request(to, *cm::answer_for_nobody(mad));
    if (offer_request(to, mad)) return;
    if (const auto query = cma::query_of(mad, to.seen_from_far_end(to.peer))) {
      VERBENA_TRACE(trace::Topic::connection, "nothing listens on {} in the {} port space yet",
                    to_string(query->destination), to_string(query->space));
    }
    lobby_.hold(to, mad, now());
  } else if (*recipient == cm::CommId{}) {
    if (!lobby_.withdraw(to, mad)) send_to_taker(to, mad);
  } else {
    // If the peer has died, news of that ends the connection.
    std::ignore = send(member_of(to), {to, mad});
  }
}

Result<> ConnectionRouter::send(node::Member member, const Envelope& envelope) {
  Result<> sent = engine_.local_links().send(member, bytes_of(envelope));
  if (!sent && sent.error().code != ECONNREFUSED)
    trace::tell_user("cannot reach another process of this host: " + sent.error().why);
  return sent;
}

bool ConnectionRouter::send_to_taker(const mad::Address& to, const wire::Mad& mad) {
  if (to.peer != no_listener && send(member_of(to), {to, mad})) return true;
  const auto detour = std::ranges::find(detours_, sender_of(mad), &Detour::request);
  return detour != detours_.end() && send(detour->listener, {to, mad});
}

bool ConnectionRouter::offer_request(const mad::Address& to, const wire::Mad& request) {
  const auto query = cma::query_of(request, to.seen_from_far_end(to.peer));
  if (!query) return false;
  const node::PortTable& ports = engine_.node().ports();
  node::Member listener = ports.find_listener(*query);
  if (!listener) listener = ports.find_listener(query->any_on_port());
  if (!listener || !send(listener, {to, request})) return false;

  if (detours_.size() == cm::Lobby::capacity) detours_.pop_back();
  detours_.push_front({sender_of(request), listener});
  return true;
}

void ConnectionRouter::refuse_request(const mad::Address& to, const wire::Mad& answer) {
  std::ignore = send(engine_.node().self(), {to.seen_from_far_end(to.peer), answer, true});
}

}  // namespace verbena::engine
