#pragma once

#include <vector>

#include "acm/options.h"
#include "base/fd.h"
#include "paths/files.h"

namespace verbena::acm {

/// The daemon's listening sockets. It removes the files that it made for them.
struct Sockets {
  Fd clients;
  /// Empty where the kernel's requests cannot be had.
  Fd kernel;
  std::vector<std::string> made;

  Sockets() = default;
  Sockets(Sockets&&) = default;
  Sockets& operator=(Sockets&&) = delete;
  ~Sockets();

  /// Takes those that systemd passed, if any.
  Result<void> inherit();
  /// Opens those that are still missing.
  Result<void> open(const Options& options, const paths::Files& files);

 private:
  Result<void> listen_locally(const std::string& path);
  Result<void> listen_on_tcp(const Options& options, const std::string& port_file);
};

}  // namespace verbena::acm
