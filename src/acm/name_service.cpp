#include "acm/name_service.h"

namespace verbena::acm {
namespace {

constexpr Duration silence_remembered_for = 2s;

wire::Mad make_acm_mad(wire::Method method, std::uint64_t tid, const wire::AcmQuery& record) {
  wire::Mad mad = wire::make_mad({.mad_class = wire::MadClass::acm,
                                  .class_version = wire::acm_class_version,
                                  .method = method,
                                  .class_specific = wire::acm_control_resolve,
                                  .tid = tid});
  wire::encode_at(record, &mad[wire::acm_record_offset]);
  return mad;
}

Failure nobody_has(const wire::AcmAddress& address) {
  return fail(ETIMEDOUT, "no daemon of the subnet answers to {}", to_string(address));
}

}  // namespace

NameService::NameService(mad::Link& link, Random random, Limits limits, Owner& owner)
    : limits_(limits),
      owner_(owner),
      agent_(link, random, {.first_retry = 500ms, .window = limits.depth}) {}

NameService::~NameService() {
  while (!lookups_.empty())
    finish(lookups_.begin()->first, fail(ECANCELED, "the port is closing"), {});
}

void NameService::set_group(std::size_t index, const wire::McMemberRecord& group) {
  groups_.at(index) = group;
  if (index != 0) return;
  // A new subnet manager may give the group another LID.
  for (auto& [wanted, lookup] : lookups_) lookup.send->to.remote_lid = group.mlid;
}

std::optional<Result<Gid>> NameService::find(const wire::AcmAddress& address, Time now) const {
  const auto found = known_.find(address);
  if (found == known_.end() || now >= found->second.until) return std::nullopt;
  if (found->second.port.is_zero()) return nobody_has(address);
  return found->second.port;
}

bool NameService::ask(const wire::AcmAddress& source, const wire::AcmAddress& wanted, Time now,
                      Handler handler) {
  if (!groups_[0] || lookups_.size() >= limits_.capacity) {
    if (handler) handler(fail(groups_[0] ? ENOMEM : ENODATA, "cannot ask by multicast now"), now);
    return false;
  }
  Lookup& lookup = lookups_[wanted];
  if (handler) lookup.handlers.push_back(std::move(handler));
  if (lookup.send) return false;

  wire::AcmQuery query{.destination_type = wanted.type,
                       .source_type = source.type,
                       .destination_length = sizeof wanted.bytes,
                       .source_length = sizeof source.bytes,
                       .destination = wanted.bytes,
                       .source = source.bytes};
  for (const auto& group : groups_) {
    if (group) query.groups[query.group_count++] = group->mgid;
  }
  const wire::McMemberRecord& all = *groups_[0];
  const mad::Address to{.remote_gid = all.mgid,
                        .remote_qpn = multicast_qpn,
                        .flow_label = all.flow_label,
                        .remote_lid = all.mlid,
                        .sl = all.sl,
                        .traffic_class = all.traffic_class,
                        .hop_limit = all.hop_limit};
  lookup.wanted = wanted;
  lookup.send = agent_.allocate(to, make_acm_mad(wire::Method::get, 0, query), limits_.patience,
                                *this, &lookup);
  agent_.post(*lookup.send, now);
  return true;
}

const wire::McMemberRecord* NameService::best_group(const wire::AcmQuery& theirs) const {
  for (std::size_t i = std::min<std::size_t>(theirs.group_count, theirs.groups.size()); i-- > 0;) {
    for (const auto& group : groups_) {
      if (group && group->mgid == theirs.groups[i]) return &*group;
    }
  }
  return nullptr;
}

void NameService::receive(const mad::Address& from, Bytes mad, Time now) {
  if (mad.size() < wire::mad_size || from.remote_gid.is_zero()) return;
  const auto header = wire::decode_at<wire::MadHeader>(mad.data());
  if (header.base_version != wire::mad_base_version || header.mad_class != wire::MadClass::acm ||
      header.class_version != wire::acm_class_version ||
      header.class_specific != wire::acm_control_resolve || header.status != 0) {
    return;
  }
  const auto query = wire::decode_at<wire::AcmQuery>(&mad[wire::acm_record_offset]);
  const wire::McMemberRecord* group = best_group(query);
  if (group == nullptr || agent_.receive(from, mad, now) || header.method != wire::Method::get)
    return;

  if (owner_.is_local(wire::AcmAddress::from_wire(query.destination_type, query.destination))) {
    const wire::AcmQuery answer{.groups = {group->mgid}, .group_count = 1};
    owner_.respond(from, make_acm_mad(wire::Method::get_response, header.tid, answer), now);
  }
  // Everybody learns the asker's address, so a job's hosts mostly need not ask at all.
  const auto source = wire::AcmAddress::from_wire(query.source_type, query.source);
  if ((source.is_ip() || source.type == wire::AcmType::name) && !owner_.is_local(source)) {
    learn(source, from, *group, now);
  }
}

void NameService::learn(const wire::AcmAddress& address, const mad::Address& from,
                        const wire::McMemberRecord& group, Time now) {
  if (const auto old = known_.find(address); old != known_.end()) {
    if (old->second.port != from.remote_gid) owner_.on_forgotten();
  } else if (known_.size() >= limits_.capacity) {
    known_.clear();
    owner_.on_forgotten();
  }
  known_[address] = {from.remote_gid,
                     limits_.lifetime == Duration::max() ? never : now + limits_.lifetime};
  owner_.on_heard(from, group, now);
  finish(address, from.remote_gid, now);
}

void NameService::finish(const wire::AcmAddress& wanted, const Result<Gid>& outcome, Time now) {
  const auto node = lookups_.extract(wanted);
  if (!node) return;
  for (const Handler& handler : node.mapped().handlers) handler(outcome, now);
}

void NameService::on_response(mad::Send& send, const mad::Address& from, Bytes response, Time now) {
  const wire::AcmAddress wanted = send.context<Lookup>()->wanted;
  learn(wanted, from,
        *best_group(wire::decode_at<wire::AcmQuery>(&response[wire::acm_record_offset])), now);
}

void NameService::on_timeout(mad::Send& send, Time now) {
  const wire::AcmAddress wanted = send.context<Lookup>()->wanted;
  if (known_.contains(wanted)) owner_.on_forgotten();
  if (known_.size() < limits_.capacity) known_[wanted] = {{}, now + silence_remembered_for};
  finish(wanted, nobody_has(wanted), now);
}

void NameService::forget_port(const Gid& port) {
  if (erase_if(known_, [&](const auto& one) { return one.second.port == port; }) != 0) {
    owner_.on_forgotten();
  }
}

void NameService::expire(Time now) {
  bool lost_a_port = false;
  erase_if(known_, [&](const auto& one) {
    if (one.second.until > now) return false;
    lost_a_port |= !one.second.port.is_zero();
    return true;
  });
  if (lost_a_port) owner_.on_forgotten();
}

}  // namespace verbena::acm
