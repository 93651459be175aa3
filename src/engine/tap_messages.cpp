// How CM messages pass the tap.

#include "engine/connection_manager.h"
#include "engine/engine.h"
#include "engine/tap.h"
#include "net/management.h"

namespace verbena::engine {

// Returns the answer to a request that is rejected.
std::optional<wire::Mad> Tap::pass(fault::Direction direction, const mad::Address& address,
                                   const wire::Mad& mad, node::Member peer, const Deliver& deliver,
                                   const Keep& keep) {
  wire::GlobalRoute route{address.local_gid, address.remote_gid, address.flow_label,
                          address.traffic_class, address.hop_limit};
  if (direction == fault::Direction::in) std::swap(route.source, route.destination);
  const wire::Headers headers = net::management_headers(management_qpn, Psn{});
  const verbs::Payload payload{mad};
  const fault::Traffic traffic{
      .kind = fault::kind_of(mad), .direction = direction, .request = fault::request_in(mad)};
  const auto reason = pass({traffic, peer, {route, headers, payload}}, deliver, keep);
  return reason ? std::optional{fault::rejection_of(mad, *reason)} : std::nullopt;
}

void Tap::send(const mad::Address& to, const wire::Mad& mad, const Deliver& deliver) {
  const auto keep = [&] {
    return [this, to, mad] {
      engine_.connections().with_router([&](ConnectionRouter& router) { router.route(to, mad); });
      return true;
    };
  };
  if (const auto answer = pass(fault::Direction::out, to, mad, {}, deliver, keep)) {
    delay_line_->hold(0s, [this, to, answer] {
      receive(to, *answer, {});
      return true;
    });
  }
}

void Tap::receive(const mad::Address& from, const wire::Mad& mad, node::Member sender) {
  const auto deliver = [this, from, mad] {
    engine_.connections().receive_untapped(from, mad);
    return true;
  };
  if (const auto answer = pass(fault::Direction::in, from, mad, sender, std::cref(deliver),
                               [&] { return deliver; })) {
    engine_.connections().with_router(
        [&](ConnectionRouter& router) { router.transmit(from, *answer, {}); });
  }
}

}  // namespace verbena::engine
