#pragma once

#include <string>

namespace verbena::paths {

/// Where a daemon and its clients meet. All but the table have the names that ibacm gives them.
struct Files {
  std::string folder;

  /// VERBENA_ACM_DIR, or /run.
  static Files from_environment();

  /// The daemon listens on the socket, or writes its TCP port in the port file.
  std::string socket() const { return folder + "/ibacm-unix.sock"; }
  std::string port_file() const { return folder + "/ibacm-tcp.port"; }
  /// Links to those two, which libraries use and which `acme_plus_kernel_only` withholds.
  std::string socket_link() const { return folder + "/ibacm.sock"; }
  std::string port_link() const { return folder + "/ibacm.port"; }

  std::string lock_file() const { return folder + "/ibacm.pid"; }
  std::string table() const { return folder + "/verbena-paths.table"; }

  /// Reach the daemon even where it does not serve libraries, as its own tools do.
  bool for_tool = false;
};

}  // namespace verbena::paths
