#pragma once

// Paths from this host's daemon, which is `verbena acm` or a stock ibacm.
//
// A hit reads the table that `verbena acm` publishes, with no lock and no system call. Everything
// else blocks on a connection of its own for at most `patience`, so a Client is safe in any thread
// and across fork, keeps no descriptor, and follows a daemon that restarts.
//
// Errors: ENOENT, no daemon runs; ETIMEDOUT, it or the SA did not answer; ENODATA, there is no such
// path or host; EADDRNOTAVAIL, the source is not the daemon's; EOPNOTSUPP, this daemon cannot do
// it.

#include <atomic>
#include <memory>

#include "base/fd.h"
#include "base/time.h"
#include "paths/files.h"
#include "paths/host.h"
#include "paths/statistics.h"
#include "sa/path_key.h"

namespace verbena::paths {

class TableReader;

/// Outlasts the daemon's own default retries, for a caller with nothing to fall back on.
inline constexpr Duration full_patience = 8s;

/// The paths between two names or IP addresses.
struct Route : sa::Answer {
  /// The source that the daemon chose, if the caller gave none and the port has one.
  wire::AcmAddress source;
};

/// A port's place in a multicast group. The daemon joins again for it when the subnet manager
/// changes, and leaves when the last holder is destroyed or its process ends.
struct Membership {
  wire::McMemberRecord record;
  Fd connection;
};

class Client {
 public:
  explicit Client(Files files);
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client();

  /// The process's client, for the daemon that VERBENA_ACM_DIR names. It is never destroyed.
  static Client& system();

  /// Only what the shared table holds. It never blocks.
  std::optional<sa::Answer> find(const sa::PathKey& key);

  /// From the shared table, or else from the daemon. A daemon on a simulated subnet answers for any
  /// source GID.
  Result<sa::Answer> resolve(const sa::PathKey& key, Duration patience);

  /// The same by name or IP address. An empty `source` lets the daemon choose. With `no_delay` the
  /// daemon starts a look-up but answers only from its cache.
  Result<Route> resolve(const wire::AcmAddress& source, const wire::AcmAddress& destination,
                        Duration patience, bool no_delay = false);

  /// A connection over this path went unanswered, so the next look-up must ask the SA again.
  void report_failure(const wire::PathRecord& path);

  /// The services that are registered with the SA under this name.
  Result<std::vector<wire::ServiceRecord>> services(std::string_view name);

  Result<Statistics> statistics();

  /// The port GID that the daemon's hosts file gives a name or an IP address.
  Result<Gid> locate(const wire::AcmAddress& address);

  /// A simulated host, by the name that ibsim's SIM_HOST takes. An empty one is the daemon's own.
  Result<Host> host(std::string_view name);

  /// Joins `record.port_gid`, a port of a simulated subnet, to a group. `components` is
  /// `wire::member_component::membership`, or `creation` if the group need not exist yet.
  Result<Membership> join(const wire::McMemberRecord& record, std::uint64_t components);

 private:
  struct Exchange;

  const TableReader* live_table();
  Result<Exchange> exchange(Bytes request, Duration patience);
  Result<Exchange> extension(wire::AcmOperation operation, Bytes body, Duration patience);
  Result<Route> ask(const wire::AcmMessage& request, Duration patience);

  Files files_;
  std::atomic<const TableReader*> table_{nullptr};
  /// A table or a daemon that was missing or stuck is not tried again before these.
  std::atomic<Time> next_open_{}, next_connect_{};
};

}  // namespace verbena::paths
