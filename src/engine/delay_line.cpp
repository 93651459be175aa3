#include "engine/delay_line.h"

#include "base/clock.h"
#include "base/trace.h"

namespace verbena::engine {

Result<std::unique_ptr<DelayLine>> DelayLine::create(Reactor& reactor) {
  auto line = std::make_unique<DelayLine>();
  line->alarm_ = TRY(Alarm::create(reactor, std::bind_front(&DelayLine::release_due, line.get())));
  return line;
}

void DelayLine::hold(Duration delay, Release release) {
  constexpr std::size_t capacity = 16'384;
  const std::lock_guard lock{mutex_};
  if (held_.size() >= capacity)
    return trace::tell_user(fmt::format("{} packets are delayed, so more are dropped", capacity));
  alarm_->ring_by(held_.emplace(now() + delay, std::move(release))->first);
}

bool DelayLine::hold_until_overtaken(fault::Direction direction, Release release) {
  constexpr Duration longest_wait = 50ms;
  const std::lock_guard lock{mutex_};
  Straggler& straggler = stragglers_[raw(direction)];
  if (straggler.release) return false;
  straggler = {std::move(release), now() + longest_wait};
  alarm_->ring_by(straggler.until);
  return true;
}

void DelayLine::on_overtaken(fault::Direction direction) {
  const std::lock_guard lock{mutex_};
  Straggler& straggler = stragglers_[raw(direction)];
  if (!straggler.release) return;
  straggler.until = now();
  alarm_->ring_by(straggler.until);
}

void DelayLine::release_due(Time time) {
  std::unique_lock lock{mutex_};
  for (auto& [release, until] : stragglers_) {
    if (!release) continue;
    if (until > time) {
      alarm_->ring_by(until);
    } else {
      held_.emplace(until, std::exchange(release, nullptr));
    }
  }
  while (!held_.empty() && held_.begin()->first <= time) {
    auto due = held_.extract(held_.begin());
    lock.unlock();
    const bool sent = due.mapped()();
    lock.lock();
    if (sent) continue;
    due.key() = time + 1ms;
    held_.insert(std::move(due));
  }
  if (!held_.empty()) alarm_->ring_by(held_.begin()->first);
}

}  // namespace verbena::engine
