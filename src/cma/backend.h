#pragma once

// The command-and-event interface under librdmacm. The kernel's ucma and the engine both implement
// it, with ucma's rules and error numbers. It crosses between two libraries that each hold a copy
// of libstdc++, so no exception leaves a call but std::bad_alloc and thread cancellation.

#include <infiniband/ib.h>
#include <rdma/rdma_cma.h>

#include <array>
#include <boost/container/static_vector.hpp>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "base/result.h"
#include "base/time.h"

namespace verbena::cma {

/// Names an ID within its back end. A stale one gives ENOENT, and one of another channel EINVAL.
enum class Handle : std::uint32_t {};
/// Names one join of a multicast group.
enum class JoinHandle : std::uint32_t {};

/// The library's own object for an ID or a join, handed back with each of its events.
using Owner = void*;

/// `rdma_cm_event_type`, with the values that are newer than the system's headers.
enum class EventType : std::uint32_t {
  addr_resolved,
  addr_error,
  route_resolved,
  route_error,
  connect_request,
  connect_response,
  connect_error,
  unreachable,
  rejected,
  established,
  disconnected,
  device_removal,
  multicast_join,
  multicast_error,
  addr_change,
  timewait_exit,
  addrinfo_resolved,
  addrinfo_error,
  user,
  internal,
};

inline constexpr std::size_t max_private_data = 256;

/// Enhanced connection establishment: a vendor's options for the QPs.
struct Ece {
  std::uint32_t vendor_id = 0;
  std::uint32_t options = 0;
};

struct Event {
  /// The ID's owner; the listener's for a request, and the join's for the two multicast events.
  /// The ID that a request makes has none until `accept`, and its events are dropped until then.
  Owner owner = nullptr;
  /// For a request, the new ID. It belongs to the channel that reported the request.
  Handle id{};
  EventType type{};
  /// Zero, a negative errno, or the reason in a REJ or SIDR_REP.
  int status = 0;
  /// `ud` for IDs of UD QPs and for joins, `argument` for written events, otherwise `conn`. The
  /// back end sets `private_data_len` and leaves the `private_data` pointer null.
  union {
    rdma_ud_param ud;
    rdma_conn_param conn;
    std::uint64_t argument;
  } param{};
  Ece ece;
  std::array<std::uint8_t, max_private_data> private_data;
};

/// Which parts of a Route to fill.
struct Query {
  /// Both socket addresses, the P_Key and the device.
  bool address = false;
  bool gids = false;
  bool paths = false;
};

/// The kernel reports at most this many path records for one route.
inline constexpr std::size_t max_paths = 6;

/// What a back end knows of an ID's two ends and of the way between them.
struct Route {
  static constexpr int no_index = -1;

  rdma_addr address{};
  /// As `ibv_get_device_guid` gives it, or zero while the ID has no device.
  __be64 node_guid = 0;
  /// As `ibv_get_device_index` gives it.
  int device_index = no_index;
  std::uint8_t port = 0;
  /// The primary first. `preference` holds the IBV_PATH_FLAG bits, as in the stock library.
  boost::container::static_vector<ibv_sa_path_rec, max_paths> paths;
};

/// One service record of the subnet administrator, in network byte order.
struct ServiceRecord {
  __be64 id;
  ibv_gid gid;
  __be16 pkey;
};

/// A queue of events, with the IDs that report to it. Every call is safe from any thread, and only
/// `get_event` is a cancellation point. Destroying a channel destroys its IDs and closes its
/// descriptor; the library does so only when no call on it is in progress.
///
/// A `sockaddr` is AF_INET, AF_INET6 or AF_IB, and as long as its family says.
class Channel {
 public:
  virtual ~Channel() = default;

  /// Readable exactly while an event is queued.
  virtual int fd() const = 0;
  /// Fills a default-constructed `event`. Blocks, unless the program has set O_NONBLOCK on the
  /// descriptor (EAGAIN). A signal handler without SA_RESTART ends the wait (EINTR).
  virtual Result<> get_event(Event& event) = 0;
  /// Queues an event of the type `user` or `internal` for this ID.
  virtual Result<> write_event(Handle id, EventType type, int status, std::uint64_t argument) = 0;

  virtual Result<Handle> create_id(Owner owner, rdma_port_space space, ibv_qp_type qp_type) = 0;
  /// Also ends the ID's joins, and drops its queued events and the requests among them. Returns
  /// how many of its events `get_event` has ever returned, so that the library can wait until all
  /// are acknowledged. A request counts for its listener, and a join's event for the ID as well.
  virtual Result<std::uint32_t> destroy_id(Handle id) = 0;
  /// Moves an ID and its queued events from `from` to this channel. Returns the same count.
  virtual Result<std::uint32_t> migrate_id(Handle id, Channel& from) = 0;
  /// Setting RDMA_OPTION_IB_PATH, an array of `ibv_path_data`, queues `route_resolved`.
  virtual Result<> set_option(Handle id, int level, int name, Bytes value) = 0;

  virtual Result<> bind(Handle id, const sockaddr& address) = 0;
  virtual Result<> listen(Handle id, int backlog) = 0;
  /// `source` may be null.
  virtual Result<> resolve_address(Handle id, const sockaddr* source, const sockaddr& destination,
                                   Duration timeout) = 0;
  virtual Result<> resolve_route(Handle id, Duration timeout) = 0;
  /// Fills at least the wanted parts of `route`, and says which it filled.
  virtual Result<Query> query(Handle id, Query wanted, Route& route) = 0;
  /// Fills the zeroed `attributes` for the move to its `qp_state`, and returns their mask.
  virtual Result<int> init_qp_attr(Handle id, ibv_qp_attr& attributes) = 0;

  /// A connected QP's reply arrives as `connect_response`, which `establish` then answers.
  virtual Result<> connect(Handle id, const rdma_conn_param& param, Ece ece) = 0;
  virtual Result<> accept(Handle id, Owner owner, const rdma_conn_param& param, Ece ece) = 0;
  /// Sends the RTU. No event follows on this side.
  virtual Result<> establish(Handle id) = 0;
  /// `reason` is 28 (consumer reject) or 35 (vendor option not supported).
  virtual Result<> reject(Handle id, std::uint8_t reason, Bytes private_data) = 0;
  virtual Result<> notify(Handle id, ibv_event_type event) = 0;
  virtual Result<> disconnect(Handle id) = 0;

  virtual Result<JoinHandle> join(Handle id, Owner owner, const sockaddr& group,
                                  bool send_only) = 0;
  /// Drops the join's queued events. Returns how many of them `get_event` has ever returned.
  virtual Result<std::uint32_t> leave(JoinHandle join) = 0;

  /// Asks the subnet administrator for a service, by ID if there is one, else by name. The answer
  /// is `addrinfo_resolved` or `addrinfo_error`. EOPNOTSUPP where there is nobody to ask.
  virtual Result<> resolve_service(Handle id, std::optional<std::uint64_t> service_id,
                                   std::string_view name) = 0;
  virtual Result<std::vector<ServiceRecord>> query_services(Handle id) = 0;
};

/// Lives as long as its process. A forked child asks for a new one, and never calls or destroys
/// the channels that it inherited.
class Backend {
 public:
  virtual Result<std::unique_ptr<Channel>> create_channel() = 0;

 protected:
  ~Backend() = default;
};

}  // namespace verbena::cma

/// Our libibverbs exports this, with the version VERBENA_PRIVATE, and our librdmacm looks it up at
/// run time. It stores the calling process's back end, or why there is none.
extern "C" void verbena_cm_backend(verbena::Result<verbena::cma::Backend*>& backend);
