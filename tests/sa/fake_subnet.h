#pragma once

// A subnet administrator and one port's SA client, in virtual time.

#include <gtest/gtest.h>

#include <deque>

#include "sa/answers.h"
#include "sa/groups.h"
#include "sa/path_database.h"
#include "sa/subnet_watch.h"

namespace verbena::sa {

inline Gid host(unsigned number) { return wire::make_gid(0xfe80ULL << 48, Guid{number}); }
inline PathKey key_to(unsigned number) { return {host(number), host(1), 0, {}, default_pkey}; }

/// Host N has the LIDs from N << lmc, unless a test moves it.
class FakeSa final : public mad::Link {
 public:
  struct Arrival {
    Lid to;
    wire::Mad mad;
  };

  explicit FakeSa(unsigned hosts, unsigned lmc = 0) : lmc_(lmc) {
    for (unsigned n = 1; n <= hosts; ++n) lids[host(n)] = n << lmc;
  }

  void transmit(const mad::Address& to, const wire::Mad& mad, Duration) override {
    inbox.push_back({to.remote_lid, mad});
    log.push_back(wire::header_of(mad));
  }

  std::size_t count(wire::SaAttribute attribute) const {
    return std::ranges::count(log, raw(attribute), &wire::MadHeader::attribute);
  }
  std::size_t path_queries() const { return count(wire::SaAttribute::path_record); }

  void restart() {
    subscriptions.clear();
    members.clear();
  }

  /// Empty if it does not answer.
  std::vector<std::uint8_t> answer(const Arrival& request) {
    using enum wire::SaAttribute;
    wire::MadHeader header = wire::header_of(request.mad);
    if (silent || request.to != lid || is_response(header.method)) return {};
    if (busy_answers > 0) {
      --busy_answers;
      return respond(header, wire::mad_status::busy, std::vector<wire::ClassPortInfo>{});
    }
    const std::uint8_t* data = &request.mad[wire::sa_data_offset];
    switch (static_cast<wire::SaAttribute>(header.attribute)) {
      case class_port_info: return found(header, std::vector{wire::ClassPortInfo{has_qos}});
      case switch_info_record: return found(header, std::vector{wire::SwitchInfoRecord{top_lid()}});
      case path_record: {
        if (refuses_paths)
          return respond(header, raw(wire::SaStatus::denied) << 8, std::vector<wire::PathRecord>{});
        auto whole = found(header, paths_for(wire::decode_at<wire::PathRecord>(data)));
        return cuts_tables ? cut(whole) : whole;
      }
      case inform_info: return subscribe(header, wire::decode_at<wire::InformInfo>(data));
      case mc_member_record:
        return join_or_leave(header, wire::decode_at<wire::McMemberRecord>(data));
      case service_record: {
        auto matches = services;
        std::erase_if(matches, [&](auto& one) {
          return one.name != wire::decode_at<wire::ServiceRecord>(data).name;
        });
        return found(header, matches);
      }
      default: {
        std::vector<wire::InformInfoRecord> records;
        records.reserve(subscriptions.size());
        for (const wire::Trap trap : subscriptions) records.push_back({host(1), {.trap = trap}});
        return found(header, records);
      }
    }
  }

  Lid lid{1000};
  std::map<Gid, unsigned> lids;
  std::set<wire::Trap> subscriptions;
  std::map<Gid, std::uint8_t> members;
  std::vector<wire::ServiceRecord> services;
  bool silent = false, cuts_tables = false, has_qos = false, refuses_subscriptions = false;
  bool refuses_paths = false;
  unsigned busy_answers = 0;
  std::deque<Arrival> inbox;
  std::vector<wire::MadHeader> log;

 private:
  Lid top_lid() const {
    unsigned top = 0;
    for (const auto& [gid, base] : lids) top = std::max(top, base + (1 << lmc_) - 1);
    return Lid(top);
  }

