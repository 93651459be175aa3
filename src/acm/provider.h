#pragma once

// What the core and a provider know of each other.

#include <list>

#include "acm/configuration.h"
#include "acm/event_loop.h"
#include "paths/statistics.h"
#include "paths/table.h"

namespace verbena::acm {

class Port;

/// Names a client for as long as the daemon runs. An answer for one that has left is dropped.
enum class ClientId : std::uint64_t {};

struct Counters {
  std::array<std::uint64_t, wire::acm_counter_count> values{};
  std::uint64_t& operator[](wire::AcmCounter counter) { return values[raw(counter)]; }
};

inline wire::AcmStatus status_for(const Error& error) {
  switch (error.code) {
    case ENODATA:
    case ECANCELED: return wire::AcmStatus::no_data;
    case ETIMEDOUT: return wire::AcmStatus::timed_out;
    case ENOMEM: return wire::AcmStatus::no_memory;
    default: return wire::AcmStatus::invalid;
  }
}

/// One partition of an active port.
struct Endpoint {
  Port& port;
  Pkey pkey;
  std::uint16_t pkey_index;
  std::list<LocalAddress> addresses;
};

/// A checked `resolve` message, and where it leaves from.
struct Request {
  ClientId client;
  /// Unless its first entry is a path, the header's data are: whether the answer must name the
  /// source, the source's entry, and the destination's.
  wire::AcmMessage& message;
  Endpoint& endpoint;
  /// Null if the endpoint has no address.
  const LocalAddress* source;
};

/// The core, as its ports and their providers see it.
class Services {
 public:
  virtual EventLoop& loop() = 0;
  virtual const Configuration& configuration() const = 0;
  /// Null where libraries are not served.
  virtual paths::TableWriter* table() = 0;
  virtual Counters& counters() = 0;
  /// Of something in a file. Whoever is starting the daemon sees it, and so does the log.
  virtual void complain(const std::string& problem) = 0;
  virtual void answer(ClientId client, const wire::AcmHeader& header, Bytes body) = 0;

  const Options& options() const { return configuration().options; }
  void answer(ClientId client, const wire::AcmMessage& message) {
    answer(client, message.header, message.bytes().subspan(sizeof message.header));
  }

 protected:
  ~Services() = default;
};

/// Resolves for one port while it is active and keeps its LID, GIDs and P_Keys. It reaches the SA
/// only through the port's queue, which is cancelled before the provider is destroyed.
class Provider {
 public:
  virtual ~Provider() = default;
  virtual std::string_view name() const = 0;

  /// The address keeps its place in memory until it is removed.
  virtual void add_address(Endpoint& endpoint, const LocalAddress& address) = 0;
  virtual void remove_address(Endpoint& endpoint, const LocalAddress& address) = 0;

  /// Each request gets one answer, now or later.
  virtual void resolve(const Request& request) = 0;
  /// Passes the request's path record to the SA.
  virtual void query(const Request& request) = 0;

  virtual Counters counters(const Endpoint& endpoint) = 0;
  virtual void add_figures(paths::PortFigures& /*figures*/) const {}

  /// The subnet manager does not know this port's groups, or may not.
  virtual void on_new_manager(bool is_first, Time now) = 0;
  virtual void on_doubt() {}
  virtual void on_port_changed(const Gid& /*port*/) {}
  virtual void on_path_failed(const Gid& /*destination*/) {}

  virtual Time deadline() const { return never; }
  virtual void advance(Time /*now*/) {}
};

}  // namespace verbena::acm
