#include "rdmacm/id.h"

#include "base/trace.h"
#include "rdmacm/checks.h"
#include "rdmacm/explain.h"

namespace verbena::rdmacm {
namespace {

// Marks a call that lets go of the ID's mutex and will take it again. Made and destroyed with the
// mutex held.
class Absence {
 public:
  explicit Absence(Id& id) : id_(id) { ++id_.absent_calls; }
  Absence(const Absence&) = delete;
  ~Absence() {
    --id_.absent_calls;
    id_.on_acknowledge.notify_all();
  }

 private:
  Id& id_;
};

}  // namespace

Id::Id(const std::shared_ptr<EventChannel>& on, rdma_port_space space, ibv_qp_type type,
       void* user_context)
    : rdma_cm_id{.channel = on.get(), .context = user_context, .ps = space, .qp_type = type},
      process(on->process()),
      reports_to(on) {}

Result<Id*> own_id(rdma_cm_id* id) {
  auto* self = static_cast<Id*>(TRY(required(id, "the ID")));
  if (self->process.is_inherited()) return fail_inherited("ID");
  return self;
}

Result<LockedId> LockedId::from(rdma_cm_id* id) {
  LockedId locked{*TRY(own_id(id))};
  if (locked->destroyed) return fail(ENOENT, "another thread is destroying the ID");
  if (!locked.channel_) return fail(EBADF, "the ID's channel has been destroyed");
  return locked;
}

Result<LockedId> LockedId::with_device(rdma_cm_id* id) {
  Result<LockedId> locked = from(id);
  if (locked && !(*locked)->device) {
    return fail(EINVAL, "the ID has no device yet; resolve an address, or bind to a device's own");
  }
  return locked;
}

void LockedId::await_acknowledgements(const char* call, std::uint32_t reported,
                                      const Membership* membership) {
  const Acknowledged& acknowledged = membership ? membership->acknowledged : id_->acknowledged;
  if (acknowledged.covers(reported)) return;
  VERBENA_TRACE(trace::Topic::call, "{} is waiting for {}; call rdma_ack_cm_event for each", call,
                describe_unacknowledged(*id_, membership, reported - acknowledged.count));
  const Absence waiting{*id_};
  id_->on_acknowledge.wait(lock_, [&] { return acknowledged.covers(reported); });
}

void LockedId::drop_event() {
  EventPtr event = id_->take_event();
  if (!event) return;
  const Absence acknowledging{*id_};
  lock_.unlock();
  event.reset();
  lock_.lock();
}

Result<rdma_cm_id*> create_id(rdma_event_channel* channel, void* context, rdma_port_space space,
                              ibv_qp_type qp_type) {
  const auto on = TRY(channel != nullptr ? EventChannel::use(channel) : EventChannel::create());
  auto id = std::make_unique<Id>(on, space, qp_type, context);
  if (channel == nullptr) id->own_channel = on;
  id->handle = TRY(on->backend().create_id(id.get(), space, qp_type));
  return id.release();
}

Result<> destroy_id(rdma_cm_id* public_id) {
  std::unique_ptr<Id> finished;
  LockedId id{*TRY(own_id(public_id))};
  if (id->destroyed) return fail(ENOENT, "another thread is destroying the ID");
  // A channel that is gone took the back end's ID with it.
  const std::uint32_t reported = id.channel_ ? TRY(id.backend().destroy_id(id->handle))
                                             : id->acknowledged.count + id->unacknowledged.size();
  id->destroyed = true;
  id.drop_event();
  id.await_acknowledgements("rdma_destroy_id", reported);
  id->on_acknowledge.wait(id.lock_, [&] { return id->absent_calls == 0; });
  finished.reset(&*id);
  return {};
}

Result<> migrate_id(rdma_cm_id* public_id, rdma_event_channel* channel) {
  LockedId id = TRY(LockedId::from(public_id));
  if (id->is_synchronous() && (channel == nullptr || channel == id->channel)) {
    return fail(EINVAL, "the ID is synchronous already");
  }
  const auto to = TRY(channel != nullptr ? EventChannel::use(channel) : EventChannel::create());
  const std::uint32_t reported = TRY(to->backend().migrate_id(id->handle, id.backend()));
  id->channel = to.get();
  id->reports_to = to;
  const bool was_synchronous = id->is_synchronous();
  id->own_channel = channel == nullptr ? to : nullptr;
  if (was_synchronous) id.drop_event();
  id.await_acknowledgements("rdma_migrate_id", reported);
  return {};
}

Result<> set_option(rdma_cm_id* public_id, int level, int name, const void* value,
                    std::size_t size) {
  const LockedId id = TRY(LockedId::from(public_id));
  if (value == nullptr && size != 0) return fail(EFAULT, "the option's value is null");
  const Bytes bytes{static_cast<const std::uint8_t*>(value), size};
  TRY(id.backend().set_option(id->handle, level, name, bytes));
  if (level == RDMA_OPTION_ID && name == RDMA_OPTION_ID_TOS && size == 1)
    id->type_of_service = bytes[0];
  return {};
}

}  // namespace verbena::rdmacm