  std::vector<wire::PathRecord> paths_for(const wire::PathRecord& query) const {
    std::vector<wire::PathRecord> paths;
    for (const auto& [gid, base] : lids) {
      if (!query.dgid.is_zero() && gid != query.dgid) continue;
      for (unsigned i = 0; i < query.path_count && i < 1U << lmc_; ++i) {
        if (query.dlid != Lid{} && raw(query.dlid) != base + i) continue;
        wire::PathRecord& path = paths.emplace_back(query);
        path.dgid = gid;
        path.dlid = Lid(base + i);
        path.slid = Lid(lids.at(query.sgid) + i);
        path.sl = has_qos ? query.service_id % 16 : 0;
      }
    }
    return paths;
  }

  std::vector<std::uint8_t> subscribe(const wire::MadHeader& header, const wire::InformInfo& info) {
    if (refuses_subscriptions)
      return respond(header, raw(wire::SaStatus::denied) << 8, std::vector{info});
    if (info.subscribe) subscriptions.insert(info.trap);
    if (!info.subscribe) subscriptions.erase(info.trap);
    return found(header, std::vector{info});
  }

  std::vector<std::uint8_t> join_or_leave(const wire::MadHeader& header,
                                          wire::McMemberRecord member) {
    std::uint8_t& state = members[member.mgid];
    state =
        header.method == wire::Method::set ? state | member.join_state : state & ~member.join_state;
    if (state == 0) members.erase(member.mgid);
    member.mlid = Lid{0xc001};
    return found(header, std::vector{member});
  }

  unsigned lmc_;
};

/// Wired as the daemon wires a port.
struct Node final : SubnetWatch::Listener, PathDatabase::Mirror {
  explicit Node(FakeSa& fake, DatabaseOptions database_options = {},
                QueueOptions queue_options = {}, bool hears_reports = true)
      : sa(fake),
        queue(fake, Random{7}, queue_options),
        database(queue, *this, database_options),
        watch(queue, host(1), hears_reports, *this) {
    queue.set_manager(sa.lid, 0);
    watch.start(now);
    run();
  }
  ~Node() { queue.cancel_all(now); }

  void deliver_one() {
    const auto response = sa.answer(sa.inbox.front());
    sa.inbox.pop_front();
    if (!response.empty()) queue.receive({.remote_lid = sa.lid}, response, now);
  }

  /// Delivers every MAD at once, and jumps from deadline to deadline.
  void run(Duration span = {}) {
    const Time end = now + span;
    while (true) {
      while (!sa.inbox.empty()) deliver_one();
      const Time next = std::min({queue.deadline(), watch.deadline(), database.deadline()});
      if (next > end) break;
      now = std::max(now, next);
      queue.advance(now);
      watch.advance(now);
      database.advance(now);
    }
    now = end;
  }

  /// Waits for as long as the answer takes.
  Result<Answer> resolve(const PathKey& key) {
    auto outcome = database.find(key, now);
    if (!outcome)
      database.fetch(key, now, [&](const Result<Answer>& answer, Time) { outcome = answer; });
    for (run(); !outcome;) run(100ms);
    return *outcome;
  }
  unsigned lid_of(unsigned number) {
    return raw(resolve(key_to(number)).value().paths.front().dlid);
  }

  void report(wire::Trap trap, const Gid& port, std::optional<Lid> from = {}) {
    const auto mad = make_sa_mad(wire::Method::report, wire::SaAttribute::notice, 0,
                                 wire::Notice{true, trap, port});
    const mad::Address sender{.remote_lid = from.value_or(sa.lid)};
    if (!queue.receive(sender, mad, now)) watch.receive(sender, mad, now);
  }

  void on_doubt(Time) override { database.doubt_all(); }
  void on_port_changed(const Gid& port, Time) override { database.forget_port(port); }
  void on_new_manager(bool has_qos, Time time) override {
    database.set_qos(has_qos);
    groups.rejoin(time);
  }
  void publish(const PathKey& key, const Paths& paths) override { published[key] = paths; }
  void withdraw(const PathKey& key) override { EXPECT_EQ(published.erase(key), 1U); }

  FakeSa& sa;
  Time now{1h};
  std::map<PathKey, Paths> published;
  Queue queue;
  PathDatabase database;
  Groups groups{queue};
  SubnetWatch watch;
};

}  // namespace verbena::sa
