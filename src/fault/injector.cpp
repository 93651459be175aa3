#include "fault/injector.h"

#include <algorithm>

namespace verbena::fault {
namespace {

constexpr std::size_t remembered_requests = 1024;

bool goes_its_way(const Rule& rule, const Traffic& traffic) {
  return rule.direction ? rule.direction == traffic.direction : !traffic.judged_by_sender;
}

bool is_timed(Action action) {
  return action == Action::break_all || action == Action::port_down ||
         action == Action::remove_device;
}

}  // namespace

Result<Injector> Injector::from_specs(std::string_view specs, std::uint64_t seed, Time start) {
  Injector injector;
  Random random{seed};
  for (const Rule& rule : TRY(parse_plan(specs))) {
    const Time from = start + rule.after;
    injector.rules_.push_back(
        {rule, random.split(), from, rule.length ? from + *rule.length : never});
  }
  return injector;
}

bool Injector::Armed::selects(Time now) {
  if (!is_in_force(now)) return false;
  const auto& [first, last, every, probability] = rule.selection;
  ++matched;
  const bool selected = probability ? random.chance(*probability)
                                    : matched >= first && matched <= last && matched % every == 0;
  if (selected) ++injected;
  return selected;
}

Fate Injector::judge(const Traffic& traffic, Time now) {
  Fate fate;
  const auto blame = [&](const Rule& rule) {
    fate.causes += (fate.causes.empty() ? "" : ",") + rule.text;
  };
  for (Armed& armed : rules_) {
    const Rule& rule = armed.rule;
    if ((rule.kinds & traffic.kind) == 0 || !goes_its_way(rule, traffic) || !armed.selects(now))
      continue;
    fate.dropped |= rule.action == Action::drop;
    fate.duplicated |= rule.action == Action::duplicate;
    fate.reordered |= rule.action == Action::reorder;
    fate.delay += rule.time;
    blame(rule);
  }
  if (const Rule* rule = traffic.request && !fate.dropped ? judge_request(traffic, now) : nullptr) {
    fate.rejection = static_cast<wire::RejectReason>(rule->code);
    blame(*rule);
  }
  return fate;
}

const Rule* Injector::judge_request(const Traffic& traffic, Time now) {
  // A process that connects to itself sees its request twice.
  const std::uint64_t key = *traffic.request * 2 + raw(traffic.direction);
  for (const auto& [known, verdict] : requests_)
    if (known == key) return verdict;

  const Rule* verdict = nullptr;
  for (Armed& armed : rules_) {
    if (armed.rule.action == Action::reject && goes_its_way(armed.rule, traffic) &&
        armed.selects(now) && verdict == nullptr)
      verdict = &armed.rule;
  }
  if (requests_.size() == remembered_requests) requests_.pop_back();
  requests_.emplace_front(key, verdict);
  return verdict;
}

const Rule* Injector::first_to_select(Action action, std::string_view call, Time now) {
  const Rule* first = nullptr;
  for (Armed& armed : rules_) {
    if (armed.rule.action == action && armed.rule.call == call && armed.selects(now) &&
        first == nullptr)
      first = &armed.rule;
  }
  return first;
}

const Rule* Injector::judge_call(std::string_view name, Time now) {
  return first_to_select(Action::fail_call, name, now);
}

const Rule* Injector::judge_work(Time now) { return first_to_select(Action::fail_work, {}, now); }

void Injector::on_connected(Qpn qp, Time now) {
  if (const auto earlier = break_at_.extract(qp)) breaks_.erase({earlier.mapped(), qp});
  if (const Rule* rule = first_to_select(Action::break_aged, {}, now)) {
    break_at_[qp] = now + rule->time;
    breaks_.emplace(now + rule->time, qp);
  }
}

Injector::Due Injector::advance(Time now) {
  Due due;
  for (; !breaks_.empty() && breaks_.begin()->first <= now; breaks_.erase(breaks_.begin())) {
    due.broken.insert(breaks_.begin()->second);
    break_at_.erase(breaks_.begin()->second);
  }
  for (Armed& armed : rules_) {
    const Action action = armed.rule.action;
    if (!is_timed(action) || now < armed.from) continue;
    const bool begins = armed.injected == 0;
    armed.matched = armed.injected = 1;
    due.breaks_all |= action == Action::break_all && begins;
    due.removes_device |= action == Action::remove_device && begins;
    // However late this call is, the port goes down before it comes up.
    due.port_is_down |= action == Action::port_down && (begins || now < armed.until);
    if (begins) armed.until = std::max(armed.until, now + 1ns);
  }
  advanced_to_ = now;
  return due;
}

Time Injector::deadline() const {
  Time next = breaks_.empty() ? never : breaks_.begin()->first;
  for (const Armed& armed : rules_) {
    const Time edge = armed.from > advanced_to_ ? armed.from : armed.until;
    if (is_timed(armed.rule.action) && edge > advanced_to_) next = std::min(next, edge);
  }
  return next;
}

bool Injector::has(Action action) const {
  return std::ranges::any_of(rules_, [&](const Armed& each) { return each.rule.action == action; });
}

std::string Injector::tally() const {
  std::string lines;
  for (const Armed& armed : rules_)
    lines += fmt::format("{}: {} of {}\n", armed.rule.text, armed.injected, armed.matched);
  return lines;
}

}  // namespace verbena::fault
