#pragma once

// The connection manager agent of one process: what the kernel's rdma_cm and ucma do, with their
// rules and error numbers. Commands, MADs and the time go in; MADs, queued events and one deadline
// come out. The commands are those of `Channel` in cma/backend.h. Not thread-safe.

#include <functional>
#include <map>

#include "cm/manager.h"
#include "cma/event_queue.h"
#include "cma/handle_table.h"
#include "cma/request_header.h"
#include "wire/subnet.h"

namespace verbena::cma {

struct Config {
  /// Its `ca_guid` is the device's node GUID.
  cm::Config cm;
  int device_index = 0;
  std::uint8_t port = 1;
  /// Zero on RoCE.
  wire::LidRange lids;
  /// The sysctl `net.ipv6.bindv6only`.
  bool ipv6_only = false;
  /// Binding to a loopback address gives the ID the device, as any other address does. The kernel
  /// gives none, and libfabric takes one as a sign that other hosts can use the address.
  bool loopback_has_device = true;
  /// The sysctl `net.rdma_ucm.max_backlog`.
  int max_backlog = 1024;
  /// For each listener: requests from this host that are kept while its backlog is full.
  std::size_t max_overflow = 1 << 16;

  bool is_infiniband() const { return lids.base != Lid{}; }
};

class Agent final : private cm::Handler {
 public:
  Agent(mad::Link& link, PortRegistry& ports, Resolver& resolver, Random random,
        const Config& config, cm::Ledger* ledger = nullptr);

  /// Takes MADs, the time and news of dead peers, and has the only deadline.
  cm::Manager& manager() { return manager_; }

  // IDs and their events.
  Result<Id*> create_id(EventQueue& queue, Owner owner, rdma_port_space space, ibv_qp_type type);
  Result<Id*> find(const EventQueue& queue, Handle handle) const;
  /// Also finds an ID whose device has been removed.
  Result<Id*> find_to_destroy(const EventQueue& queue, Handle handle) const;
  /// Returns how many of its events were taken.
  std::uint32_t destroy(Id& id, Time now);
  std::uint32_t migrate(Id& id, EventQueue& to);
  /// Destroys the queue's IDs.
  void close(EventQueue& queue, Time now);
  /// False if the queue is empty.
  bool take_event(EventQueue& queue, Event& event, Time now);
  Result<> write_event(Id& id, EventType type, int status, std::uint64_t argument);
  std::size_t id_count() const { return ids_.size(); }
  void for_each_id(std::invocable<const Id&> auto visit) const { ids_.for_each(visit); }

  // Addresses and routes.
  Result<> set_option(Id& id, int level, int name, Bytes value, Time now);
  Result<> bind(Id& id, const sockaddr& address);
  Result<> listen(Id& id, int backlog);
  Result<> resolve_address(Id& id, const sockaddr* source, const sockaddr& destination,
                           Duration timeout);
  Result<> resolve_route(Id& id, Duration timeout);
  Query query(const Id& id, Query wanted, Route& route) const;
  Result<int> init_qp_attr(Id& id, ibv_qp_attr& attributes) const;

  // Connections.
  Result<> connect(Id& id, const rdma_conn_param& param, Ece ece, Time now);
  Result<> accept(Id& id, Owner owner, const rdma_conn_param& param, Ece ece, Time now);
  Result<> establish(Id& id, Time now);
  Result<> reject(Id& id, std::uint8_t reason, Bytes private_data, Time now);
  Result<> notify(Id& id, ibv_event_type event);
  Result<> disconnect(Id& id, Time now);

  // Multicast.
  Result<JoinHandle> join(Id& id, Owner owner, const sockaddr& group, bool send_only);
  Result<std::uint32_t> leave(const EventQueue& queue, JoinHandle handle);

  // The resolver's late answers.
  void answer(Ticket ticket, const Result<Resolution>& resolution);
  void answer(Ticket ticket, const Result<Paths>& paths);
  void answer(Ticket ticket, const Result<Group>& group);

