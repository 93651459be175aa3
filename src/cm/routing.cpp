#include "cm/routing.h"

namespace verbena::cm {
namespace {

using wire::CmAttribute;

constexpr Duration offer_interval = 1ms;

/// Every CM message starts with its sender's ID, but for a SIDR_REP, which echoes the asker's.
wire::Rtu leading_ids(const wire::Mad& mad) { return wire::body_of<wire::Rtu>(mad); }

template <class Message>
Wanted wanted_in(const wire::Mad& mad) {
  return {wire::body_of<Message>(mad).service_id,
          Bytes{mad}.last(wire::private_data_size<Message>)};
}

}  // namespace

std::optional<Wanted> wanted_by(const wire::Mad& mad) {
  const auto attribute = wire::cm_attribute(wire::header_of(mad));
  if (attribute == CmAttribute::req) return wanted_in<wire::Req>(mad);
  if (attribute == CmAttribute::sidr_req) return wanted_in<wire::SidrReq>(mad);
  return std::nullopt;
}

std::optional<CommId> recipient_of(const wire::Mad& mad) {
  const auto attribute = wire::cm_attribute(wire::header_of(mad));
  if (!attribute || attribute == CmAttribute::req || attribute == CmAttribute::sidr_req) {
    return std::nullopt;
  }
  return attribute == CmAttribute::sidr_rep ? leading_ids(mad).local_id
                                            : leading_ids(mad).remote_id;
}

std::optional<wire::Mad> answer_for_nobody(const wire::Mad& mad) {
  const wire::MadHeader header = wire::header_of(mad);
  const auto attribute = wire::cm_attribute(header);
  if (!attribute) return std::nullopt;
  const CommId theirs = leading_ids(mad).local_id;
  const CommId ours = leading_ids(mad).remote_id;
  const auto answer = [&](const auto& message) { return wire::make_cm_mad(header.tid, message); };
  switch (*attribute) {
    case CmAttribute::req:
      return answer(wire::Rej{.remote_id = theirs,
                              .answered = wire::Answered::req,
                              .reason = wire::RejectReason::invalid_service_id});
    case CmAttribute::rep:
      return answer(wire::Rej{.local_id = ours,
                              .remote_id = theirs,
                              .answered = wire::Answered::rep,
                              .reason = wire::RejectReason::invalid_comm_id});
    case CmAttribute::dreq: return answer(wire::Drep{.local_id = ours, .remote_id = theirs});
    case CmAttribute::lap:
      return answer(wire::Apr{
          .local_id = ours, .remote_id = theirs, .status = wire::AprStatus::invalid_comm_id});
    case CmAttribute::sidr_req:
      return answer(wire::SidrRep{.request_id = theirs,
                                  .status = wire::SidrStatus::unsupported,
                                  .service_id = wanted_by(mad)->service_id});
    default: return std::nullopt;
  }
}

void Lobby::hold(const mad::Address& address, const wire::Mad& request, Time now) {
  if (!wanted_by(request)) return;
  if (held_.size() >= capacity) return refuse_(address, *answer_for_nobody(request));
  if (held_.empty()) next_offer_ = now + offer_interval;
  held_.push_back({address, request, now + hold_time_});
}

bool Lobby::withdraw(const mad::Address& address, const wire::Mad& rej) {
  if (wire::cm_attribute(wire::header_of(rej)) != CmAttribute::rej) return false;
  const CommId id = leading_ids(rej).local_id;
  return std::erase_if(held_, [&](const Held& held) {
           return held.address.peer == address.peer &&
                  held.address.remote_gid == address.remote_gid &&
                  leading_ids(held.request).local_id == id;
         }) != 0;
}

void Lobby::advance(Time now) {
  if (now < deadline()) return;
  next_offer_ = now + offer_interval;
  // The callbacks may hold more, so each request leaves the queue before they run.
  for (std::size_t left = held_.size(); left > 0 && !held_.empty(); --left) {
    const Held held = held_.front();
    held_.pop_front();
    if (deliver_(held.address, held.request)) continue;
    if (now < held.until) {
      held_.push_back(held);
    } else {
      refuse_(held.address, *answer_for_nobody(held.request));
    }
  }
}

}  // namespace verbena::cm
