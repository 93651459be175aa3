#include "rsocket/backlog.h"

#include "base/trace.h"

namespace verbena::rsocket {
namespace {

/// Programs written for rdma-core, which has no limit, pass numbers as low as 1.
constexpr int smallest_backlog = 128;
constexpr int largest_backlog = 4096;

Result<std::unique_ptr<Stream>> answer(const CmEvent& request, const Sizes& sizes) {
  auto stream = TRY(Stream::create(*request.id, sizes));
  TRY(stream->start(request.hello));
  const auto hello = wire::encode(stream->hello());
  rdma_conn_param parameters = connection_parameters(hello);
  parameters.responder_resources = request.responder_resources;
  parameters.initiator_depth = request.initiator_depth;
  TRY(succeeded(rdma_accept(request.id, &parameters), "rdma_accept"));
  return stream;
}

void refuse(rdma_cm_id* id, std::string_view why) {
  VERBENA_TRACE(trace::Topic::connection_failure, "rsocket refuses a connection: {}", why);
  rdma_reject(id, nullptr, 0);
}

}  // namespace

rdma_conn_param connection_parameters(Bytes hello) {
  constexpr std::uint8_t most_retries = 7;
  return {.private_data = hello.data(),
          .private_data_len = static_cast<std::uint8_t>(hello.size()),
          .flow_control = 1,
          .retry_count = most_retries,
          .rnr_retry_count = most_retries};
}

void Backlog::set_limit(int limit) {
  limit_ = limit < 0 ? largest_backlog : std::clamp(limit, smallest_backlog, largest_backlog);
}

void Backlog::handle(const CmEvent& event, const Sizes& sizes) {
  if (event.type == RDMA_CM_EVENT_CONNECT_REQUEST) {
    CmId id{event.id};
    if (waiting_.size() >= largest_backlog)
      return refuse(event.id, "too many requests are waiting");
    connections_[event.id].id = std::move(id);
    waiting_.push_back(event);
  } else if (const auto found = connections_.find(event.id); found != connections_.end()) {
    if (event.type == RDMA_CM_EVENT_ESTABLISHED) {
      ready_.push_back(event.id);
    } else if (std::ranges::find(ready_, event.id) == ready_.end()) {
      drop(event.id);
    } else if (event.type == RDMA_CM_EVENT_DISCONNECTED) {
      found->second.stream->disconnected();
    }
  }
  admit_waiting(sizes);
}

void Backlog::admit_waiting(const Sizes& sizes) {
  while (!waiting_.empty() && connections_.size() - waiting_.size() < limit_) {
    const CmEvent request = waiting_.front();
    waiting_.pop_front();
    if (auto stream = answer(request, sizes)) {
      connections_[request.id].stream = std::move(*stream);
    } else {
      refuse(request.id, stream.error().why);
      connections_.erase(request.id);
    }
  }
}

void Backlog::drop(rdma_cm_id* id) {
  std::erase_if(waiting_, [&](const CmEvent& request) { return request.id == id; });
  connections_.erase(id);
}

Result<Connection> Backlog::take(rdma_event_channel& channel, const Sizes& sizes) {
  rdma_cm_id* const id = ready_.front();
  TRY(succeeded(rdma_migrate_id(id, &channel), "rdma_migrate_id"));
  ready_.pop_front();
  auto taken = connections_.extract(id);
  admit_waiting(sizes);
  return std::move(taken.mapped());
}

}  // namespace verbena::rsocket
