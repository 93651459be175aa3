#include "sa/subnet_watch.h"

namespace verbena::sa {
namespace {

wire::Mad subscription(wire::Trap trap, bool subscribe) {
  return wire::make_sa_mad(wire::Method::set, wire::SaAttribute::inform_info, 0,
                           wire::InformInfo{.subscribe = subscribe, .trap = trap});
}

}  // namespace

SubnetWatch::SubnetWatch(Queue& queue, const Gid& gid, bool hears_reports, Listener& listener)
    : queue_(queue), gid_(gid), hears_reports_(hears_reports), listener_(listener) {}

void SubnetWatch::start(Time now) {
  ++round_;
  step_ = Step::meet_manager;
  blind_periods_ = 0;
  unguarded_since_ = now;
  next_check_ = now + period;
  take_step(Queue::Effort::full, now);
}

void SubnetWatch::manager_changed(Time now) {
  listener_.on_doubt(now);
  start(now);
}

void SubnetWatch::stop(Time now) {
  ++round_;
  next_check_ = never;
  if (std::exchange(step_, Step::meet_manager) != Step::subscribed) return;
  for (const wire::Trap trap : {wire::Trap::port_arrived, wire::Trap::port_left}) {
    queue_.send(subscription(trap, false), now, [](const Result<Bytes>&, Time) {});
  }
}

template <class Record, class Then>
void SubnetWatch::ask_now(const wire::Mad& request, Queue::Effort effort, Time now, Then then) {
  asking_ = true;
  const auto done = [this, then, round = round_](const Result<Records<Record>>& answer, Time time) {
    if (round != round_) return;
    asking_ = false;
    then(answer, time);
  };
  ask<Record>(queue_, request, now, done, effort);
}

void SubnetWatch::take_step(Queue::Effort effort, Time now) {
  if (step_ == Step::meet_manager) {
    const auto request = wire::make_sa_mad(wire::Method::get, wire::SaAttribute::class_port_info, 0,
                                           wire::ClassPortInfo{});
    return ask_now<wire::ClassPortInfo>(request, effort, now, [this](const auto& info, Time time) {
      if (!info) return;
      step_ = Step::subscribe_to_arrivals;
      doubt_if_late(time);
      take_step(Queue::Effort::full, time);
      listener_.on_new_manager(info->list.front().supports_qos, time);
    });
  }
  if (!hears_reports_) return;
  const bool is_last = step_ == Step::subscribe_to_departures;
  const auto request =
      subscription(is_last ? wire::Trap::port_left : wire::Trap::port_arrived, true);
  ask_now<wire::InformInfo>(request, effort, now, [=, this](const auto& answer, Time time) {
    if (!answer) return;
    step_ = is_last ? Step::subscribed : Step::subscribe_to_departures;
    if (is_last) return doubt_if_late(time);
    take_step(Queue::Effort::full, time);
  });
}

// A port may have left and come back with another LID, and no report of that will ever come.
void SubnetWatch::doubt_if_late(Time now) {
  constexpr Duration quickest_return = 500ms;
  if (now - unguarded_since_ < quickest_return) return;
  unguarded_since_ = now;
  listener_.on_doubt(now);
}

void SubnetWatch::check_subscription(Time now) {
  const auto request =
      wire::make_sa_mad(wire::Method::get_table, wire::SaAttribute::inform_info_record,
                        wire::subscriber_component, wire::InformInfoRecord{.subscriber = gid_});
  const auto judge = [this](const Result<Records<wire::InformInfoRecord>>& answer, Time time) {
    // An SA that is away changes no paths.
    if (!answer && (answer.error().code == ETIMEDOUT || answer.error().code == ECANCELED)) return;
    if (!answer && answer.error().code != ENODATA) return listener_.on_doubt(time);
    // Another program on this port may have subscribed since, as srp_daemon does to arrivals.
    const auto is_ours = [](const auto& record) {
      return record.info.trap == wire::Trap::port_left;
    };
    if (!answer || std::ranges::none_of(answer->list, is_ours)) manager_changed(time);
  };
  ask_now<wire::InformInfoRecord>(request, Queue::Effort::single_attempt, now, judge);
}

void SubnetWatch::advance(Time now) {
  if (now < next_check_) return;
  next_check_ = now + period;
  if (!is_subscribed() && ++blind_periods_ % 2 == 0 && !queue_.sa_is_away())
    listener_.on_doubt(now);
  if (asking_) return;
  if (is_subscribed()) return check_subscription(now);
  take_step(Queue::Effort::single_attempt, now);
}

void SubnetWatch::receive(const mad::Address& from, Bytes mad, Time now) {
  if (mad.size() < wire::sa_data_offset || !queue_.is_from_manager(from)) return;
  const auto header = wire::decode_at<wire::MadHeader>(mad.data());
  const auto notice = wire::decode<wire::Notice>(mad.subspan(wire::sa_data_offset));
  if (header.method != wire::Method::report || header.attribute != raw(wire::SaAttribute::notice) ||
      !notice || !notice->generic) {
    return;
  }
  if (notice->trap != wire::Trap::port_arrived && notice->trap != wire::Trap::port_left) return;
  listener_.on_port_changed(notice->gid, now);
}

}  // namespace verbena::sa
