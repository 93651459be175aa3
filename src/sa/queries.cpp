#include "sa/queries.h"

namespace verbena::sa {

using wire::make_sa_mad;
using wire::Method;
using wire::SaAttribute;

Result<Records<Bytes>> split_response(const Result<Bytes>& response, std::size_t record_size) {
  if (!response) return Failure{response.error()};
  if (response->size() < wire::sa_data_offset) return fail(EINVAL, "the SA's answer is too short");
  const auto header = wire::decode_at<wire::MadHeader>(response->data());
  const auto status = static_cast<wire::SaStatus>(header.status >> 8);
  if (status == wire::SaStatus::no_records || status == wire::SaStatus::invalid_gid) {
    return fail(ENODATA, "the SA has no such record");
  }
  if (header.status != 0) {
    return fail(status == wire::SaStatus::no_resources ? ENOMEM : EINVAL,
                "the SA refused with status {:#06x}", header.status);
  }

  const Bytes data = response->subspan(wire::sa_data_offset);
  if (header.method != Method::get_table_response) {
    if (data.size() < record_size) return fail(EINVAL, "the SA's record is too short");
    return Records<Bytes>{{data}};
  }
  const std::size_t stride =
      8 * wire::decode_at<wire::SaHeader>(response->data() + wire::size_of<wire::MadHeader>)
              .record_stride;
  if (stride == 0 || data.size() < record_size) return fail(ENODATA, "the SA has no such record");
  if (stride < record_size) return fail(EINVAL, "the SA's records are too short");
  Records<Bytes> records;
  // A cut table ends in the first bytes of a record.
  for (std::size_t at = 0; at + record_size <= data.size(); at += stride) {
    records.list.push_back(data.subspan(at, record_size));
  }
  records.may_be_cut = response->size() <= wire::mad_size &&
                       wire::sa_data_offset + (records.list.size() + 1) * stride > wire::mad_size;
  return records;
}

void get_path(Queue& queue, const wire::PathRecord& query, Time now, Done<wire::PathRecord> done) {
  ask(queue, make_sa_mad(Method::get, SaAttribute::path_record, components_of(query), query), now,
      std::move(done));
}

void get_paths(Queue& queue, wire::PathRecord query, unsigned per_destination, Time now,
               Done<wire::PathRecord> done) {
  query.path_count = per_destination;
  const std::uint64_t components = components_of(query) | wire::path_component::path_count;
  ask(queue, make_sa_mad(Method::get_table, SaAttribute::path_record, components, query), now,
      std::move(done));
}

void join_group(Queue& queue, const wire::McMemberRecord& member, std::uint64_t components,
                Time now, Done<wire::McMemberRecord> done) {
  ask(queue, make_sa_mad(Method::set, SaAttribute::mc_member_record, components, member), now,
      std::move(done));
}

void leave_group(Queue& queue, const wire::McMemberRecord& member, Time now,
                 Done<wire::McMemberRecord> done) {
  ask(queue,
      make_sa_mad(Method::remove, SaAttribute::mc_member_record, wire::member_component::membership,
                  member),
      now, std::move(done));
}

void find_services(Queue& queue, const wire::ServiceRecord& query, std::uint64_t components,
                   Time now, Done<wire::ServiceRecord> done) {
  ask(queue, make_sa_mad(Method::get_table, SaAttribute::service_record, components, query), now,
      std::move(done));
}

void find_nodes(Queue& queue, const wire::NodeRecord& query, std::uint64_t components, Time now,
                Done<wire::NodeRecord> done) {
  ask(queue, make_sa_mad(Method::get_table, SaAttribute::node_record, components, query), now,
      std::move(done));
}

}  // namespace verbena::sa
