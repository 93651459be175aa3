#pragma once

// The SA's queries as calls. Each ends in its handler: ENODATA if nothing matches, EINVAL or ENOMEM
// if the SA refuses, and the queue's own errors.

#include <vector>

#include "sa/queue.h"
#include "wire/sa.h"

namespace verbena::sa {

template <class Record>
struct Records {
  /// Never empty.
  std::vector<Record> list;
  /// A table that fills exactly one MAD. A link without RMPP drops the rest and gives no sign.
  bool may_be_cut = false;
};

template <class Record>
using Done = std::function<void(const Result<Records<Record>>&, Time)>;

/// The bytes of each record in a response.
Result<Records<Bytes>> split_response(const Result<Bytes>& response, std::size_t record_size);

template <class Record>
void ask(Queue& queue, const wire::Mad& request, Time now, Done<Record> done,
         Queue::Effort effort = Queue::Effort::full) {
  auto decode = [done = std::move(done)](const Result<Bytes>& response, Time then) {
    done(split_response(response, wire::size_of<Record>).transform([](const Records<Bytes>& bytes) {
      Records<Record> records{.may_be_cut = bytes.may_be_cut};
      for (const Bytes one : bytes.list)
        records.list.push_back(wire::decode_at<Record>(one.data()));
      return records;
    }),
         then);
  };
  queue.send(request, now, std::move(decode), effort);
}

/// One path that matches the query's non-zero fields.
void get_path(Queue& queue, const wire::PathRecord& query, Time now, Done<wire::PathRecord> done);

/// Up to `per_destination` paths to each destination that matches.
void get_paths(Queue& queue, wire::PathRecord query, unsigned per_destination, Time now,
               Done<wire::PathRecord> done);

void join_group(Queue& queue, const wire::McMemberRecord& member, std::uint64_t components,
                Time now, Done<wire::McMemberRecord> done);
void leave_group(Queue& queue, const wire::McMemberRecord& member, Time now,
                 Done<wire::McMemberRecord> done);

/// `components` are `wire::service_component` bits.
void find_services(Queue& queue, const wire::ServiceRecord& query, std::uint64_t components,
                   Time now, Done<wire::ServiceRecord> done);

/// `components` are `wire::node_component` bits.
void find_nodes(Queue& queue, const wire::NodeRecord& query, std::uint64_t components, Time now,
                Done<wire::NodeRecord> done);

}  // namespace verbena::sa
