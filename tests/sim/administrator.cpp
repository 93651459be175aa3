#include "sim/administrator.h"

#include <infiniband/verbs.h>

#include "sa/answers.h"

namespace verbena::sim {

void Administrator::plug_in(const Gid& port, Lid port_lid, Time back) {
  std::erase_if(reports_, [&](const auto& each) { return each.second.to == port; });
  if (ports_.erase(port) != 0) report(wire::Trap::port_left, port);
  arrivals_[port] = {port_lid, back};
}

void Administrator::restart(Time back) {
  for (auto& [gid, port] : ports_) port.subscriptions.clear();
  reports_.clear();
  back_ = back;
}

void Administrator::report(wire::Trap trap, const Gid& about) {
  for (const auto& [gid, port] : ports_) {
    if (!port.subscriptions.contains(trap)) continue;
    wire::Mad mad = make_sa_mad(wire::Method::report, wire::SaAttribute::notice, 0,
                                wire::Notice{true, trap, about});
    wire::MadHeader header = wire::header_of(mad);
    header.tid = ++last_tid_;
    encode_at(header, mad.data());
    reports_[header.tid] = {gid, mad};
  }
}

std::optional<wire::PathRecord> Administrator::path(const Gid& from, const Gid& to) const {
  const auto source = ports_.find(from), destination = ports_.find(to);
  if (source == ports_.end() || destination == ports_.end()) return std::nullopt;
  return wire::PathRecord{.dgid = to,
                          .sgid = from,
                          .dlid = destination->second.lid,
                          .slid = source->second.lid,
                          .hop_limit = 2,
                          .reversible = true,
                          .pkey = default_pkey,
                          .mtu = IBV_MTU_256,
                          .packet_lifetime = 16};
}

std::vector<wire::PathRecord> Administrator::paths_for(const wire::PathRecord& query) const {
  std::vector<wire::PathRecord> paths;
  if (!query.dgid.is_zero()) {
    if (const auto only = path(query.sgid, query.dgid)) paths.push_back(*only);
    return paths;
  }
  for (const auto& [gid, port] : ports_) {
    if (query.dlid == Lid{} || query.dlid == port.lid) paths.push_back(*path(query.sgid, gid));
  }
  return paths;
}

void Administrator::receive(const Gid& from, const wire::Mad& mad, bool is_busy) {
  if (back_ != never || !ports_.contains(from)) return;
  const wire::MadHeader header = wire::header_of(mad);
  if (header.method == wire::Method::report_response) {
    reports_.erase(header.tid);
  } else if (is_busy) {
    send_(from, sa::respond(header, wire::mad_status::busy, std::vector<wire::ClassPortInfo>{}));
  } else {
    send_(from, cuts_tables ? sa::cut(answer(from, mad)) : answer(from, mad));
  }
}

std::vector<std::uint8_t> Administrator::answer(const Gid& from, const wire::Mad& mad) {
  using enum wire::SaAttribute;
  const wire::MadHeader header = wire::header_of(mad);
  const std::uint8_t* data = &mad[wire::sa_data_offset];
  const auto one = [&](const auto& record) { return sa::found(header, std::vector{record}); };
  switch (wire::SaAttribute{header.attribute}) {
    case class_port_info: return one(wire::ClassPortInfo{has_qos});
    case switch_info_record: return one(wire::SwitchInfoRecord{Lid{top_lid_}});
    case path_record: return sa::found(header, paths_for(wire::decode_at<wire::PathRecord>(data)));
    case inform_info: {
      const auto info = wire::decode_at<wire::InformInfo>(data);
      ports_[from].subscriptions.insert(info.trap);
      return one(info);
    }
    default: {
      std::vector<wire::InformInfoRecord> records;
      for (const wire::Trap trap : ports_[from].subscriptions)
        records.push_back({from, {.trap = trap}});
      return sa::found(header, records);
    }
  }
}

Time Administrator::deadline() const {
  Time earliest = back_;
  for (const auto& [gid, arrival] : arrivals_) earliest = std::min(earliest, arrival.time);
  for (const auto& [tid, each] : reports_) earliest = std::min(earliest, each.due);
  return earliest;
}

void Administrator::advance(Time now) {
  if (now >= back_) back_ = never;
  std::erase_if(arrivals_, [&](const auto& each) {
    const auto& [gid, arrival] = each;
    if (now < arrival.time) return false;
    report(wire::Trap::port_arrived, gid);
    ports_[gid] = {arrival.lid};
    return true;
  });
  for (auto& [tid, each] : reports_) {
    if (now < each.due) continue;
    each.due = now + 2s;
    send_(each.to, {each.mad.begin(), each.mad.end()});
  }
}

}  // namespace verbena::sim