  /// A network device has a new hardware address: ADDR_CHANGE for its IDs.
  void device_changed(std::uint32_t device);
  /// A network device is gone, or if none is named, the RDMA device: its IDs get DEVICE_REMOVAL,
  /// and may only be destroyed.
  void device_removed(std::optional<std::uint32_t> device, Time now);
  /// Ends the connections of these QPs at once, and tells their owners and their peers.
  void break_connections(const std::function<bool(Qpn)>& is_broken, Time now);

 private:
  // agent.cpp
  Result<Id*> make_id(PortSpace space, ibv_qp_type type);
  static QueuedEvent& make_event(Id& id, EventType type, int status);
  /// The caller fills in the rest. Returns null if the ID has no owner to tell.
  static Event* raise(Id& id, EventType type, int status = 0);
  static void set_private_data(Event& event, Bytes data);
  /// Gives up the ID's connection, port and groups.
  void shut_down(Id& id, Time now);

  // binding.cpp
  Result<> claim_port(Id& id, SocketAddress source, const SocketAddress& destination);
  Binding binding_of(const Id& id) const;
  Result<> amend_binding(Id& id);
  Result<> set_id_option(Id& id, int name, Bytes value);

  // resolution.cpp
  Ticket new_ticket(Id& id);
  Id* asker(Ticket ticket, State state) const;
  Result<> set_paths(Id& id, Bytes value, Time now);

  // alternate_paths.cpp
  Result<> propose_alternate(Id& id, const wire::PathRecord& path, Time now);
  std::optional<wire::AprStatus> on_alternate_proposed(cm::Connection& connection,
                                                       const wire::PathRecord& path,
                                                       Bytes private_data, Time now) override;
  void on_alternate_answer(cm::Connection& connection, const wire::Apr& apr, Time now) override;
  wire::AprStatus check_alternate(const Id& id, const wire::PathRecord& path);
  Result<> rearm(Id& id, const wire::PathRecord& path);
  static Result<> follow_migration(Id& id);

  // requests.cpp
  void on_request(cm::Connection& connection, const cm::Request& request, Time now) override;
  void on_lookup(cm::Connection& connection, const cm::Lookup& lookup, Time now) override;
  /// Makes a new ID and its event. Otherwise disposes of the connection, and returns null.
  Event* admit(cm::Connection& connection, const cm::Wanted& wanted, ibv_qp_type type, Time now);
  Result<Id*> find_listener(const ListenerQuery& query, ibv_qp_type type) const;
  Result<Id*> make_request_id(const Id& listener, const RequestHeader& header,
                              const mad::Address& from, ibv_qp_type type);
  void refill_backlog(Id& listener, Time now);
  void stop_listening(Id& listener, Time now);

  // connections.cpp
  Result<> send_reply(Id& id, const rdma_conn_param& param, Ece ece, Time now);
  void on_reply(cm::Connection& connection, const cm::Offer& offer, Time now) override;
  void on_established(cm::Connection& connection, Bytes private_data, Time now) override;
  void on_rejected(cm::Connection& connection, const wire::Rej& rej, Time now) override;
  void on_unanswered(cm::Connection& connection, wire::CmAttribute message, cm::Silence why,
                     Time now) override;
  void on_disconnected(cm::Connection& connection, Bytes private_data, Time now) override;
  void on_time_wait_exit(cm::Connection& connection, Time now) override;
  void on_lookup_answer(cm::Connection& connection, const cm::LookupAnswer& answer,
                        Time now) override;
  static void describe_offer(Event& event, const cm::Offer& offer);

  // attributes.cpp
  ibv_ah_attr address_handle(const Id& id, const wire::PathRecord& path) const;

  // multicast.cpp
  void end_join(Join& join);

  PortRegistry& ports_;
  Resolver& resolver_;
  Config config_;
  Random random_;
  cm::Manager manager_;
  HandleTable<Handle, Id> ids_;
  HandleTable<JoinHandle, Join> joins_;
  /// By service ID.
  std::multimap<std::uint64_t, Id*> listeners_;
  std::uint32_t last_serial_ = 0;
};

}  // namespace verbena::cma
