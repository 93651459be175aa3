#include "engine/multicast.h"

#include <algorithm>

#include "engine/engine.h"
#include "engine/outbound_link.h"
#include "engine/udp_link.h"

namespace verbena::engine {

Result<> Attachments::attach(const Gid& group, Qpn qp) {
  const std::lock_guard lock{mutex_};
  if (!groups_.contains(group)) {
    TRY(engine_.node().join_group(group));
    if (Result<> joined = engine_.udp_link() ? engine_.udp_link()->join(group) : Result<>{};
        !joined) {
      engine_.node().leave_group(group);
      return joined;
    }
  }
  Qps& qps = groups_[group];
  if (std::ranges::count(qps, qp) == 0) qps.push_back(qp);
  return {};
}

Result<> Attachments::detach(const Gid& group, Qpn qp) {
  const std::lock_guard lock{mutex_};
  const auto found = groups_.find(group);
  if (found == groups_.end() || std::ranges::count(found->second, qp) == 0) {
    return fail(EINVAL, "the QP is not attached to {}", to_string(group));
  }
  found->second.erase(std::ranges::find(found->second, qp));
  if (found->second.empty()) {
    groups_.erase(found);
    engine_.node().leave_group(group);
    if (engine_.udp_link()) engine_.udp_link()->leave(group);
  }
  return {};
}

std::vector<Gid> Attachments::groups_of(Qpn qp) {
  const std::lock_guard lock{mutex_};
  std::vector<Gid> joined;
  for (const auto& [group, qps] : groups_) {
    if (std::ranges::count(qps, qp) != 0) joined.push_back(group);
  }
  return joined;
}

Attachments::Qps Attachments::of(const Gid& group) {
  const std::lock_guard lock{mutex_};
  const auto found = groups_.find(group);
  return found != groups_.end() ? found->second : Qps{};
}

bool MulticastPath::send(const verbs::Route& route, Qpn source, const wire::Headers& headers,
                         const verbs::Payload& payload) {
  // All or none, so that a retry gives no member a second copy.
  boost::container::small_vector<std::shared_ptr<Lane>, 8> lanes;
  for (const node::Member member : node_.members_of(route.global.destination)) {
    auto lane = links_.lane_to(member, lane_);
    if (!lane) continue;
    if (!(*lane)->takes_datagram(source, payload.size())) return false;
    lanes.push_back(std::move(*lane));
  }
  for (const auto& lane : lanes) {
    lane->send(route, source, headers, payload);
    lane->flush();
  }
  if (network_) network_->send(route, source, headers, payload);
  return true;
}

}  // namespace verbena::engine
