#pragma once

// The agent's records: IDs, their joins and their queued events. Only the agent changes them.

#include <boost/intrusive/list.hpp>
#include <memory>

#include "cm/connection.h"
#include "cma/backend.h"
#include "cma/resolver.h"

namespace verbena::cma {

class EventQueue;
struct Id;
struct Join;

/// Base class of something that can be in one `List<T, Tag>`. It leaves when destroyed.
template <class Tag>
using Listed =
    boost::intrusive::list_base_hook<boost::intrusive::tag<Tag>,
                                     boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;
template <class T, class Tag>
using List = boost::intrusive::list<T, boost::intrusive::base_hook<Listed<Tag>>,
                                    boost::intrusive::constant_time_size<false>>;

/// It waits in a queue, or behind a full backlog, and belongs to the ID that it is for.
struct QueuedEvent : Listed<EventQueue>, Listed<Id> {
  Event event;
  /// For a request, this is the listener.
  Id* id = nullptr;
  Join* join = nullptr;
};

inline constexpr std::uint32_t primary_path_flags =
    IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_PRIMARY | IBV_PATH_FLAG_BIDIRECTIONAL;
inline constexpr std::uint32_t alternate_path_flags =
    IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_ALTERNATE | IBV_PATH_FLAG_BIDIRECTIONAL;

enum class State : std::uint8_t {
  idle,
  bound,
  resolving_address,
  address_resolved,
  resolving_route,
  route_resolved,
  /// From the request until the disconnection; the CM knows the rest.
  connecting,
  disconnected,
  listening,
  device_removed,
};

/// The state in words that complete "the ID ...".
const char* describe(State state);

struct Backlog {
  /// How many more requests may be queued.
  int room = 0;
  /// Requests from this host that found no room. To drop them would cost a retry's wait.
  List<QueuedEvent, EventQueue> overflow;
  std::size_t overflow_size = 0;

  explicit Backlog(int size) : room(size) {}
  ~Backlog() { overflow.clear_and_dispose(std::default_delete<QueuedEvent>{}); }
};

struct Join : Listed<Id> {
  Join(JoinHandle name, Id& member, Owner library_object)
      : handle(name), id(member), owner(library_object) {}

  JoinHandle handle;
  Id& id;
  Owner owner;
  Group group;
  std::uint32_t serial = 0;
  std::uint32_t events_reported = 0;

  Ticket ticket() const { return {raw(handle), serial}; }
};

struct Id : Listed<EventQueue> {
  Id(Handle name, PortSpace port_space, ibv_qp_type type, Psn first_psn)
      : handle(name), qp_type(type), starting_psn(first_psn), space(port_space) {}
  Id(const Id&) = delete;
  Id& operator=(const Id&) = delete;
  ~Id() { events.clear_and_dispose(std::default_delete<QueuedEvent>{}); }

  /// Null for the ID of a request until it is accepted. Until then it has no events.
  Owner owner = nullptr;
  /// Null for the ID of a request until that is reported.
  EventQueue* queue = nullptr;
  List<QueuedEvent, Id> events;
  List<Join, Id> joins;
  cm::Connection* connection = nullptr;
  std::unique_ptr<Backlog> backlog;

  SocketAddress source, destination;
  Paths paths;
  std::optional<Attachment> attachment;
  Neighbour neighbour;
  std::optional<PortRegistry::Claim> claim;

  Handle handle;
  ibv_qp_type qp_type;
  Psn starting_psn;
  /// The QP that this side offered.
  Qpn qpn{};
  std::uint32_t events_reported = 0;
  /// Of the question that the resolver was last asked.
  std::uint32_t serial = 0;
  PortSpace space;
  State state = State::idle;

  std::uint8_t type_of_service = 0;
  std::optional<std::uint8_t> ack_timeout;
  std::optional<bool> family_only;
  bool reuse_address = false;

  bool is_datagram() const { return qp_type == IBV_QPT_UD; }
  /// The bytes that the IP header takes from a request's private data.
  std::size_t header_size() const {
    return source.family == Family::ib ? 0 : wire::size_of<wire::IpCmHeader>;
  }
  /// An AF_IB address may name another port space than the ID's own.
  PortSpace bound_space() const {
    return source.family == Family::ib ? PortSpace{wire::port_space_of(source.service_id)} : space;
  }
};

/// EINVAL, saying what the ID is doing instead.
Failure wrong_state(const Id& id, const char* needed);

/// The ID's place on the device, or EINVAL.
Result<const Attachment*> attachment_of(const Id& id);

inline Id& owner_of(const cm::Connection& connection) {
  return *static_cast<Id*>(connection.context);
}

}  // namespace verbena::cma
