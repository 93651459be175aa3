#include "sa/groups.h"

namespace verbena::sa {

Groups::Holder Groups::join(const wire::McMemberRecord& member, std::uint64_t components, Time now,
                            Handler handler) {
  const Holder holder{++last_holder_};
  if (member.mgid.is_zero()) {
    create(holder, {member, components, std::move(handler), State::joined}, now);
    return holder;
  }
  const Key key{member.port_gid, member.mgid};
  keys_[holder] = key;
  groups_[key].joins[holder] = {member, components, std::move(handler)};
  reconcile(key, now);
  return holder;
}

void Groups::create(Holder holder, Join join, Time now) {
  creators_.insert(holder);
  join_group(queue_, join.member, join.components, now, [=, this](const auto& answer, Time time) {
    const bool is_held = creators_.erase(holder) != 0;
    const auto record = answer.transform([](const auto& all) { return all.list.front(); });
    if (record) {
      const Key key{join.member.port_gid, record->mgid};
      Group& group = groups_[key];
      group.registered |= join.member.join_state;
      if (is_held) {
        keys_[holder] = key;
        (group.joins[holder] = join).member.mgid = record->mgid;
      }
      reconcile(key, time);
    }
    if (is_held) join.handler(record, time);
  });
}

void Groups::leave(Holder holder, Time now) {
  creators_.erase(holder);
  const auto node = keys_.extract(holder);
  if (!node) return;
  groups_[node.mapped()].joins.erase(holder);
  reconcile(node.mapped(), now);
}

void Groups::leave_all(Time now) {
  creators_.clear();
  while (!keys_.empty()) leave(keys_.begin()->first, now);
}

void Groups::rejoin(Time now) { make_due(false, now); }

void Groups::retry_failed(Time now) { make_due(true, now); }

void Groups::make_due(bool only_failed, Time now) {
  for (const auto& [holder, key] : keys_) {
    State& state = groups_[key].joins[holder].state;
    if (only_failed && state != State::failed) continue;
    state = State::due;
    reconcile(key, now);
  }
}

void Groups::reconcile(Key key, Time now) {
  Group& group = groups_[key];
  if (group.asking) return;

  std::uint8_t wanted = 0;
  for (auto& [holder, join] : group.joins) {
    wanted |= join.member.join_state;
    if (join.state != State::due) continue;
    join.state = State::joining;
    group.asking = true;
    const auto then = [this, key, holder = holder, bits = join.member.join_state](
                          const auto& answer, Time time) {
      Group& asked = groups_[key];
      // A join that timed out may still have reached the SA.
      if (answer || answer.error().code == ETIMEDOUT) asked.registered |= bits;
      if (const auto found = asked.joins.find(holder); found != asked.joins.end()) {
        State& state = found->second.state;
        if (state == State::joining) state = answer ? State::joined : State::failed;
        // A copy, since it may leave.
        Handler{found->second.handler}(
            answer.transform([](const auto& all) { return all.list.front(); }), time);
      }
      asked.asking = false;
      reconcile(key, time);
    };
    return join_group(queue_, join.member, join.components, now, then);
  }

  if (const std::uint8_t surplus = group.registered & ~wanted; surplus != 0) {
    group.registered &= wanted;
    group.asking = true;
    const wire::McMemberRecord member{
        .mgid = key.second, .port_gid = key.first, .join_state = surplus};
    return leave_group(queue_, member, now, [this, key](const auto&, Time time) {
      groups_[key].asking = false;
      reconcile(key, time);
    });
  }
  if (group.joins.empty()) groups_.erase(key);
}

}  // namespace verbena::sa
