#pragma once

#include <boost/container/small_vector.hpp>
#include <boost/intrusive/list.hpp>
#include <condition_variable>
#include <list>
#include <mutex>
#include <optional>

#include "rdmacm/address_info.h"
#include "rdmacm/channel.h"

namespace verbena::rdmacm {

struct Id;

/// How many of the events that a back end reported for an ID or a join are acknowledged.
struct Acknowledged {
  std::uint32_t count = 0;
  bool covers(std::uint32_t reported) const {
    return static_cast<std::int32_t>(count - reported) >= 0;
  }
};

/// One join of a multicast group. Its ID's mutex guards it.
struct Membership {
  Id* id;
  sockaddr_storage group;
  void* context;
  bool send_only;
  cma::JoinHandle handle{};
  ibv_gid gid{};
  std::uint16_t lid = 0;
  /// The ID's QP is attached to the group.
  bool attached = false;
  bool left = false;
  Acknowledged acknowledged;
};

/// An `rdma_cm_event`. It keeps its holder, and its membership, from being freed.
struct Event : rdma_cm_event, boost::intrusive::list_base_hook<> {
  Event() : rdma_cm_event{} {}

  cma::Event reported;
  /// The ID that waits for the acknowledgement: for a request, the listener.
  Id* holder = nullptr;
  Membership* membership = nullptr;
};

struct Acknowledge {
  void operator()(Event* event) const;
};
/// Acknowledges its event when dropped, which takes the holder's mutex.
using EventPtr = std::unique_ptr<Event, Acknowledge>;

/// An `rdma_cm_id`. The mutex guards every field, and is held throughout each command but never
/// across a wait, so a command sees the ID either before or after a destroy or a migration.
struct Id : rdma_cm_id {
  Id(const std::shared_ptr<EventChannel>& on, rdma_port_space space, ibv_qp_type type,
     void* user_context);

  bool is_synchronous() const { return own_channel != nullptr; }
  bool is_datagram() const { return qp_type == IBV_QPT_UD; }
  /// The event that a synchronous call left in `event`.
  EventPtr take_event() { return EventPtr{static_cast<Event*>(std::exchange(event, nullptr))}; }

  Process& process;
  std::mutex mutex;
  std::weak_ptr<EventChannel> reports_to;
  std::shared_ptr<EventChannel> own_channel;
  cma::Handle handle{};
  std::shared_ptr<Device> device;
  boost::container::small_vector<ibv_sa_path_rec, 1> paths;
  std::list<Membership> memberships;

  boost::intrusive::list<Event> unacknowledged;
  Acknowledged acknowledged;
  std::condition_variable on_acknowledge;
  /// Calls that will come back for the mutex. The ID is not freed under them.
  int absent_calls = 0;

  cma::Ece local_ece, remote_ece;
  std::uint8_t type_of_service = 0;
  std::uint8_t initiator_depth = 0;
  std::uint8_t responder_resources = 0;
  bool destroyed = false;
  /// Made by a request and not yet accepted. The back end reports no event for such an ID.
  bool unaccepted = false;
  /// A connection was begun, and its last event is yet to come.
  bool connection_open = false;
  /// The program was told CONNECT_ERROR, and does not hear of that connection again.
  bool connect_failed = false;

  /// From `rdma_create_ep`: what a listener makes each request's QP from, and what goes before the
  /// private data of a connect.
  std::unique_ptr<ibv_qp_init_attr> request_qp;
  std::vector<std::uint8_t> connect_prefix;

  bool resolving_info = false;
  AddressInfo resolved_info;
};

/// Holds an ID's mutex, and keeps its channel open.
class LockedId {
 public:
  /// Refuses an ID that is null, inherited, being destroyed, or whose channel is gone.
  static Result<LockedId> from(rdma_cm_id* id);
  /// Also refuses an ID that has no device yet.
  static Result<LockedId> with_device(rdma_cm_id* id);

  Id& operator*() const { return *id_; }
  Id* operator->() const { return id_; }
  cma::Channel& backend() const { return channel_->backend(); }
  const std::shared_ptr<EventChannel>& channel() const { return channel_; }
  void unlock() { lock_.unlock(); }

  /// Waits until `reported` events of the ID, or of one of its joins, are acknowledged. `call` is
  /// the C function that waits.
  void await_acknowledgements(const char* call, std::uint32_t reported,
                              const Membership* membership = nullptr);
  /// Acknowledges the event that a synchronous call left, letting go of the mutex meanwhile.
  void drop_event();

 private:
  friend Result<> destroy_id(rdma_cm_id* public_id);
  explicit LockedId(Id& id) : id_(&id), lock_(id.mutex) { channel_ = id.reports_to.lock(); }

  Id* id_;
  std::shared_ptr<EventChannel> channel_;
  std::unique_lock<std::mutex> lock_;
};

/// The ID, unless it is null or came through `fork`.
Result<Id*> own_id(rdma_cm_id* id);

/// With a null channel, the ID is synchronous.
Result<rdma_cm_id*> create_id(rdma_event_channel* channel, void* context, rdma_port_space space,
                              ibv_qp_type qp_type);
Result<> destroy_id(rdma_cm_id* public_id);
Result<> migrate_id(rdma_cm_id* public_id, rdma_event_channel* channel);
Result<> set_option(rdma_cm_id* public_id, int level, int name, const void* value,
                    std::size_t size);

}  // namespace verbena::rdmacm
